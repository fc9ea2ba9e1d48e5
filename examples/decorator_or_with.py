"""The same module, declared with a decorator and with a `with` block.

Both give the same rows, and so the same version. Choose whichever reads better.
"""

from typing import Annotated

from obagent_otel import observe, testing
from obagent_otel.observe import InputBlock, Slot

SYSTEM = "Translate the text into the given language."
model = testing.ScriptedChatModel(["早上好"], cycle=True)


@observe.llm(key="translate", title="Translate", system_prompt=SYSTEM, model=model)
def with_a_decorator(
    text: Annotated[str, Slot("Text", required=True)],
    language: Annotated[str, Slot("Language", required=True)],
) -> str:
    return model.invoke([("system", SYSTEM), ("user", observe.rendered())]).text


def with_a_block(text: str, language: str) -> str:
    with observe.module("translate", kind="llm", title="Translate") as ctx:
        prompt = ctx.declare(
            system_prompt=SYSTEM,
            model=model,
            blocks=[
                InputBlock("Text", text, key="text", optional=False),
                InputBlock("Language", language, key="language", optional=False),
            ],
        )
        answer = model.invoke([("system", SYSTEM), ("user", prompt)]).text
        ctx.set_output(answer, ok=True)
    return answer


def main():
    with observe.run(agent="decorator_or_with", project="examples", objective="Translate twice"):
        return with_a_decorator("Good morning", "Chinese"), with_a_block("Good morning", "Chinese")


if __name__ == "__main__":
    with testing.capture(forward=True) as recorded:
        main()

    decorated, block = recorded.run.modules("translate")
    assert decorated.fingerprint == block.fingerprint
    assert (decorated.slots, decorated.output, decorated.ok) == (
        block.slots,
        block.output,
        block.ok,
    )
    assert decorated.flow[0].input == block.flow[0].input

    print(recorded.report())
    print("See: two cards that are alike in all four sections, with one version between them.")
