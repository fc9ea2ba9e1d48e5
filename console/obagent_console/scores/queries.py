"""How annotations add up to one score for an instance or a run.

Each author counts once. Their score of an instance replaces their scores of its flow
nodes. A label counts as its number, and a score off its defined scale is left out and counted.
Of a judge's versions only one counts: the latest among the annotations that are read.
"""

import sys
from collections import defaultdict
from typing import Any, Final

from obagent_collector.store.reader import Reader
from obagent_console.reads.filters import Conditions
from obagent_console.scores.definitions import Definitions
from obagent_evals.judges.judgements import AUTHOR_CHARS, AUTHOR_PREFIX

# Scores are scaled down while they are added up, so that huge ones do not overflow.
_SCALE_DOWN: Final = 2**32
BY_JUDGE: Final = f"match(author, '^{AUTHOR_PREFIX}[0-9a-f]+$') AND length(author) = {AUTHOR_CHARS}"


def mean_of(column: str) -> str:
    return f"avg({column} / {_SCALE_DOWN}) * {_SCALE_DOWN}"


def scores_sql(where: str, subject: str = "trace_id, inst_id") -> str:
    """A subquery of `name`, `subject`, `score` and `off_scale`, for the annotations `where`.

    It takes the parameters of `scale_parameters`. `score` is NULL if all were off the scale.
    """
    latest = (
        "SELECT module_key, name, argMax(author, revision) FROM oa_annotation "
        f"WHERE {BY_JUDGE} AND score IS NOT NULL AND {where} GROUP BY module_key, name"
    )
    return f"""(
        SELECT name, {subject}, {mean_of("of_author")} AS score, sum(off) AS off_scale FROM (
            WITH indexOf({{score_names:Array(String)}}, name) AS defined,
                {{score_values:Array(Array(Float64))}}[defined] AS numbers,
                {{score_labels:Array(Array(String))}}[defined] AS labels,
                indexOf(labels, lowerUTF8(trim(text))) AS at,
                coalesce(score, if(at > 0, numbers[at], NULL)) AS given,
                defined = 0 OR if(
                    empty(numbers),
                    given BETWEEN {{score_lows:Array(Float64)}}[defined]
                        AND {{score_highs:Array(Float64)}}[defined],
                    has(numbers, given)
                ) AS fits,
                if(fits, given, NULL) AS value, if(node_id = '', value, NULL) AS of_whole,
                -- Its instance is known only after settling, and the annotated span at once.
                if(inst_id = '', span_id, inst_id) AS target
            SELECT name, {subject}, countIf(NOT fits) AS off,
                coalesce({mean_of("of_whole")}, {mean_of("value")}) AS of_author
            FROM oa_annotation WHERE name != '' AND given IS NOT NULL AND {where}
                AND (NOT ({BY_JUDGE}) OR (module_key, name, author) GLOBAL IN ({latest}))
            GROUP BY name, {subject}, source, author
        ) GROUP BY name, {subject}
    )"""


def scale_parameters(definitions: Definitions) -> dict[str, Any]:
    every, most = definitions.values(), sys.float_info.max
    return {
        "score_names": list(definitions),
        "score_labels": [[label.lower() for label in one.labels] for one in every],
        "score_values": [list(one.labels.values()) for one in every],
        "score_lows": [max(one.bounds[0], -most) for one in every],
        "score_highs": [min(one.bounds[1], most) for one in every],
    }


def read_instance_scores(
    reader: Reader, where: Conditions, definitions: Definitions
) -> dict[str, dict[str, float]]:
    """By the instance's id and then by name, from the annotations `where`."""
    found = reader.query(
        f"SELECT name, target, score FROM {scores_sql(str(where), 'target')} "
        "WHERE score IS NOT NULL ORDER BY name",
        where.values | scale_parameters(definitions),
    )
    scores: dict[str, dict[str, float]] = defaultdict(dict)
    for row in found:
        scores[row["target"]][row["name"]] = row["score"]
    return scores


def read_names(reader: Reader) -> list[dict[str, Any]]:
    """The most used names of scores, each with its `count`, `lowest` and `highest`."""
    return reader.query(
        "SELECT name, count() AS count, min(score) AS lowest, max(score) AS highest "
        "FROM oa_annotation WHERE score IS NOT NULL GROUP BY name ORDER BY count DESC LIMIT 200"
    )
