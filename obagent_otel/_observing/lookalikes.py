"""Refuses AG2's own classes. They have our names, and would be passed over in silence."""


def refuse_from_ag2(given: object, our_module: str) -> None:
    """Raises TypeError for a class of AG2's, a subclass of one, or an instance of either."""
    kind = given if isinstance(given, type) else type(given)
    if any(each.__module__.startswith("ag2.") for each in kind.__mro__):
        raise TypeError(
            f"This {kind.__name__} is AG2's own, and would do nothing here. "
            f"Use the classes of obagent_otel.{our_module} instead."
        )
