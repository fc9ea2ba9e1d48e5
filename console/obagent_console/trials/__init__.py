"""A trial's progress, and its verdict."""
