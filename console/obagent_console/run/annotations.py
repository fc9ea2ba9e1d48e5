"""A run's annotations by the box that shows them."""

from collections import defaultdict
from typing import Final

from obagent_console.reads.rows import Annotation
from obagent_console.run.tree import Box, RunTree
from obagent_semconv.annotating import OTHER_ACCOUNT, OWN_ACCOUNT

_MAX_LISTED_BOXES: Final = 500
_MAX_SUGGESTED: Final = 50


class BoxAnnotations:
    def __init__(self, tree: RunTree) -> None:
        self.count = len(tree.flat.annotations)
        self._tree = tree
        self._by_box: dict[str, list[Annotation]] = defaultdict(list)
        for annotation in tree.flat.annotations:
            # A span that settling merged into another has no box, nor has one that is yet to come.
            ids = (annotation.span_id, annotation.node_id, annotation.inst_id)
            box_id = next((id_ for id_ in ids if id_ in tree.boxes), tree.root.id)
            self._by_box[box_id].append(annotation)

    def on(self, box: Box) -> list[Annotation]:
        return self._by_box.get(box.id, [])

    def boxes(self) -> list[Box]:
        annotated = (self._tree.boxes[box_id] for box_id in self._by_box)
        return sorted(annotated, key=lambda box: box.position)[:_MAX_LISTED_BOXES]

    def names(self) -> list[str]:
        """Those in use in this run, to suggest."""
        named = (each for each in self._tree.flat.annotations if not self.account(each))
        return sorted({annotation.name for annotation in named} - {""})[:_MAX_SUGGESTED]

    def scores(self, box: Box) -> list[tuple[str, float]]:
        """Each name with its mean."""
        by_name = defaultdict(list)
        for annotation in self.on(box):
            if annotation.score is not None:
                by_name[annotation.name].append(annotation.score)
        return [(name, sum(s / len(scores) for s in scores)) for name, scores in by_name.items()]

    @staticmethod
    def account(annotation: Annotation) -> tuple[bool, str] | None:
        """For what a model said of a reply: whether the reply was its own, and the question."""
        label, _, question = annotation.name.partition(": ")
        is_account = annotation.source == "model" and label in (OWN_ACCOUNT, OTHER_ACCOUNT)
        return (label == OWN_ACCOUNT, question) if is_account else None
