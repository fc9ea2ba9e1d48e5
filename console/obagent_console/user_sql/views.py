"""The columns of the public views, as the store itself has them."""

from typing import NamedTuple

from obagent_collector.store import PUBLIC_VIEWS
from obagent_collector.store.reader import Reader


class Column(NamedTuple):
    name: str
    type: str


def read_views(reader: Reader) -> dict[str, list[Column]]:
    views: dict[str, list[Column]] = {name: [] for name in PUBLIC_VIEWS}
    found = reader.query(
        "SELECT table, name, type FROM system.columns "
        "WHERE database = {database:String} AND table IN {views:Array(String)} ORDER BY position",
        {"database": reader.database, "views": list(PUBLIC_VIEWS)},
    )
    for row in found:
        views[row["table"]].append(Column(row["name"], row["type"]))
    return views
