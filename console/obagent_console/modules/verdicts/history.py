"""A module's versions: which one a name means, and the structure of each."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, Final

from fastapi import HTTPException

from obagent_collector.store.reader import Reader
from obagent_console.modules import queries as modules
from obagent_console.modules.queries import Version
from obagent_console.modules.verdicts import churn
from obagent_console.modules.verdicts.changes import Change, changes_between
from obagent_console.reads.rows import Definition
from obagent_console.run.loading import RunLoader
from obagent_console.run.structure import first_call, observed_structure
from obagent_console.web.language import _

# Each variant's structure costs the reading of one run.
_MAX_OBSERVED: Final = churn.VERSIONS + 1


class History:
    """Raises a 404 for a module that has no finished production instance."""

    def __init__(self, reader: Reader, runs: RunLoader, module_key: str) -> None:
        self._reader, self._runs = reader, runs
        self._known: dict[str, Definition | None] = {}
        self.module_key = module_key
        self.versions = modules.read_versions(reader, module_key)
        if not self.versions:
            similar = modules.read_modules(reader, text=module_key, order="instances")[:3]
            names = ", ".join(module.module_key for module in similar)
            hint = " " + _("Did you mean {names}?", names=names) if similar else ""
            raise HTTPException(404, _("No module with this key has finished yet.") + hint)

    @cached_property
    def variants(self) -> list[Version]:
        return modules.read_variants(self._reader, self.module_key)

    def named(self, prefix: str) -> Version:
        """The one fingerprint, or else the one variant, that begins so."""
        found = (
            [version for version in self.versions if version.id == prefix]
            or modules.read_versions(self._reader, self.module_key, prefix)
            or modules.read_variants(self._reader, self.module_key, prefix)
        )
        if len(found) == 1:
            return found[0]
        names = ", ".join(version.id[:12] for version in (found or self.versions)[:10])
        if found:
            text = _("Several versions begin with “{prefix}”: {names}.", prefix=prefix, names=names)
            raise HTTPException(400, text)
        text = _("No version begins with “{prefix}”. It has {names}.", prefix=prefix, names=names)
        raise HTTPException(404, text)

    def pair(self, a: str, b: str) -> tuple[Version, Version]:
        """B defaults to the newest version, and A to the one before B."""
        before, after = (self.named(name) if name else None for name in (a, b))
        line = [version for version in self.versions if version.id]
        named = before or after
        if (named not in line if named else len(line) < 2) and self.variants:
            line = self.variants
        after = after or next((version for version in line if version != before), None)
        if after and not before:
            before = next((one for one in line if one.first_seen < after.first_seen), None)
        if before is None or after is None:
            raise HTTPException(404, _("There is no earlier version to compare with."))
        if before == after:
            raise HTTPException(400, _("A and B are the same version."))
        return before, after

    def definitions(self, versions: Sequence[Version]) -> list[Definition | None]:
        """None where the structure was not declared, is withheld or has not arrived."""
        new = [version for version in versions if version.id not in self._known]
        if declared := [version.id for version in new if not version.is_variant]:
            found = modules.read_definitions(self._reader, self.module_key, declared)
            self._known |= {fingerprint: found.get(fingerprint) for fingerprint in declared}
        for version in [version for version in new if version.is_variant][:_MAX_OBSERVED]:
            self._known[version.id] = self._observed(version)
        return [self._known.get(version.id) for version in versions]

    def steps(self, versions: Sequence[Version]) -> list[list[Change] | None]:
        """For versions newest first, what each but the last changed. None is not known."""
        structures = [one.structure if one else None for one in self.definitions(versions)]
        return [
            changes_between(old, new) if isinstance(old, dict) and isinstance(new, dict) else None
            for new, old in pairwise(structures)
        ]

    def churning(self) -> churn.Churn | None:
        # Variants that change only with the version say nothing more, and each costs reading a run.
        do_vary = any(version.variants > 1 for version in self.versions)
        return self._churn(self.versions) or (self._churn(self.variants) if do_vary else None)

    def _churn(self, line: Sequence[Version]) -> churn.Churn | None:
        latest = line[: churn.VERSIONS]
        if len(latest) < churn.VERSIONS:
            return None
        return churn.churn_of(latest, [step for step in self.steps(latest) if step])

    def _observed(self, version: Version) -> Definition | None:
        run = self._runs.load(version.last_run_id)
        box = run.tree.boxes.get(version.last_inst_id)
        call = first_call(run.tree, box, through_undeclared=True) if box else None
        if call is None or call.withheld:
            return None
        seen = observed_structure(run.facts, call)
        tools = [
            {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
            for tool in seen.tools
        ]
        structure: dict[str, Any] = {
            "system_prompt": seen.system_prompt,
            "model": seen.model,
            "tools": tools,
        }
        return Definition(
            module_key=self.module_key, fingerprint="", kind="", title="", structure=structure
        )
