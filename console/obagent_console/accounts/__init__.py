"""People and keys: signing in, managing them, and the audit log."""
