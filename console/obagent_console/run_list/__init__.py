"""The list of runs: its filters, search and charts."""
