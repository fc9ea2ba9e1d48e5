"""A watchdog for an agent that has got stuck.

The agent repeats one search. `LoopDetector` and `TokenMonitor` warn it, through `AlertPolicy`, and
when it goes on regardless, the monitor halts the run at its limit.
"""

from langchain.agents import create_agent
from langchain_core.tools import tool

from obagent_otel import observe, testing
from obagent_otel.observers import Halted, LoopDetector, ObserverMiddleware, TokenMonitor
from obagent_otel.policies import AlertPolicy


@tool
def search(query: str) -> str:
    """Searches the help centre."""
    return "No results."


stuck = testing.reply(
    "", testing.tool_call("search", query="refund policy"), input_tokens=900, output_tokens=100
)
model = testing.ScriptedChatModel([stuck], cycle=True)
agent = create_agent(
    model,
    [search],
    system_prompt="Answer from the help centre.",
    middleware=[ObserverMiddleware()],
    name="researcher",
)


def main():
    monitor = TokenMonitor(warn_threshold=2_000, alert_threshold=4_000, halt_threshold=5_000)
    try:
        with observe.run(
            agent="token_watchdog",
            project="examples",
            objective="Find the refund policy",
            observers=[monitor, LoopDetector()],
            assembly=[AlertPolicy()],
        ):
            agent.invoke({"messages": [("user", "What is the refund policy?")]})
    except Halted as halt:
        return halt.reason, monitor.total_tokens
    return "finished", monitor.total_tokens


if __name__ == "__main__":
    with testing.capture(forward=True) as recorded:
        reason, tokens = main()

    alerts = [(alert.source, alert.severity) for alert in recorded.run.all_alerts()]
    assert alerts == [
        ("token-monitor", "warning"),
        ("loop-detector", "warning"),
        ("token-monitor", "critical"),
        ("token-monitor", "fatal"),
    ]
    assert (recorded.run.status, tokens, len(model.received)) == ("halted", 5_000, 5)
    assert "looks like a loop" in model.received[3][0].text

    print(recorded.report())
    print("See: four alerts in the flow, and each warning in the next model call's system prompt.")
