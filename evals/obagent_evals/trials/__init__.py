"""Tries a candidate on a module's recorded inputs. `docs/reference/trials.md` has the method."""
