"""Whether one version of a module is better than another. `docs/versions.md` has the method."""
