"""From a weak prompt to a better one, and a release gate that stops a worse one.

It needs a server: start `obagent serve`, and set OBAGENT_ENDPOINT=http://127.0.0.1:8931. The model
is scripted. It knows a team only if the prompt describes it, so the prompts really differ in merit.
"""

import subprocess
import sys
import time
from typing import Annotated

import obagent_otel
from obagent_otel import observe, testing
from obagent_otel.observe import Slot

WEAK = "Name the team for this ticket."
FIXED = f"{WEAK} billing: charges and refunds. shipping: parcels. Anything else is support."
SHORTENED = f"{WEAK} billing: charges and refunds. Anything else is support."

TEAMS = {
    text.format(order): team
    for order in range(101, 109)
    for text, team in [
        ("I was charged twice for order {}.", "billing"),
        ("The parcel for order {} never came.", "shipping"),
        ("I cannot sign in to see order {}.", "support"),
    ]
}


def scripted_reply(messages):
    prompt, ticket = messages[0].content, messages[-1].content
    for word, team in [("charge", "billing"), ("parcel", "shipping")]:
        if word in ticket and word in prompt:
            return team
    return "support"


def correct(output, ticket):
    """A scorer. It gets the output, and any slot that it names."""
    return output == TEAMS[ticket]


def release(agent, prompt):
    """Serves every ticket with this prompt, and annotates each answer."""

    @observe.llm(title="Route a ticket", system_prompt=prompt)
    def route(ticket: Annotated[str, Slot("Ticket", required=True)]):
        team = observe.call()
        # In a real product this comes later, from the team that got the ticket.
        obagent_otel.annotate(observe.current(), "correct", correct(team, ticket))
        return team

    for ticket in TEAMS:
        with observe.run(agent=agent, project="examples", objective=ticket):
            route(ticket)
    if not obagent_otel.flush(60):
        sys.exit("The runs were not delivered. Start `obagent serve`, and set OBAGENT_ENDPOINT.")


def gate(key):
    """What a release pipeline runs. The exit code is 1 if the newest version is worse."""
    command = [sys.executable, "-m", "obagent_otel", "compare", key, "--metric", "correct"]
    return subprocess.run(command, check=False).returncode


def step(title):
    print(f"\n=== {title}\n", flush=True)


def main():
    obagent_otel.configure(model=testing.ScriptedChatModel(scripted_reply))
    # A new agent each time, so that the versions of an earlier try stay apart.
    agent = f"improve_a_prompt_{time.time_ns() // 1_000_000}"
    key = f"examples.{agent}.route"

    step("1. A weak prompt is in production. Try a fix on the answers annotated as wrong.")
    release(agent, WEAK)
    result = obagent_otel.trial(key, prompt=FIXED, failures=True, scorers=[correct])
    assert result.verdict == "better"

    step("2. Release the fix. The gate lets it through.")
    release(agent, FIXED)
    assert gate(key) == 0

    step("3. Someone shortens the prompt. The gate fails.")
    release(agent, SHORTENED)
    assert gate(key) == 1
    return result


if __name__ == "__main__":
    print(f"\nSee: the tickets that the fix turned round, at {main().url}")
