"""The console's judges in the metadata database, and what each has spent today."""

from collections.abc import Collection
from datetime import UTC, datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from obagent_collector.metadata import Metadata
from obagent_collector.metadata.database import insert_into
from obagent_collector.metadata.tables import judges as table
from obagent_console.judges.definition import RubricJudge


class StoredJudge(NamedTuple):
    """`calls`, `usd` and `unpriced_calls` are today's. `trouble` is why it is paused."""

    project: str
    judge: RubricJudge
    calls: int
    usd: float
    unpriced_calls: int
    trouble: str

    @property
    def is_spent(self) -> bool:
        limit = self.judge.daily_usd
        is_over = limit is not None and (self.usd >= limit or self.unpriced_calls > 0)
        return is_over or self.calls >= self.judge.daily_calls


def read_judges(metadata: Metadata, projects: Collection[str] | None = None) -> list[StoredJudge]:
    query = sa.select(table).order_by(*table.primary_key)
    if projects is not None:
        query = query.where(table.c.project.in_(projects))
    with metadata.reading() as connection:
        return list(map(_from_row, connection.execute(query)))


def find_judge(
    metadata: Metadata, projects: Collection[str] | None, key: str, name: str
) -> StoredJudge | None:
    every = read_judges(metadata, projects)
    return next((x for x in every if (x.judge.module_key, x.judge.name) == (key, name)), None)


def save_judge(metadata: Metadata, project: str, judge: RubricJudge) -> StoredJudge:
    """Today's spending still counts, but an error or an unpriced call no longer stops it."""
    changed = {"definition": judge.model_dump(), "trouble": "", "unpriced_calls": 0}
    with metadata.writing() as connection:
        adding = insert_into(connection, table).values(
            project=project, module_key=judge.module_key, name=judge.name, **changed
        )
        adding = adding.values(day="", calls=0, usd=0)
        key = list(table.primary_key)
        saving = adding.on_conflict_do_update(index_elements=key, set_=changed)
        return _from_row(connection.execute(saving.returning(table)).one())


def delete_judge(metadata: Metadata, saved: StoredJudge) -> None:
    with metadata.writing() as connection:
        connection.execute(sa.delete(table).where(*_row_of(saved)))


def reserve_call(metadata: Metadata, saved: StoredJudge) -> bool:
    """Counts a call before it is made. False if it is over budget, off, changed or gone."""
    with metadata.writing() as connection:
        row = connection.execute(sa.select(table).where(*_row_of(saved)).with_for_update()).first()
        now = _from_row(row) if row else None
        if now is None or now.judge != saved.judge or now.is_spent:
            return False
        spent = {"calls": now.calls + 1, "usd": now.usd, "unpriced_calls": now.unpriced_calls}
        connection.execute(sa.update(table).where(*_row_of(saved)).values(day=_today(), **spent))
        return True


def add_cost(metadata: Metadata, saved: StoredJudge, usd: float | None) -> None:
    if usd is None:
        _update(metadata, saved, unpriced_calls=table.c.unpriced_calls + 1)
    else:
        _update(metadata, saved, usd=table.c.usd + usd)


def record_trouble(metadata: Metadata, saved: StoredJudge, trouble: str) -> None:
    _update(metadata, saved, trouble=trouble.replace("\0", ""))


def _update(metadata: Metadata, saved: StoredJudge, **values: Any) -> None:
    with metadata.writing() as connection:
        connection.execute(sa.update(table).where(*_row_of(saved)).values(**values))


def _row_of(saved: StoredJudge) -> list[sa.ColumnElement[bool]]:
    key = saved.project, saved.judge.module_key, saved.judge.name
    return [column == value for column, value in zip(table.primary_key, key, strict=True)]


def _from_row(row: Any) -> StoredJudge:
    calls, usd, unpriced = (
        (row.calls, row.usd, row.unpriced_calls) if row.day == _today() else (0, 0, 0)
    )
    return StoredJudge(
        row.project, RubricJudge(**row.definition), calls, usd, unpriced, row.trouble
    )


def _today() -> str:
    return datetime.now(UTC).date().isoformat()
