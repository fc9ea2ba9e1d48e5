"""Delivers a run's events to its observers, and stops the run when one of them says so."""
