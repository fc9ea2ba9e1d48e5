"""Turns judgements into annotations."""

from collections.abc import Sequence

from obagent_collector.metadata import Metadata
from obagent_collector.store.reader import Reader
from obagent_console.annotations.batches import off_scale
from obagent_console.annotations.targets import Target, TargetIds, find_targets
from obagent_console.annotations.writing import AnnotationChanges, Revision
from obagent_console.scores.definitions import definitions_in
from obagent_evals.judges.judgements import Identity, Judgement


def revisions_of(
    reader: Reader, metadata: Metadata, identity: Identity, judgements: Sequence[Judgement]
) -> list[Revision]:
    """The calls were paid for, so one bad judgement fails alone. A deleted run's is dropped."""
    by_ids = {TargetIds(one.run_id, one.inst_id): one for one in judgements}
    found = find_targets(reader.within(identity.project), by_ids)
    targets = {ids: target for ids, target in found.items() if isinstance(target, Target)}
    pending = AnnotationChanges(reader, targets.values())
    definitions = definitions_in(metadata, identity.project)
    name, version, by_model = identity.name, identity.version, identity.by_model
    for ids, target in targets.items():
        statement = by_ids[ids].statement(name, version, by_model=by_model)
        if fault := statement.fault() or off_scale(statement, definitions):
            failure = Judgement(ids.run_id, ids.inst_id, None, f"{fault}.", "failed")
            statement = failure.statement(name, version, by_model=by_model)
        existing = pending.replaced_by(target, statement)
        # Another process may have got there first, and its score stands.
        if not (existing and existing.statement and existing.statement.score is not None):
            pending.put(target, statement)
    return pending.added
