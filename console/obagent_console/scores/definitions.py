"""Score definitions in the metadata database."""

from collections.abc import Collection
from dataclasses import asdict

import sqlalchemy as sa

from obagent_collector.metadata import Metadata
from obagent_collector.metadata.database import upsert
from obagent_collector.metadata.tables import score_definitions as table
from obagent_evals.comparison.scores import ScoreDefinition

Definitions = dict[str, ScoreDefinition]


def list_definitions(metadata: Metadata, projects: Collection[str] | None) -> list[ScoreDefinition]:
    """Those that apply to any of the projects, by name. Those for every project come first."""
    query = sa.select(table).order_by(table.c.name, table.c.project)
    if projects is not None:
        query = query.where(table.c.project.in_(["", *projects]))
    with metadata.reading() as connection:
        return [ScoreDefinition(**row) for row in connection.execute(query).mappings()]


def definitions_in(metadata: Metadata, project: str) -> Definitions:
    """By name, the one that applies to the project."""
    return {one.name: one for one in list_definitions(metadata, [project])}


def save_definition(metadata: Metadata, definition: ScoreDefinition) -> None:
    with metadata.writing() as connection:
        upsert(connection, table, [asdict(definition)])


def delete_definition(metadata: Metadata, name: str, project: str) -> bool:
    """False if there was none."""
    with metadata.writing() as connection:
        deleting = sa.delete(table).where(table.c.name == name, table.c.project == project)
        return bool(connection.execute(deleting).rowcount)
