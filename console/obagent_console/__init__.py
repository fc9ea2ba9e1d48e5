"""Reads the store and shows it: queries, the JSON API and the pages."""
