"""A module called in a loop, and one that calls itself.

Every call is an instance of the same definition. A call that raises is marked, and its exception
reaches the caller unchanged.
"""

from obagent_otel import observe, testing


@observe.code
def parse(text: str) -> int:
    return int(text)


@observe.code
def factorial(n: int) -> int:
    return 1 if n <= 1 else n * factorial(n - 1)


def main():
    results = []
    with observe.run(agent="loop_and_recursion", project="examples", objective="Factorials"):
        for text in ("2", "three", "4"):
            try:
                results.append(factorial(parse(text)))
            except ValueError as error:
                results.append(error)
    return results


if __name__ == "__main__":
    with testing.capture(forward=True) as recorded:
        two, error, four = main()

    run = recorded.run
    assert (two, type(error), four) == (2, ValueError, 24)
    assert [module.status for module in run.modules("parse")] == ["success", "failed", "success"]
    assert [module.slots["n"] for module in run.modules("factorial")] == [2, 1, 4, 3, 2, 1]
    assert len({module.fingerprint for module in run.modules("factorial")}) == 1

    print(recorded.report())
    print("See: the second parse has failed, and factorial(4) opens four levels deep.")
