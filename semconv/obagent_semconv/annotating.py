"""An annotation's fields, limits and id, shared by everything that writes one."""

import hashlib
import math
from typing import Any, Final, NamedTuple

from obagent_semconv import attributes as oa
from obagent_semconv import json_text

SPAN_NAME: Final = "annotation"
SOURCES: Final = ("person", "code", "model")
MAX_NAME_CHARS: Final = 200
MAX_TEXT_CHARS: Final = 50_000
# What one request may hold. It is stored whole or not at all, so a file cannot be larger.
MAX_BATCH: Final = 50_000
MAX_BATCH_BYTES: Final = 16 * 2**20

# The names of what a model says when it is asked about a reply.
OWN_ACCOUNT: Final = "model's own account"
OTHER_ACCOUNT: Final = "another model's account"


class Statement(NamedTuple):
    """A score or a label has a name. A comment has none."""

    name: str
    score: float | None
    text: str
    source: str
    author: str

    def fault(self) -> str:
        """Why it cannot be stored, or nothing."""
        if self.score is None and not self.text:
            return "it has neither a score nor a text"
        if self.score is not None and not math.isfinite(self.score):
            return f"the score is {self.score}, and must be a finite number"
        if self.score is not None and not self.name:
            return "a score needs a name that says what is rated, such as correct"
        if self.source not in SOURCES:
            return f"the source is {self.source[:40]!r}, and must be person, code or model"
        limits = {"name": MAX_NAME_CHARS, "author": MAX_NAME_CHARS, "text": MAX_TEXT_CHARS}
        for field, limit in limits.items():
            if len(getattr(self, field)) > limit:
                return f"the {field} is longer than {limit:,} characters"
        return ""

    def id_on(self, run_id: str, span_id: str) -> str:
        """Equal for what one author says under one name, so that saying it again replaces it.

        Comments differ by their text. `span_id` is empty for the run, and so for its root.
        """
        comment = "" if self.name else self.text
        identity = [run_id, span_id, self.name, self.source, self.author, comment]
        return hashlib.sha256(json_text.dumps(identity).encode()).hexdigest()[:32]

    def attributes(self) -> dict[str, Any]:
        stated = {
            oa.ANNOTATION_NAME: self.name,
            oa.ANNOTATION_SCORE: self.score,
            oa.ANNOTATION_TEXT: self.text,
            oa.ANNOTATION_SOURCE: self.source,
            oa.ANNOTATION_AUTHOR: self.author,
        }
        return {name: value for name, value in stated.items() if value not in (None, "")}
