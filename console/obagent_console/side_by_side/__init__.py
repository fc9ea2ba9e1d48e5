"""Shapes two runs for reading side by side."""
