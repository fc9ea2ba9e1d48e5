"""Compares two sides' outcomes, and describes the result. It reads no store and needs no SDK."""
