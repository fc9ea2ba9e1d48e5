"""Why a monitor may stay silent about a problem. Silence would otherwise read as "all is well"."""

from collections.abc import Iterator
from typing import Final

from obagent_collector.metadata import Metadata
from obagent_collector.store.reader import Reader
from obagent_console.modules.traffic import named_environment
from obagent_console.modules.verdicts.history import NO_RELEASE
from obagent_console.monitors import storage
from obagent_console.monitors.storage import Monitor
from obagent_console.monitors.versions import Inconclusive, Reason, inconclusive_in
from obagent_console.reads.filters import Conditions
from obagent_console.web.formats import clipped
from obagent_console.web.language import N_, _
from obagent_evals.comparison import metrics
from obagent_evals.statistics.clustering import MIN_USEFUL_SAMPLES

_MAX_INCONCLUSIVE: Final = 5
_REASONS: Final[dict[Reason, str]] = {
    "runs": N_("One of them has fewer than {n} runs with a value for {metric}."),
    "inputs": N_(
        "One of them has fewer than {n} different inputs, and repeats add little evidence. "
        "Put what varies in a slot, or add a rule."
    ),
    "sessions": N_(
        "One of them has fewer than {n} sessions, and more runs in a session add little evidence. "
        "Give each conversation its own session id, or add a rule."
    ),
    "no_verdict": N_("It looks worse, but their comparison gives no verdict. Open it to see why."),
}


def warnings(reader: Reader, metadata: Metadata, monitor: Monitor) -> Iterator[str]:
    config = monitor.config

    def exists(view: str, where: Conditions) -> bool:
        return bool(reader.query(f"SELECT 1 FROM {view} WHERE {where} LIMIT 1", where.values))

    own, score = config.conditions(), metrics.score_of(config.metric)
    if not exists("oa_module_outcome", own):
        yield _("No run of this project, module and environment has finished yet.")
    elif config.by == "release" and not exists("oa_module_outcome", own.also("release != ''")):
        yield _(NO_RELEASE)
    elif score is not None and not exists(
        "oa_annotation", Conditions().equal(project=config.project, name=score)
    ):
        yield _("Nothing in this project has a score named “{name}” yet.", name=score)
    states = storage.read_states(metadata, monitor)
    if failure := states.get(storage.FAILURE):
        yield _("Its last check failed with {error}. See the server's log.", error=failure)
    inconclusive = inconclusive_in(states)
    yield from (_describe(one, config.metric) for one in inconclusive[:_MAX_INCONCLUSIVE])
    if more := len(inconclusive[_MAX_INCONCLUSIVE:]):
        yield _("Other modules for which it cannot tell yet: {n}.", n=more)


def _describe(one: Inconclusive, metric: str) -> str:
    environment = named_environment(one.environment)
    module = clipped(f"{one.module_key} ({environment})" if environment else one.module_key, 200)
    text = _(
        "It cannot tell yet whether {b} of {module} is worse than {a}.",
        module=module,
        a=clipped(one.a),
        b=clipped(one.b),
    )
    return f"{text} {_(_REASONS[one.reason], n=MIN_USEFUL_SAMPLES, metric=metric)}"
