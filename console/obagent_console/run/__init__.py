"""One run: its queries, its shaping into a tree, rounds and sections, its page and API."""
