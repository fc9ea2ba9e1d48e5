"""Separate from `public.py`, so that the server can catch it without the SDK."""


class TrialError(Exception):
    """A trial could not start or finish. The message says why, and what to do."""
