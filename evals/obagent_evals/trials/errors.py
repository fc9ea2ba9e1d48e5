"""Apart from `public.py`, so that the server can catch it without the SDK."""


class TrialError(Exception):
    """A trial could not be made or finished. The message says why, and how to go on."""
