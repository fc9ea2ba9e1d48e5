"""Shapes the runs of one session as a conversation."""
