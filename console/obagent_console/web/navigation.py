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
    Entry("sessions", N_("Sessions"), "/sessions", "chat", "s"),
    Entry("modules", N_("Modules"), "/modules", "module", "m"),
    Entry("datasets", N_("Datasets"), "/datasets", "dataset", "t"),
    Entry("judges", N_("Judges"), "/judges", "check", "u"),
    Entry("alerts", N_("Alerts"), "/alerts", "bell", "a"),
    Entry("monitors", N_("Monitors"), "/monitors", "timeline", "o"),
    Entry("sql", "SQL", "/sql", "database", "q"),
    Entry("api", "API", "/docs", "braces", "d"),
)
