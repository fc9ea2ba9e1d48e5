"""Annotations: where they go, how they are written, and what is still to be rated."""
