"""Why a monitor may be watching nothing. One that a typing error keeps quiet misleads."""

from collections.abc import Iterator

from obagent_collector.metadata import Metadata
from obagent_collector.store.reader import Reader
from obagent_console.modules.traffic import Traffic
from obagent_console.monitors import storage
from obagent_console.monitors.storage import Monitor
from obagent_console.reads.filters import Conditions
from obagent_console.web.language import _
from obagent_evals.comparison import metrics


def warnings(reader: Reader, metadata: Metadata, monitor: Monitor) -> Iterator[str]:
    watch = monitor.watch

    def exists(view: str, where: Conditions) -> bool:
        where = where.equal(project=watch.project)
        return bool(reader.query(f"SELECT 1 FROM {view} WHERE {where} LIMIT 1", where.values))

    own = Conditions("trial_id = ''").equal(module_key=watch.module_key)
    own = Traffic(environment=watch.environment).narrow(own)
    score = metrics.score_of(watch.metric)
    if not exists("oa_module_outcome", own):
        yield _("No run of this project, module and environment has finished yet.")
    elif watch.by == "release" and not exists("oa_module_outcome", own.also("release != ''")):
        yield _("None of its runs names a release. Set service.version.")
    elif score is not None and not exists("oa_annotation", Conditions().equal(name=score)):
        yield _("Nothing in this project has a score named “{name}” yet.", name=score)
    if failure := storage.read_states(metadata, monitor).get(storage.FAILURE):
        yield _("Its last look failed with {error}. See the server's log.", error=failure)
