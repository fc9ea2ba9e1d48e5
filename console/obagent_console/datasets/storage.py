"""Named datasets in the metadata database. Every change makes a revision, and old ones stay."""

import re
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Annotated, Any, Final

import sqlalchemy as sa
from fastapi import Depends, HTTPException

from obagent_collector.metadata import Metadata
from obagent_collector.metadata.tables import dataset_examples as rows
from obagent_collector.metadata.tables import datasets
from obagent_collector.store.chunking import chunks
from obagent_console.web.dependencies import TheMetadata, TheReader
from obagent_console.web.language import _
from obagent_evals.datasets.examples import MAX_EXAMPLES, Example, edited, is_file_name
from obagent_semconv import json_text
from obagent_semconv.text import storable

_NAME: Final = re.compile(r"\w[\w.-]{0,99}")
_BATCH_SIZE: Final = 500


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """`examples` counts those of `revision`, which is 0 until the dataset is stored."""

    project: str
    name: str
    module_key: str
    revision: int = 0
    examples: int = 0
    changed_at: datetime | None = None


@dataclass(kw_only=True)
class EditResult:
    """What an edit did. `skipped` counts instances whose slots are masked, cut or missing."""

    dataset: Dataset
    added: int = 0
    updated: int = 0
    unchanged: int = 0
    removed: int = 0
    skipped: int = 0


class Datasets:
    """Those of some `projects`, or with None of all. Refusals are `HTTPException`."""

    def __init__(self, metadata: Metadata, projects: Collection[str] | None = None) -> None:
        self._metadata, self._projects = metadata, projects

    def listed(self, *, project: str = "", name: str = "", key: str = "") -> list[Dataset]:
        count = sa.select(sa.func.count()).where(
            rows.c.project == datasets.c.project,
            rows.c.dataset == datasets.c.name,
            rows.c.removed_in.is_(None),
        )
        query = sa.select(datasets, count.scalar_subquery().label("examples"))
        for column, value in (("project", project), ("name", name), ("module_key", key)):
            query = query.where(datasets.c[column] == storable(value)) if value else query
        if self._projects is not None:
            query = query.where(datasets.c.project.in_(self._projects))
        with self._metadata.reading() as connection:
            found = connection.execute(query.order_by(datasets.c.project, datasets.c.name))
            return [_dataset(**row) for row in found.mappings()]

    def find(self, name: str, project: str = "", key: str = "") -> Dataset | None:
        """Of several with this name, the module `key` tells which is meant."""
        found = self.listed(name=name, project=project) if name else []
        found = [one for one in found if one.module_key == key] or found
        if len(found) > 1:
            text = _(
                "The projects {projects} each have a dataset {name}. Say which project.",
                projects=", ".join(one.project for one in found),
                name=name,
            )
            raise HTTPException(400, text)
        return found[0] if found else None

    def named(self, name: str, project: str = "", key: str = "", revision: int = 0) -> Dataset:
        if (found := self.find(name, project, key)) is None:
            names = ", ".join(one.name for one in self.listed(project=project)[:20])
            hint = " " + _("There are: {names}.", names=names) if names else ""
            raise HTTPException(404, _("There is no dataset {name}.", name=name[:100]) + hint)
        if revision > found.revision:
            raise HTTPException(404, _("Its last revision is {n}.", n=found.revision))
        if revision in (0, found.revision):
            return found
        earlier = replace(found, revision=revision)
        with self._metadata.reading() as connection:
            return replace(earlier, examples=_count(connection, earlier))

    def page(self, dataset: Dataset, offset: int, size: int, text: str = "") -> list[Example]:
        """The newest first."""
        query = sa.select(rows.c.content).where(*_in_revision(dataset, text))
        query = query.order_by(rows.c.position.desc()).offset(offset).limit(size)
        with self._metadata.reading() as connection:
            return list(map(json_text.loads, connection.scalars(query)))

    def example(self, dataset: Dataset, example_id: str) -> Example | None:
        with self._metadata.reading() as connection:
            found = _stored(connection, dataset, [storable(example_id)])
        return next((json_text.loads(row.content) for row in found.values()), None)

    def lines(self, dataset: Dataset) -> Iterator[list[str]]:
        """The JSON of each, the oldest first. A slow reader holds no transaction open."""
        query = sa.select(rows.c.position, rows.c.content).where(*_in_revision(dataset))
        query, last = query.order_by(rows.c.position).limit(_BATCH_SIZE), -1
        while True:
            with self._metadata.reading() as connection:
                found = connection.execute(query.where(rows.c.position > last)).all()
            if not found:
                return
            last = found[-1].position
            yield [row.content for row in found]

    def put(
        self,
        dataset: Dataset,
        examples: Sequence[Example],
        *,
        only_new: bool = False,
        remove_others: bool = False,
    ) -> EditResult:
        """All or nothing. Each replaces the one with its id, unless `only_new`.

        With `remove_others`, all others are removed. A dataset that is not stored yet is made.
        """
        with self._changing(dataset) as (connection, changed):
            now = changed.dataset
            own = _every_revision(now)
            last = connection.scalar(sa.select(sa.func.max(rows.c.position)).where(*own)) or 0
            for batch in chunks(examples, _BATCH_SIZE):
                stored, new = _stored(connection, now, [one["id"] for one in batch]), []
                for example in batch:
                    if (old := stored.get(example["id"])) is None:
                        changed.added += 1
                        new.append(_row(now, example, last + changed.added))
                    elif only_new or (row := _edited_row(now, example, old)) is None:
                        changed.unchanged += 1
                    else:
                        changed.updated += 1
                        new.append(row)
                _mark_removed(connection, now, [row["id"] for row in new if row["id"] in stored])
                if new:
                    connection.execute(rows.insert(), new)
            if remove_others:
                others = set(connection.scalars(sa.select(rows.c.id).where(*_in_revision(now))))
                others -= {example["id"] for example in examples}
                changed.removed = _mark_removed(connection, now, list(others))
        return changed

    def remove(self, dataset: Dataset, ids: Sequence[str]) -> EditResult:
        with self._changing(dataset) as (connection, changed):
            wanted = [storable(one) for one in dict.fromkeys(ids)]
            if missing := set(wanted) - _stored(connection, changed.dataset, wanted).keys():
                raise HTTPException(404, _("It has no example {id}.", id=min(missing)[:200]))
            changed.removed = _mark_removed(connection, changed.dataset, wanted)
        return changed

    def delete(self, dataset: Dataset) -> None:
        with self._metadata.writing() as connection:
            connection.execute(datasets.delete().where(*_dataset_row(dataset)))

    def forget_user(self, user_id: str) -> int:
        """Erases their examples from every revision, and gives the number of examples."""
        theirs = [rows.c.user_id == storable(user_id)]
        if self._projects is not None:
            theirs.append(rows.c.project.in_(self._projects))
        with self._metadata.writing() as connection:
            places = sa.select(rows.c.project, rows.c.dataset, rows.c.id).where(*theirs).distinct()
            found = connection.execute(places).all()
            for project, name in sorted({row[:2] for row in found}):
                _next_revision(connection, Dataset(project=project, name=name, module_key=""))
            connection.execute(rows.delete().where(*theirs))
        return len(found)

    @contextmanager
    def _changing(self, dataset: Dataset) -> Iterator[tuple[sa.Connection, EditResult]]:
        """`EditResult.dataset` is at the new revision, which is rolled back if nothing changed."""
        if self._projects is not None and dataset.project not in self._projects:
            raise HTTPException(404, _("There is no dataset {name}.", name=dataset.name[:100]))
        if not dataset.revision and (
            is_file_name(dataset.name) or not _NAME.fullmatch(dataset.name)
        ):
            text = _(
                "A dataset's name has up to 100 letters, digits, dots, dashes and underscores, and "
                "must not end like a file name, such as in .csv."
            )
            raise HTTPException(400, text)
        try:
            with self._metadata.writing() as connection:
                revision = _next_revision(connection, dataset) or _create(connection, dataset)
                changed = EditResult(dataset=replace(dataset, revision=revision))
                yield connection, changed
                if (examples := _count(connection, changed.dataset)) > MAX_EXAMPLES:
                    text = _("A dataset holds {n} examples at most.", n=f"{MAX_EXAMPLES:,}")
                    raise HTTPException(400, text)
                changed.dataset = replace(changed.dataset, examples=examples)
                if revision > 1 and not (changed.added or changed.updated or changed.removed):
                    changed.dataset = replace(changed.dataset, revision=revision - 1)
                    connection.rollback()
        except sa.exc.IntegrityError:
            raise HTTPException(
                409, _("Someone has just created that dataset. Try again.")
            ) from None


async def _datasets(metadata: TheMetadata, reader: TheReader) -> Datasets:
    return Datasets(metadata, reader.projects)


TheDatasets = Annotated[Datasets, Depends(_datasets)]


def _dataset(changed_ns: int, **fields: Any) -> Dataset:
    return Dataset(**fields, changed_at=datetime.fromtimestamp(changed_ns / 1e9, UTC))


def _dataset_row(dataset: Dataset) -> list[sa.ColumnElement[bool]]:
    return [datasets.c.project == dataset.project, datasets.c.name == dataset.name]


def _every_revision(dataset: Dataset) -> list[sa.ColumnElement[bool]]:
    return [rows.c.project == dataset.project, rows.c.dataset == dataset.name]


def _in_revision(dataset: Dataset, text: str = "") -> list[sa.ColumnElement[bool]]:
    """The rows of its revision that contain the text."""
    is_left = sa.or_(rows.c.removed_in.is_(None), rows.c.removed_in > dataset.revision)
    holds = rows.c.content.icontains(json_text.dumps(text)[1:-1], autoescape=True)
    return [
        *_every_revision(dataset),
        rows.c.added_in <= dataset.revision,
        is_left,
        *[holds] * bool(text),
    ]


def _count(connection: sa.Connection, dataset: Dataset) -> int:
    return connection.scalar(sa.select(sa.func.count()).where(*_in_revision(dataset))) or 0


def _next_revision(connection: sa.Connection, dataset: Dataset) -> int | None:
    """It also locks the dataset's row, so that edits run one at a time."""
    update = datasets.update().where(*_dataset_row(dataset))
    connection.execute(update.values(revision=datasets.c.revision + 1, changed_ns=time.time_ns()))
    revision: int | None = connection.scalar(
        sa.select(datasets.c.revision).where(*_dataset_row(dataset))
    )
    return revision


def _create(connection: sa.Connection, dataset: Dataset) -> int:
    names = {name: getattr(dataset, name) for name in ("project", "name", "module_key")}
    connection.execute(datasets.insert().values(**names, revision=1, changed_ns=time.time_ns()))
    return 1


def _stored(connection: sa.Connection, dataset: Dataset, ids: list[str]) -> dict[str, sa.Row[Any]]:
    query = sa.select(rows.c.id, rows.c.position, rows.c.content).where(*_in_revision(dataset))
    found = (
        connection.execute(query.where(rows.c.id.in_(batch))) for batch in chunks(ids, _BATCH_SIZE)
    )
    return {row.id: row for batch in found for row in batch}


def _mark_removed(connection: sa.Connection, dataset: Dataset, ids: list[str]) -> int:
    update = rows.update().where(*_in_revision(dataset)).values(removed_in=dataset.revision)
    for batch in chunks(ids, _BATCH_SIZE):
        connection.execute(update.where(rows.c.id.in_(batch)))
    return len(ids)


def _row(dataset: Dataset, example: Example, position: int) -> dict[str, Any]:
    return {
        "project": dataset.project,
        "dataset": dataset.name,
        "id": example["id"],
        "added_in": dataset.revision,
        "position": position,
        "user_id": storable(example.get("user_id", "")),
        "content": json_text.dumps(example),
    }


def _edited_row(dataset: Dataset, example: Example, old: sa.Row[Any]) -> dict[str, Any] | None:
    before = json_text.loads(old.content)
    after = edited(before, example)
    return None if _same(before, after) else _row(dataset, after, old.position)


def _same(before: Example, after: Example) -> bool:
    """As text, since Python takes 1, 1.0 and True for equal."""
    first, second = (json_text.dumps(sorted(one.items())) for one in (before, after))
    return first == second
