"""Whether one version of a module is better than another.

`docs/reference/versions.md` has the method.
"""
