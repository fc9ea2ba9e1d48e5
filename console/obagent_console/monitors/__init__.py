"""Monitors watch a project's new versions and plain rules, and send notices."""
