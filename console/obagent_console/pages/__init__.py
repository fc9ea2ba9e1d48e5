"""The pages. Each module has a `router`, listed in `routes.py`."""
