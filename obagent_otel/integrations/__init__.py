"""Helpers for particular frameworks. Each imports its framework only when it is used."""
