"""Turns values from a trace into markup in which they stay text."""
