"""A module's versions: which one a name refers to, and the structure of each."""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from functools import cached_property
from itertools import pairwise
from typing import Any, Final, Self

from fastapi import HTTPException

from obagent_collector.store.reader import Reader
from obagent_console.modules import queries as modules
from obagent_console.modules.queries import Version, VersionKind
from obagent_console.modules.traffic import ALL_TRAFFIC, Traffic
from obagent_console.modules.verdicts import churn
from obagent_console.modules.verdicts.changes import Change, changes_between
from obagent_console.reads.rows import Definition
from obagent_console.run.loading import RunLoader
from obagent_console.run.structure import first_call, observed_structure
from obagent_console.web.formats import clipped
from obagent_console.web.language import N_, _

# A variant's structure is read from one of its runs, so pages list only this many at a time.
PAGE_SIZE: Final = 25
NO_RELEASE: Final = N_(
    "None of its runs names a release. Use configure(release=...), OBAGENT_RELEASE or "
    "service.version."
)
_HASH: Final = re.compile(r"(?=.*[a-f])[0-9a-f]{7,}")


class NoPair(HTTPException):
    """The module is known, but has no two such versions in `environment`."""

    environment = ""

    def __str__(self) -> str:
        return str(self.detail)


class NoEarlierVersion(NoPair):
    def __init__(self) -> None:
        super().__init__(404, _("There is no earlier version to compare with."))


class History:
    """The versions, or the releases, that ran in some traffic. There may be none."""

    def __init__(
        self,
        reader: Reader,
        runs: RunLoader,
        module_key: str,
        traffic: Traffic = ALL_TRAFFIC,
        kind: VersionKind = "version",
    ) -> None:
        self._reader, self._runs, self._kind = reader, runs, kind
        self._structures: dict[str, Definition | None] = {}
        self.module_key, self.traffic = module_key, traffic
        self.versions = self._read(kind)

    @classmethod
    def of_known(cls, reader: Reader, runs: RunLoader, module_key: str) -> Self:
        """Raises a 404 for a module that has no finished production instance."""
        history = cls(reader, runs, module_key)
        if not history.versions:
            raise unknown_module(reader, module_key)
        return history

    @cached_property
    def variants(self) -> list[Version]:
        return self._read("variant") if self._kind == "version" else []

    @property
    def comparable(self) -> list[Version]:
        """The versions, or the variants where there is only one."""
        listed = [version for version in self.versions if version.id]
        return listed if len(listed) > 1 else self.variants or listed

    def named(self, prefix: str) -> Version:
        """The one fingerprint or release, or else the one variant, with this prefix."""
        found = [one for one in self.versions if one.id == prefix] or self._read(self._kind, prefix)
        # The release 1.1 is not short for 1.10, as a hash may be for a longer one.
        found = [one for one in found if one.id == prefix] or [
            one for one in found if not one.is_release or _HASH.fullmatch(one.id)
        ]
        if not found and self._kind == "version":
            found = self._read("variant", prefix)
        if len(found) == 1:
            return found[0]
        names = ", ".join(version.label for version in (found or self.versions)[:10])
        if found:
            text = _("Several versions begin with “{prefix}”: {names}.", prefix=prefix, names=names)
            raise NoPair(400, text)
        text = _("No version begins with “{prefix}”. It has {names}.", prefix=prefix, names=names)
        if self._kind == "release":
            text = _("No release is named “{name}”. It has {names}.", name=prefix, names=names)
        raise NoPair(404, text)

    def pair(self, a: str, b: str) -> tuple[Version, Version]:
        """B defaults to the newest version, and A to the one that B replaced."""
        if not self.versions:
            if self._kind == "release":
                raise NoPair(404, _(NO_RELEASE))
            raise NoPair(404, _("None of its instances finished in that environment and period."))
        before, after = (self.named(name) if name else None for name in (a, b))
        listed = self.comparable
        if named := before or after:
            listed = [version for version in self.versions if version.id]
            listed = listed if named in listed else self.variants or listed
        after = after or next((version for version in listed if version != before), None)
        if after and not before:
            before = next(iter(self.predecessors(after, listed)), None)
        if before is None or after is None:
            raise NoEarlierVersion
        if before == after:
            raise NoPair(400, _("A and B are the same version."))
        return before, after

    def predecessors(self, version: Version, among: Sequence[Version]) -> list[Version]:
        """The earlier ones, starting with the one that ran last before this version began.

        After a rollback, that is not the newest of them.
        """
        earlier = [one for one in among if one.first_seen < version.first_seen]
        last_seen = {one.id: one.last_seen for one in earlier}
        overlapping = [one for one in earlier if one.last_seen >= version.first_seen]
        if overlapping and len(earlier) > 1:
            last_seen |= modules.read_last_seen_before(
                self._reader, self.module_key, version, overlapping, self.traffic.environment
            )
        return sorted(earlier, key=lambda one: last_seen[one.id], reverse=True)

    def structures(self, versions: Sequence[Version]) -> list[Definition | None]:
        """None where the structure was not declared, is withheld or has not arrived."""
        new = [one for one in versions if one.id not in self._structures and not one.is_release]
        if declared := [version.id for version in new if not version.is_variant]:
            found = modules.read_structures(self._reader, self.module_key, declared)
            self._structures |= {fingerprint: found.get(fingerprint) for fingerprint in declared}
        for version in [version for version in new if version.is_variant][: PAGE_SIZE + 1]:
            self._structures[version.id] = self._observed(version)
        return [self._structures.get(version.id) for version in versions]

    def changes(self, versions: Sequence[Version]) -> list[list[Change] | None]:
        """What each version changed from the next, older one. None where that is not known."""
        structures = [one.structure if one else None for one in self.structures(versions)]
        return [changes_between(old, new) for new, old in pairwise(structures)]

    def churning(self) -> churn.Churn | None:
        # Variants that change only with the version say nothing more, and each costs reading a run.
        do_vary = any(version.variants > 1 for version in self.versions)
        return self.churn_of(self.versions) or (self.churn_of(self.variants) if do_vary else None)

    def churn_of(self, listed: Sequence[Version]) -> churn.Churn | None:
        latest = [version for version in listed if version.id][: churn.VERSIONS]
        if len(latest) < churn.VERSIONS:
            return None
        return churn.churn_of(latest, [one for one in self.changes(latest) if one])

    def _read(self, kind: VersionKind, prefix: str = "") -> list[Version]:
        return modules.read_versions(self._reader, self.module_key, kind, prefix, self.traffic)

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


def unknown_module(reader: Reader, module_key: str) -> HTTPException:
    """A 404 that offers the keys that contain this one, and then those that are spelt like it."""
    keys, typed = modules.read_keys(reader), module_key[:200]
    containing = [key for key in keys if typed.casefold() in key.casefold()]
    similar = list(dict.fromkeys([*containing, *get_close_matches(typed, keys)]))[:3]
    text = _("No module with the key {key} has finished an instance.", key=clipped(module_key))
    if similar:
        text += " " + _("Did you mean {names}?", names=", ".join(similar))
    return HTTPException(404, text)


def resolve_version(reader: Reader, runs: RunLoader, module_key: str, prefix: str) -> str:
    """The full id of the version with this prefix. An empty prefix gives an empty id."""
    return prefix and History.of_known(reader, runs, module_key).named(prefix).id
