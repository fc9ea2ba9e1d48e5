"""The `obagent` command.

Each module in `commands/` defines one `command`, and the server's come from the
entry-point group `obagent.commands`. None is imported until it is run or listed.
"""

import importlib
import pkgutil
from functools import cache
from importlib import metadata

import click

from obagent_cli import commands
from obagent_cli.errors import CannotRun, missing_extra

_EXAMPLES = """\b
Examples:
  obagent serve            take spans and serve the console on port 8931
  obagent doctor           check the settings, the endpoint and the backlog
  obagent check RUN_ID     print a run as an outline, and verify it
  obagent sql "SELECT agent, count() FROM oa_run GROUP BY agent"

\b
Completion (zsh and fish alike):
  eval "$(_OBAGENT_COMPLETE=bash_source obagent)"

Exit codes: 0 success, 1 a check failed, 2 an error."""


def _own_modules() -> dict[str, str]:
    return {
        module.name.rstrip("_").replace("_", "-"): f"{commands.__name__}.{module.name}"
        for module in pkgutil.iter_modules(commands.__path__)
    }


@cache
def _entry_points() -> metadata.EntryPoints:
    return metadata.entry_points(group="obagent.commands")


def _placeholder(name: str, problem: CannotRun) -> click.Command:
    """Keeps a command that cannot load in the list, and explains when it is run."""

    @click.command(
        name,
        short_help="Needs an extra; run it to see which.",
        add_help_option=False,
        context_settings={"ignore_unknown_options": True, "allow_extra_args": True},
    )
    def explain() -> None:
        raise problem

    return explain


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({*_own_modules(), *_entry_points().names})

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        command: click.Command | None = None
        try:
            if module := _own_modules().get(cmd_name):
                command = importlib.import_module(module).command
            elif cmd_name in (entry_points := _entry_points()).names:
                command = entry_points[cmd_name].load()
        except ModuleNotFoundError as error:
            return _placeholder(cmd_name, missing_extra(cmd_name, error))
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        # click suggests only among commands that are already loaded.
        name, known = args[0], self.list_commands(ctx)
        if name not in known and not name.startswith("-") and not ctx.resilient_parsing:
            from obagent_otel._settings.resolving import near_match

            ctx.fail(f"No such command {name!r}.{near_match(name, known)}")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except ModuleNotFoundError as error:
            raise missing_extra(ctx.invoked_subcommand or "", error) from None
        except (KeyboardInterrupt, click.Abort):
            # click would exit 1, which reads as a finding, such as that a version is worse.
            raise CannotRun("Interrupted.") from None


@click.group(
    cls=_LazyGroup, epilog=_EXAMPLES, context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(package_name="obagent-otel", message="obagent %(version)s")
def main() -> None:
    """See an AI agent as versioned modules, on OpenTelemetry and ClickHouse."""
