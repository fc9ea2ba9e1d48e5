"""Monitors watch a project's new versions and threshold rules, and send notices."""
