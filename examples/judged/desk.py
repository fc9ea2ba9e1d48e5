"""A help desk whose new prompt makes it guess, and a judge that reads its tools' results.

Every call returns, so success stays at 100%. Both models are scripts, and need no key.
"""

import json

from obagent_evals.judges import Judge
from obagent_otel import observe
from obagent_otel.testing import ScriptedChatModel

CAREFUL = "Tell the customer when the parcel arrives. If the carrier gives no day, say so."
CONFIDENT = "Tell the customer when the parcel arrives. Always sound sure."
DAYS = ("Monday", None, "Wednesday", None, "Friday")


@observe.tool
def track_parcel(order: int) -> dict:
    return {"arrives": DAYS[order % len(DAYS)]}


def play_desk(messages):
    day = json.loads(messages[-1].text)["arrives"]
    if day or "sure" in messages[0].text:
        return f"Your parcel arrives on {day or 'Tuesday'}."
    return "The carrier has not given a day yet. We will write when it does."


def play_judge(messages):
    record = json.loads(messages[-1].text)
    is_made_up = (
        "arrives on" in record["output"] and not record["tool_calls"][0]["result"]["arrives"]
    )
    if is_made_up:
        return json.dumps({"reason": "It names a day, and the tool gave none.", "verdict": "fail"})
    return json.dumps({"reason": "It says only what the tool returned.", "verdict": "pass"})


desk_model = ScriptedChatModel(play_desk)
grounded = Judge("grounded", model=ScriptedChatModel(play_judge))


def answer(order, prompt):
    ticket = f"When does order {order} arrive?"
    with (
        observe.run("desk", project="demo-desk", objective=ticket),
        observe.module("reply", kind="agent", title="Reply") as module,
    ):
        module.declare(
            system_prompt=prompt,
            model=desk_model,
            blocks=[observe.InputBlock("Ticket", ticket, key="ticket")],
        )
        module.set_output(observe.call(user=json.dumps(track_parcel(order))), ok=True)
