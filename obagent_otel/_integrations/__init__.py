"""Each adapter turns one framework's calls into the call records of `_core/calls.py`."""
