"""The alerts of all runs."""
