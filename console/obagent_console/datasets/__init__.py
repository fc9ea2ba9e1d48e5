"""A module's instances as examples."""
