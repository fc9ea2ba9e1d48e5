"""What can be said of one instance: where its failure began, and the traits that it has."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import quantiles
from typing import Final, NamedTuple

from obagent_console.failures.queries import Doings, Step
from obagent_console.web.formats import clipped
from obagent_console.web.language import N_, _

# Any word with a digit in it, and e-mail addresses.
_VARYING: Final = re.compile(r"[\w.+-]+@[\w.-]+|[A-Za-z_-]*\d(?:[A-Za-z\d_-]|[.,:]\d)*")
# How each kind of trait reads, for those that have it and for those that lack it.
_WORDS: Final = {
    "tool": (N_("Calls the tool {name}"), N_("Does not call the tool {name}")),
    "tool_error": (N_("The tool {name} gives an error"), N_("The tool {name} gives no error")),
    "callee": (N_("Calls the module {name}"), N_("Does not call the module {name}")),
    "callee_failure": (N_("The module {name} does not work"), N_("The module {name} never fails")),
    "callee_version": (
        N_("Calls {name} in version {value}"),
        N_("Does not call {name} in {value}"),
    ),
    "model": (N_("Uses the model {name}"), N_("Does not use the model {name}")),
    "version": (N_("Is of version {name}"), N_("Is not of version {name}")),
    "environment": (N_("Runs in {name}"), N_("Does not run in {name}")),
    "metadata": (N_("Its run's {name} is {value}"), N_("Its run's {name} is not {value}")),
    "tag": (N_("Its run has the tag {name}"), N_("Its run lacks the tag {name}")),
    "steps": (N_("Its calls number {name} or more"), N_("Its calls number under {name}")),
}


class Trait(NamedTuple):
    kind: str
    name: str
    value: str = ""

    @property
    def family(self) -> tuple[str, str]:
        """Shared by the traits that are values of one thing, such as a run's country."""
        is_a_value = self.kind in ("model", "version", "environment", "steps")
        return self.kind, "" if is_a_value else self.name

    def described(self, *, is_present: bool) -> str:
        words = _WORDS[self.kind][not is_present]
        return _(words, name=clipped(self.name, 200), value=clipped(self.value, 80))


class Origin(NamedTuple):
    """`type` is module, llm or tool. `error` has no ids or numbers, and may be empty."""

    type: str
    name: str
    error: str


def id_of(*parts: object) -> str:
    """It stays the same while more runs arrive, so that links hold."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:12]


def origin_of(doings: Doings) -> tuple[Origin, str]:
    """The deepest step whose error came up to the instance, and that error as it was."""
    step, seen = doings.own, {doings.own.span_id}
    while step.status == "failed":
        failed = (one for one in doings.steps.get(step.span_id, ()) if one.span_id not in seen)
        causes = [one for one in failed if _came_up(one, step)]
        if not causes:
            break
        step = causes[-1]
        seen.add(step.span_id)
    first_line = step.error.strip().partition("\n")[0]
    if step.error_type and not first_line.startswith(step.error_type):
        first_line = f"{step.error_type}: {first_line}".removesuffix(": ")
    error = clipped(first_line, 300) or ("" if step.status == "success" else step.status)
    return Origin(step.type, step.name, clipped(_VARYING.sub("#", error), 200)), error


def holders_of(instances: Sequence[Doings]) -> dict[Trait, list[int]]:
    """The places of the instances that have each trait."""
    holders, calls = defaultdict(list), []
    for place, doings in enumerate(instances):
        steps = list(doings.beneath())
        calls.append(sum(step.type != "module" for step in steps))
        for trait in dict.fromkeys(_traits(doings, steps)):
            holders[trait].append(place)
    for least in {int(cut) + 1 for cut in quantiles(calls)} if len(calls) > 1 else ():
        holders[Trait("steps", str(least))] = [at for at, n in enumerate(calls) if n >= least]
    return holders


def is_always_known(trait: Trait, holders: Mapping[Trait, Sequence[int]], failed: set[int]) -> bool:
    """One that fails early has no model or version yet, and lacking one is then not the cause."""
    if trait.kind not in ("model", "version", "callee_version"):
        return True
    rivals = [one for one in holders if one.kind == trait.kind]
    if trait.kind == "callee_version":
        rivals = [one for one in rivals if one.name == trait.name]
    return failed <= {place for one in rivals for place in holders[one]}


def _came_up(inner: Step, outer: Step) -> bool:
    """An error that was handled, with another raised later, did not."""
    if inner.status != "failed":
        return False
    # Both are cut, and the outer one may begin with words of its own.
    return inner.error[:500] in outer.error if inner.error else inner.error_type == outer.error_type


def _traits(doings: Doings, steps: Sequence[Step]) -> Iterator[Trait]:
    for step in steps:
        if step.type == "tool":
            yield Trait("tool", step.name)
            if step.status == "failed" or step.ok is False or step.says_error:
                yield Trait("tool_error", step.name)
        elif step.type == "llm" and step.name:
            yield Trait("model", step.name)
        elif step.type == "module":
            yield Trait("callee", step.name)
            if step.ok is False:
                yield Trait("callee_failure", step.name)
            # A node inside an agent has the agent's variant.
            if step.version not in ("", doings.own.version):
                yield Trait("callee_version", step.name, step.version[:8])
    if doings.own.version:
        yield Trait("version", doings.own.version[:8])
    if doings.outcome.environment:
        yield Trait("environment", doings.outcome.environment)
    yield from (Trait("metadata", name, value) for name, value in doings.labels.items())
    yield from (Trait("tag", tag) for tag in doings.tags)
