"""Takes the pictures in this folder again, from a real server with the runs of the examples
and of the guides in it.

`make screenshots` takes them all, and `python docs/pictures/take.py run sql` only those named.
A new picture is one line in `PICTURES`.
"""

import sys
import tempfile
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
sys.path.insert(0, str(ROOT))

from tests.manual.walk import walk  # noqa: E402
from tests.support.browser import launched, opened_page  # noqa: E402
from tests.support.programs import run_python  # noqa: E402
from tests.support.server import Server  # noqa: E402


class Picture(NamedTuple):
    """`path` may name any of `IDS`. `clicks` are selectors, and so is what is at the `top`."""

    name: str
    path: str
    height: int = 800
    width: int = 1280
    theme: str = "light"
    clicks: tuple[str, ...] = ()
    top: str = "body"


PROGRAMS = (
    *("pipeline", "graph_declared", "plan_and_execute", "pause_for_approval"),
    *("demo", "week/find_and_fix", "judged/catch_a_worse_prompt"),
)
GUIDES = ("quickstart", "compare", "gate", "guard")
_TRIAGE = "SELECT fingerprint FROM oa_module_outcome WHERE module_key = 'acme.support.triage'"
_TICKET = "agent = 'support' AND objective LIKE '%A-1040%'"
IDS = {
    "weak_run": f"SELECT run_id FROM oa_run WHERE {_TICKET} ORDER BY started_at",
    "run": f"SELECT run_id FROM oa_run WHERE {_TICKET} ORDER BY started_at DESC",
    "first": f"{_TRIAGE} ORDER BY started_at",
    "second": f"{_TRIAGE} ORDER BY started_at LIMIT 1 OFFSET 40",
    "halted": "SELECT run_id FROM oa_run WHERE status = 'halted'",
    "session": "SELECT session_id FROM oa_run WHERE agent = 'pause_for_approval'",
}
_CLOSE_ALL = "[data-fold=close]"
_RESOLVE = "#board .box:has(> summary > .box-title:text-is('Resolve the order'))"
TEAM = (
    "users invite admin@example.com --role admin",
    "users invite rater@example.com --role editor --project acme",
    "keys create web --role sender --project acme",
    "keys create ci --role editor --project acme --project search",
    "retention set acme 30",
)
PICTURES = (
    Picture("run", "/runs/{run}", 1120, 1360, clicks=(_CLOSE_ALL, _RESOLVE), top=_RESOLVE),
    Picture("conversation", "/runs/{run}?view=conversation", 860, 1100),
    Picture("runs", "/?project=demo", 640),
    Picture("side-by-side", "/side-by-side?a={weak_run}&b={run}", 1040),
    Picture("session", "/sessions/{session}", 860, 1100),
    Picture("sql", "/sql", 620, 1440, theme="dark", clicks=("text=Success by version",)),
    Picture("compare", "/compare?key=demo.support.resolve", 1000),
    Picture("better", "/compare?key=acme.support.triage&a={first}&b={second}&metric=thumbs", 820),
    Picture("failures", "/modules/demo-shop.refunds.amount", 900),
    Picture("dataset", "/dataset?project=acme&name=refunds", 650),
    Picture("judge", "/judge?key=demo-desk.desk.reply&name=grounded", 760),
    Picture("monitors", "/monitors", 520),
    Picture("settings", "/settings", 900),
    Picture("halted", "/runs/{halted}", 620),
)


def main(names: list[str]) -> None:
    if unknown := set(names) - {picture.name for picture in PICTURES}:
        sys.exit(f"PICTURES has no {', '.join(sorted(unknown))}.")
    with Server() as server, launched() as chromium:
        env = server.env | {"OBAGENT_HOME": str(server.data_dir.parent)}
        for program in PROGRAMS:
            run_python(ROOT / "examples" / f"{program}.py", env=env)
        with tempfile.TemporaryDirectory() as folder:
            walk(GUIDES, Path(folder), server)
        for command in TEAM:
            server.obagent(*command.split()).check_returncode()
        ids = {name: quote(*server.sql(sql)[0].values(), safe="") for name, sql in IDS.items()}
        for picture in PICTURES:
            if picture.name in names or not names:
                take(chromium, server, picture._replace(path=picture.path.format(**ids)))


def take(chromium, server: Server, picture: Picture) -> None:
    viewport = {"width": picture.width, "height": picture.height}
    with opened_page(chromium, viewport=viewport, color_scheme=picture.theme) as page:
        if not page.goto(server.url + picture.path).ok:
            sys.exit(f"{server.log}\n{picture.path} gave an error, so its picture was not taken.")
        for selector in picture.clicks:
            page.locator(selector).first.click()
        page.wait_for_load_state("networkidle")
        page.locator("[aria-busy], [data-waiting][open]").first.wait_for(state="detached")
        page.mouse.move(0, 0)
        page.locator(picture.top).evaluate("element => element.scrollIntoView()")
        file = HERE / f"{picture.name}.png"
        page.screenshot(path=file, animations="disabled")
    print(f"{file.relative_to(ROOT)}  {file.stat().st_size // 1024} KB")


if __name__ == "__main__":
    main(sys.argv[1:])
