"""Validates a batch of annotations. One fault refuses them all, and the error says where it is."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Annotated, Any, Final, Literal

from fastapi import HTTPException
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from obagent_collector.accounts.roles import ANYONE, Caller, Permission
from obagent_collector.metadata import Metadata
from obagent_collector.store.reader import Reader
from obagent_console.annotations.targets import Target, TargetIds, find_targets
from obagent_console.annotations.writing import AnnotationChanges, Revision, SaveResult, identity
from obagent_console.reads.settling import wait_for_settling
from obagent_console.scores.definitions import Definitions, definitions_in
from obagent_console.web import formats
from obagent_console.web.language import _
from obagent_semconv.annotating import Statement
from obagent_semconv.text import storable

_MAX_FAULTS_SHOWN: Final = 20
_SETTLE_WAIT_S: Final = 5

Text = Annotated[str, AfterValidator(lambda text: storable(text).strip())]
Id = Annotated[str, AfterValidator(lambda text: text.strip().lower())]
Source = Literal["person", "code", "model"]


class NewAnnotation(BaseModel):
    """It is on the flow node `node_id`, or else on the instance `inst_id`, or else on the run."""

    model_config = ConfigDict(extra="forbid")

    run_id: Id
    inst_id: Id = ""
    node_id: Id = ""
    name: Text = Field("", description="What is rated or labelled. A comment has no name.")
    score: float | None = None
    text: Text = Field("", description="A label, a comment, or the reason for the score.")
    source: Source = "code"
    author: Text = ""
    place: Text = Field("", description="What a refusal calls it, such as `line 7`.")

    @property
    def ids(self) -> TargetIds:
        return TargetIds(self.run_id, self.inst_id, self.node_id)

    @property
    def statement(self) -> Statement:
        return Statement(self.name, self.score, self.text, self.source, self.author)


def plan(
    reader: Reader,
    metadata: Metadata,
    items: Sequence[Any],
    *,
    replace: bool = True,
    caller: Caller = ANYONE,
) -> tuple[list[SaveResult], list[Revision]]:
    """The result for each, and the revisions to write. Raises `HTTPException`."""
    batch = _checked(items)
    for new in batch:
        new.author = author_of(caller, new.author)
    found = _targets(reader, {new.ids for new in batch})
    unknown = [(new.place, why) for new in batch if isinstance(why := found[new.ids], str)]
    _refuse(404, unknown)
    pairs = [(new, target) for new in batch if isinstance(target := found[new.ids], Target)]
    first: dict[str, NewAnnotation] = {}
    clashes = []
    for new, target in pairs:
        other = first.setdefault(identity(target, new.statement), new)
        if other.statement != new.statement:
            why = f"it would replace {other.place}, which has the same target, name and author"
            clashes.append((new.place, why))
    _refuse(422, clashes)
    in_project = cache(partial(definitions_in, metadata))
    off = [(new.place, off_scale(new.statement, in_project(to.project))) for new, to in pairs]
    _refuse(422, [(place, fault) for place, fault in off if fault])
    pending = AnnotationChanges(reader, {target for _new, target in pairs})
    if not replace:
        # The refusal quotes the earlier one.
        caller.require(Permission.READ, "replace=false")
        for new, target in pairs:
            _refuse_replacing(pending.replaced_by(target, new.statement), new.statement)
    return [pending.put(target, new.statement) for new, target in pairs], pending.added


def author_of(caller: Caller, stated: str) -> str:
    """A person is always their own author. A key may name one, such as its program's user."""
    if caller.kind == "person" or (caller.kind == "key" and not stated):
        return caller.name
    return stated


def off_scale(statement: Statement, definitions: Definitions) -> str:
    """Why its score does not fit the definition of its name, if so."""
    definition = definitions.get(statement.name)
    if definition is None or statement.score is None or definition.allows(statement.score):
        return ""
    return _(
        "{name} is defined as {scale}, so it cannot be {score}",
        name=statement.name,
        scale=definition.scale(),
        score=formats.score(statement.score, 6),
    )


def _refuse_replacing(existing: Revision | None, statement: Statement) -> None:
    if existing and existing.statement and existing.statement != statement:
        said = formats.clipped(existing.statement.text, 60) or formats.score(
            existing.statement.score, 6
        )
        text = _(
            "This author already said “{said}” here under this name. Save again to replace that, "
            "or use another name to keep both.",
            said=said,
        )
        raise HTTPException(409, text)


def _checked(items: Sequence[Any]) -> list[NewAnnotation]:
    batch, faults = [], []
    for index, item in enumerate(items):
        given = item.get("place") if isinstance(item, dict) else None
        place = storable(str(given))[:80] if given else f"annotations[{index}]" * (len(items) > 1)
        try:
            new = NewAnnotation.model_validate(_without_nulls(item))
        except ValidationError as error:
            first = error.errors()[0]
            faults.append((place, ": ".join([*map(str, first["loc"]), first["msg"]])[:200]))
            continue
        new.place = place
        batch.append(new)
        if fault := new.ids.fault() or new.statement.fault():
            faults.append((place, fault))
    _refuse(422, faults)
    return batch


def _without_nulls(item: Any) -> Any:
    if not isinstance(item, dict):
        return item
    return {name: value for name, value in item.items() if value is not None}


def _targets(reader: Reader, wanted: set[TargetIds]) -> dict[TargetIds, Target | str]:
    """Another producer's run shows only once it is settled, a moment after it was stored."""
    found = find_targets(reader, wanted)
    if unknown := [ids for ids, target in found.items() if isinstance(target, str)]:
        wait_for_settling(reader, _SETTLE_WAIT_S)
        found |= find_targets(reader, unknown)
    return found


def _refuse(status: int, faults: list[tuple[str, str]]) -> None:
    if not faults:
        return
    if not faults[0][0]:
        raise HTTPException(status, storable(f"The annotation was not stored: {faults[0][1]}."))
    lines = [f"{place}: {fault}." for place, fault in faults[:_MAX_FAULTS_SHOWN]]
    if rest := len(faults) - len(lines):
        lines.append(f"And {rest:,} more.")
    raise HTTPException(status, storable("\n".join(["Nothing was stored.", *lines])))
