"""Verdicts and intervals from plain observations. Needs NumPy and SciPy, and nothing of the SDK."""
