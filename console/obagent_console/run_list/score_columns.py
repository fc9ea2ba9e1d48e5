"""The scores of the listed runs, as columns."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Final, NamedTuple

from obagent_collector.metadata import Metadata, MetadataError
from obagent_collector.store.reader import Reader
from obagent_console.reads.rows import Run
from obagent_console.scores.definitions import definitions_in
from obagent_console.scores.queries import scale_parameters, scores_sql

MAX_COLUMNS: Final = 8
_COLUMNS_UNASKED: Final = 2


class ScoreColumns(NamedTuple):
    """`means` are by run id and then by name. `known` are all names that these runs have."""

    names: list[str]
    known: list[str]
    means: dict[str, dict[str, float]]


def read_score_columns(
    reader: Reader, metadata: Metadata, runs: Sequence[Run], asked: str, project: str
) -> ScoreColumns:
    """`asked` has names between commas. Without any, the scores that most of the runs have."""
    means: dict[str, dict[str, float]] = defaultdict(dict)
    try:
        definitions = definitions_in(metadata, project)
    except MetadataError:
        if asked:
            raise
        # The list of runs does without that database, unless scores were asked for.
        return ScoreColumns([], [], means)
    if runs:
        scores = scores_sql("trace_id IN {trace_ids:Array(String)}", "run_id")
        for row in reader.query(
            f"SELECT run_id, name, score FROM {scores} WHERE score IS NOT NULL ORDER BY name",
            {"trace_ids": [run.trace_id for run in runs], **scale_parameters(definitions)},
        ):
            means[row["run_id"]][row["name"]] = row["score"]
    counts = Counter(name for run in runs for name in means[run.run_id])
    known = [name for name, _count in counts.most_common()]
    named = [asked] if asked in counts else re.split("[,，]", asked)
    names = [*dict.fromkeys(filter(None, map(str.strip, named)))] or known[:_COLUMNS_UNASKED]
    return ScoreColumns(names[:MAX_COLUMNS], known, means)
