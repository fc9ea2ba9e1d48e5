"""The input of the statistics. It needs no NumPy, so the base install can name metrics."""

from dataclasses import dataclass


@dataclass(slots=True)
class Observation:
    """One instance's value. `input_id` is equal for equal slots, and empty if they are unknown."""

    run_id: str
    inst_id: str
    input_id: str
    value: float
    session_id: str = ""
