"""Modules, their versions and instances, and whether one version is better."""
