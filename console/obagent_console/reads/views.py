"""The columns of the public views, as the store itself has them."""

from typing import NamedTuple

from obagent_collector.store import PUBLIC_VIEWS, Store


class Column(NamedTuple):
    name: str
    type: str


def read_views(store: Store) -> dict[str, list[Column]]:
    views: dict[str, list[Column]] = {name: [] for name in PUBLIC_VIEWS}
    found = store.query(
        "SELECT table, name, type FROM system.columns "
        "WHERE database = {database:String} AND table IN {views:Array(String)} ORDER BY position",
        {"database": store.database, "views": list(PUBLIC_VIEWS)},
    )
    for row in found:
        views[row["table"]].append(Column(row["name"], row["type"]))
    return views
