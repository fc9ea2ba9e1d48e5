"""A module with a regression set. In this folder:

obagent trial --dataset tickets.csv --candidate app.py:route --offline --max-regressions 0 --yes
"""

from obagent_otel import observe

TEAMS = {"billing": ("charged", "refund", "invoice"), "shipping": ("parcel", "delivery")}


@observe.code
def route(ticket: str) -> str:
    words = ticket.lower()
    return next(
        (team for team, signs in TEAMS.items() if any(s in words for s in signs)), "support"
    )
