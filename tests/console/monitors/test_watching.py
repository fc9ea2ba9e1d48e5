"""Which versions a monitor compares, and when a rule speaks, one look at a time."""

import itertools

import pytest

from obagent_collector.metadata import Metadata
from obagent_collector.store.reader import Reader
from obagent_console.monitors import rules
from obagent_console.monitors.definition import MonitorConfig, Rule
from obagent_console.monitors.notices import body_of
from obagent_console.monitors.storage import Monitor
from obagent_console.monitors.versions import VersionWatcher, inconclusive_in
from tests.console.modules.traffic import Runs
from tests.support.stores import deliver, new_store

_projects = (f"watched{n}" for n in itertools.count())


class Watching:
    def __init__(self, store, metadata):
        self._store, self._states, self._project = store, {}, next(_projects)
        reader = Reader(store, [self._project])
        self._watcher = VersionWatcher(MonitorConfig(project=self._project), reader, metadata)

    def after(self, *stints, context=False, **same):
        """Each stint is a prompt, whether it works, and its runs. Gives the new notices."""
        runs, agent = Runs(), f"{self._project}.bot"
        for prompt, ok, count in stints:
            for n in range(count):
                more = {"variant": f"{len(runs.spans):032x}"} if context else {}
                more |= {"ticket": f"t{n}", **same}
                runs.add(f"{agent}.route", prompt, ok, agent=agent, **more)
        deliver(self._store, runs.decoded())
        changes = list(self._watcher.check(self._states))
        self._states |= {one.subject: one.state for one in changes}
        return [(one.notice.type, one.notice.details.get("runs")) for one in changes if one.notice]

    def reasons(self):
        return [one.reason for one in inconclusive_in(self._states)]


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    path = tmp_path_factory.mktemp("metadata") / "metadata.db"
    with new_store() as store, Metadata(f"sqlite:///{path}") as metadata:
        metadata.migrate()
        yield store, metadata


@pytest.fixture
def watching(stores):
    return Watching(*stores)


def test_a_version_too_brief_to_compare_with_is_passed_over(watching):
    stints = ("Check.", True, 20), ("Typo.", True, 2), ("Guess.", False, 15)
    assert watching.after(*stints) == [("version.worse", 15)]


def test_a_stray_newer_version_does_not_hide_the_one_that_runs(watching):
    stints = ("Check.", True, 20), ("Guess.", False, 1), ("Stray.", True, 1), ("Guess.", False, 14)
    assert watching.after(*stints) == [("version.worse", 15)]
    assert watching.after(("Guess.", False, 1), ("Stray.", True, 1)) == []
    assert watching.after(("Guess.", False, 1)) == []


def test_after_a_rollback_the_next_version_is_compared_with_the_one_that_ran(watching):
    assert watching.after(("Check.", True, 20), ("Guess.", False, 20)) == [("version.worse", 20)]
    assert watching.after(("Check.", True, 2)) == []
    assert watching.after(("Guess again.", False, 15)) == [("version.worse", 15)]


def test_declared_versions_are_compared_although_each_call_has_its_own_context(watching):
    stints = ("Check.", True, 20), ("Guess.", False, 15)
    assert watching.after(*stints, context=True) == [("version.worse", 15)]


@pytest.mark.parametrize(
    ("same", "reason"), [({"ticket": "hi"}, "inputs"), ({"session": "only"}, "sessions")]
)
def test_it_says_when_it_cannot_tell_and_stops_saying_so_once_it_can(watching, same, reason):
    watching.after(("Check.", True, 20))
    assert (watching.after(("Guess.", False, 20), **same), watching.reasons()) == ([], [reason])
    assert watching.after(("Guess.", False, 40)) == [("version.worse", 60)]
    assert watching.reasons() == []


def test_it_says_when_the_baseline_is_too_small_to_tell(watching):
    assert watching.after(("Check.", True, 1), ("Guess.", False, 19)) == watching.reasons() == []
    assert (watching.after(("Guess.", False, 1)), watching.reasons()) == ([], ["runs"])


def test_it_says_when_a_version_looks_worse_but_gets_no_verdict(watching):
    watching.after(("Check.", True, 20), ok_stated=False)
    assert watching.after(("Guess.", False, 20), ok_stated=True) == []
    assert watching.reasons() == ["no_verdict"]


def test_a_notice_links_to_its_environment_under_the_public_url():
    config = MonitorConfig(project="acme", environment="-eu-")
    notice = rules._notice(config, Rule(kind="halt"), {"value": 1}, is_broken=True)
    body = body_of(notice, Monitor("1", config, "", 0, [], ""), "https://example.com/obagent/")
    assert body["url"] == "https://example.com/obagent/?project=acme&since=15m&environment=-eu-"


def test_a_value_that_hovers_at_its_limit_does_not_speak_at_every_look():
    rule, state, said = Rule(kind="failure_rate", above=0.2, window="1h"), "", []
    hovering = [(now_s, (0.21, 0.19)[now_s // 10 % 2]) for now_s in range(0, 1000, 10)]
    for now_s, value in (*hovering, (1280, 0.19), (1290, 0.19), (1300, 0.3), (1310, 0.1)):
        new = rules._next_state(rule, state, value, value > 0.2, now_s)
        said += [(now_s, bool(new))] * (bool(new) != bool(state))
        state = new
    assert said == [(0, True), (1290, False), (1300, True), (1310, False)]
