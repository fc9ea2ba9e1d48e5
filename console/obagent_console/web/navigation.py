"""The entries of the top bar."""

from typing import Final, NamedTuple

from obagent_console.web.language import N_


class Entry(NamedTuple):
    """A page marks its entry with `{% set section = NAME %}`. `g` and then `key` goes there."""

    name: str
    label: str
    path: str
    icon: str
    key: str


NAVIGATION: Final = (
    Entry("runs", N_("Runs"), "/", "runs", "r"),
    Entry("modules", N_("Modules"), "/modules", "module", "m"),
)
