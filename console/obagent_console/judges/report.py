"""A judge's report: its definition, its versions, and its agreement with people."""

from dataclasses import dataclass, field
from typing import Final

from fastapi import HTTPException

from obagent_collector.metadata import Metadata
from obagent_collector.store.reader import Reader
from obagent_console.judges import storage
from obagent_console.judges.agreement import Agreement, agreement_of
from obagent_console.judges.definition import RubricJudge
from obagent_console.judges.queries import JudgedInstances, JudgeVersion, Rated, read_versions
from obagent_console.modules.queries import read_project
from obagent_console.modules.verdicts.history import unknown_module
from obagent_console.web.language import _
from obagent_evals.judges.judgements import own_key

_MAX_DISAGREEMENTS: Final = 100


@dataclass(kw_only=True)
class JudgeStatus:
    """A judge that was made in the console. The counts are today's."""

    definition: RubricJudge
    version: str
    calls: int
    usd: float
    unpriced_calls: int
    is_spent: bool
    trouble: str
    command: str

    @classmethod
    def of(cls, saved: storage.StoredJudge) -> "JudgeStatus":
        return cls(
            definition=saved.judge,
            version=saved.judge.identity(saved.project).version,
            calls=saved.calls,
            usd=saved.usd,
            unpriced_calls=saved.unpriced_calls,
            is_spent=saved.is_spent,
            trouble=saved.trouble,
            command=saved.judge.command(),
        )


@dataclass(kw_only=True)
class OnModuleVersion:
    """The judge on one version of the module."""

    version: str
    scored: int
    mean: float
    agreement: Agreement


@dataclass(kw_only=True)
class Report:
    """`own_key` is the judge's own module. The fields after `version` are about that version."""

    project: str
    module_key: str
    name: str
    own_key: str
    live: JudgeStatus | None
    versions: list[JudgeVersion]
    version: str = ""
    agreement: Agreement | None = None
    on_versions: list[OnModuleVersion] = field(default_factory=list)
    disagreements: list[Rated] = field(default_factory=list)


def project_of(reader: Reader, key: str) -> str:
    """A judge belongs to its module's project, so this is also the check of access."""
    if project := read_project(reader, key):
        return project
    raise unknown_module(reader, key)


def find_report(reader: Reader, metadata: Metadata, key: str, name: str, version: str) -> Report:
    """Without what `with_agreement` adds. With no `version`, the latest that gave a score."""
    saved = storage.find_judge(metadata, reader.projects, key, name)
    project = saved.project if saved else project_of(reader, key)
    own = own_key(project, key, name)
    versions = read_versions(reader, key, name, own)
    fitting = [one for one in versions if one.version.startswith(version)]
    if not fitting and (version or not saved):
        raise HTTPException(404, _("This module has no judge of this name and version."))
    fitting.sort(key=lambda one: not one.scored)
    return Report(
        project=project,
        module_key=key,
        name=name,
        own_key=own,
        live=JudgeStatus.of(saved) if saved else None,
        versions=versions,
        version=fitting[0].version if fitting else "",
    )


def with_agreement(reader: Reader, report: Report) -> Report:
    judged = JudgedInstances(reader, report.module_key, report.name, report.version)
    rated = judged.rated()
    report.agreement = agreement_of(rated)
    for row in judged.by_version():
        own = agreement_of([one for one in rated if one.version == row["version"]])
        report.on_versions.append(
            OnModuleVersion(
                version=row["version"], scored=row["scored"], mean=row["mean"], agreement=own
            )
        )
    differing = [one for one in rated if one.score != one.rating]
    differing.sort(key=lambda one: -abs(one.score - one.rating))
    report.disagreements = differing[:_MAX_DISAGREEMENTS]
    return report
