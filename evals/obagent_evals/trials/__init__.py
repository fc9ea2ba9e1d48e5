"""Tries a candidate on a module's recorded inputs. `docs/trials.md` has the method."""
