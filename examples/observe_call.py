"""`observe.call` makes the model call that a module has declared.

The prompt comes from the parameters, and the schema from the return annotation. With `--paid`, the
model named in OBAGENT_MODEL answers (such as `openai:gpt-4o-mini`, with its package and key).
"""

import argparse
import os
from typing import Annotated, Literal

from pydantic import BaseModel

import obagent_otel
from obagent_otel import observe, testing
from obagent_otel.observe import Slot


class Sentiment(BaseModel):
    """How a customer feels about a product."""

    label: Literal["positive", "mixed", "negative"]
    reason: str


@observe.llm(title="Sentiment", system_prompt="Say how the customer feels, and why, in one line.")
def sentiment(review: Annotated[str, Slot("Review", required=True)]) -> Sentiment:
    return observe.call()


def main(paid=False):
    if not paid:
        answer = Sentiment(label="mixed", reason="They like the sound but not the battery.")
        obagent_otel.configure(model=testing.ScriptedChatModel([answer]))
    with observe.run(agent="observe_call", project="examples", objective="Read a review"):
        return sentiment("Lovely sound, but the battery is flat by lunchtime.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--paid", action="store_true", help="call a real model, which costs money")
    paid = parser.parse_args().paid
    if paid and not os.environ.get("OBAGENT_MODEL"):
        parser.error("--paid needs a model, as in OBAGENT_MODEL=openai:gpt-4o-mini")

    with testing.capture(forward=True) as recorded:
        result = main(paid)

    module = recorded.run.module("sentiment")
    assert isinstance(result, Sentiment)
    assert module.output == result.model_dump()
    assert module.structure["output_schema"]["required"] == ["label", "reason"]
    assert [node.type for node in module.flow] == ["llm"]

    print(recorded.report())
    print("See: the output schema under Structure, and the one model call that it led to.")
