"""The JSON API. Each module has a `router`, listed in `routes.py`."""
