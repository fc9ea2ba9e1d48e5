"""The values that the filters of a list offer."""

from typing import Any, Final

from obagent_collector.store.reader import Reader

MAX_CHOICES: Final = 200


def read_choices(reader: Reader, project: str) -> dict[str, Any]:
    """The most frequent values of some filters in a project, and `runs`: how many all have."""
    names = ("agent", "environment", "release")
    lists = ", ".join(
        f"arraySort(topKIf({MAX_CHOICES})(toString(r.{name}), r.{name} != '' AND fits)) AS {name}"
        for name in names
    )
    [choices] = reader.query(
        f"""
        WITH {{project:String}} = '' OR r.project = {{project:String}} AS fits
        SELECT count() AS runs, {lists}, (
            SELECT arraySort(topK({MAX_CHOICES})(toString(module_key))) FROM structures
        ) AS module
        FROM oa_run_index AS r
        """,
        {"project": project},
    )
    return choices
