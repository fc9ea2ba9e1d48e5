"""One plain function as a module. No LangChain is involved.

The function's parameters are its input, its source is its structure, and its result is its output.
"""

from obagent_otel import observe, testing


@observe.code(title="Count words")
def count_words(text: str, ignore: tuple[str, ...] = ()) -> dict[str, int]:
    words = [word for word in text.lower().split() if word not in ignore]
    observe.current().record_note(f"Kept {len(words)} words.")
    return {word: words.count(word) for word in sorted(set(words))}


def main():
    with observe.run(agent="plain_function", project="examples", objective="Count the words"):
        return count_words("the cat saw the other cat", ignore=("the",))


if __name__ == "__main__":
    with testing.capture(forward=True) as recorded:
        result = main()

    module = recorded.run.module("count_words")
    assert module.slots["text"] == "the cat saw the other cat"
    assert "def count_words" in module.structure["source"]
    assert [node.type for node in module.flow] == ["note"]
    assert module.output == result == {"cat": 2, "other": 1, "saw": 1}

    print(recorded.report())
    print("See: one card, with two slots, the function's source, a note and the counts.")
