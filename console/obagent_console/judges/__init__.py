"""Judges: what they are to score, how they agree with people, and those that the server runs."""
