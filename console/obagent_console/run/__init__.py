"""Shapes one run for reading: its tree, rounds, sections, graph, timeline and search."""
