"""Settling: deriving the rows of `steps`, `instances` and `runs` from a trace's stored spans.

`scheduler` decides when a trace is settled and `worker` does it. The rules are in `projection/`.
"""
