"""The list of sessions, and the runs of one as a conversation."""
