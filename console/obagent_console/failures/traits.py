"""Describes one instance: where its failure began, and the traits that it has."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import quantiles
from typing import Final, NamedTuple

from obagent_console.failures.queries import InstanceSteps, Step
from obagent_console.web.formats import clipped
from obagent_console.web.language import N_, _

# Any word with a digit in it, and e-mail addresses.
_VARYING: Final = re.compile(r"[\w.+-]+@[\w.-]+|[A-Za-z_-]*\d(?:[A-Za-z\d_-]|[.,:]\d)*")
# How each kind of trait reads, for those that have it and for those that lack it.
_WORDS: Final = {
    "tool": (N_("Calls the tool {name}"), N_("Does not call the tool {name}")),
    "tool_error": (N_("The tool {name} gives an error"), N_("The tool {name} gives no error")),
    "callee": (N_("Calls the module {name}"), N_("Does not call the module {name}")),
    "callee_failure": (N_("The module {name} fails"), N_("The module {name} does not fail")),
    "callee_version": (
        N_("Calls {name} in version {value}"),
        N_("Does not call {name} in {value}"),
    ),
    "model": (N_("Uses the model {name}"), N_("Does not use the model {name}")),
    "version": (N_("Has version {name}"), N_("Does not have version {name}")),
    "environment": (N_("Runs in {name}"), N_("Does not run in {name}")),
    "metadata": (N_("Its run's {name} is {value}"), N_("Its run's {name} is not {value}")),
    "tag": (N_("Its run has the tag {name}"), N_("Its run lacks the tag {name}")),
    "steps": (N_("Makes {name} or more calls"), N_("Makes fewer than {name} calls")),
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


def origin_of(instance: InstanceSteps) -> tuple[Origin, str]:
    """The deepest step whose error propagated to the instance, and that error's first line."""
    step, seen = instance.own, {instance.own.span_id}
    while step.status == "failed":
        failed = (one for one in instance.steps.get(step.span_id, ()) if one.span_id not in seen)
        causes = [one for one in failed if _propagated(one, step)]
        if not causes:
            break
        step = causes[-1]
        seen.add(step.span_id)
    first_line = step.error.strip().partition("\n")[0]
    if step.error_type and not first_line.startswith(step.error_type):
        first_line = f"{step.error_type}: {first_line}".removesuffix(": ")
    error = clipped(first_line, 300) or ("" if step.status == "success" else step.status)
    return Origin(step.type, step.name, clipped(_VARYING.sub("#", error), 200)), error


def instances_by_trait(instances: Sequence[InstanceSteps]) -> dict[Trait, list[int]]:
    """The indexes of the instances that have each trait."""
    by_trait, calls = defaultdict(list), []
    for index, instance in enumerate(instances):
        steps = list(instance.descendants())
        calls.append(sum(step.type != "module" for step in steps))
        for trait in dict.fromkeys(_traits(instance, steps)):
            by_trait[trait].append(index)
    for least in {int(cut) + 1 for cut in quantiles(calls)} if len(calls) > 1 else ():
        by_trait[Trait("steps", str(least))] = [at for at, n in enumerate(calls) if n >= least]
    return by_trait


def is_always_known(
    trait: Trait, by_trait: Mapping[Trait, Sequence[int]], failed: set[int]
) -> bool:
    """An instance that fails early has no model or version yet, so lacking one is not the cause."""
    if trait.kind not in ("model", "version", "callee_version"):
        return True
    alternatives = [one for one in by_trait if one.kind == trait.kind]
    if trait.kind == "callee_version":
        alternatives = [one for one in alternatives if one.name == trait.name]
    return failed <= {index for one in alternatives for index in by_trait[one]}


def _propagated(inner: Step, outer: Step) -> bool:
    """False for an error that was handled, even if another was raised later."""
    if inner.status != "failed":
        return False
    # Both are cut, and the outer one may begin with words of its own.
    return inner.error[:500] in outer.error if inner.error else inner.error_type == outer.error_type


def _traits(instance: InstanceSteps, steps: Sequence[Step]) -> Iterator[Trait]:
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
            if step.version not in ("", instance.own.version):
                yield Trait("callee_version", step.name, step.version[:8])
    if instance.own.version:
        yield Trait("version", instance.own.version[:8])
    if instance.outcome.environment:
        yield Trait("environment", instance.outcome.environment)
    yield from (Trait("metadata", name, value) for name, value in instance.metadata.items())
    yield from (Trait("tag", tag) for tag in instance.tags)
