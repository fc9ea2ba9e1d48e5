"""Judges: scorers that read an instance and give a score with a reason."""

from obagent_evals.judges.rubrics import Judge

__all__ = ["Judge"]
