"""Which of a module's production instances count: those of an environment and a period."""

from typing import Final

from pydantic import Field

from obagent_console.reads.filters import Conditions, Period

EVERY_ENVIRONMENT: Final = "*"
NO_ENVIRONMENT: Final = "-"
# A judge's own runs have its key as their trial's id, and so count for its module alone.
OF_MODULE: Final = "module_key = {key:String} AND trial_id IN ('', {key:String})"


class Traffic(Period):
    environment: str = Field(default="", description="`*` is every one; `-` is runs with none.")

    def in_environment(self, environment: str) -> "Traffic":
        return Traffic(environment=environment, since=self.since, until=self.until)

    def of_module(self, module_key: str) -> Conditions:
        return self.narrow(Conditions(OF_MODULE, key=module_key))

    def narrow(self, where: Conditions) -> Conditions:
        where = where.within(self, "started_at")
        if self.environment in ("", EVERY_ENVIRONMENT):
            return where
        name = "" if self.environment == NO_ENVIRONMENT else self.environment
        return where.also("environment = {environment:String}", environment=name)


ALL_TRAFFIC: Final = Traffic()


def named_environment(environment: str) -> str:
    """The name, or empty for `*` and `-`, which name no environment."""
    return "" if environment in (EVERY_ENVIRONMENT, NO_ENVIRONMENT) else environment
