"""Examples to try a module on, and the files that hold them.

`docs/reference/datasets.md` has the format.
"""
