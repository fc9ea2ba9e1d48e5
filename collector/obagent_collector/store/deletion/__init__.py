"""Deleting runs and users on request, and traces by their age."""
