"""Datasets: a module's instances as examples, and named collections of examples."""
