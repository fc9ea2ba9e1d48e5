"""A pipeline with concurrency and lineage: split a report, summarise each part, then merge.

`out()` hands a value on together with where it came from, which the console draws as a link.
"""

from obagent_otel import observe, testing
from obagent_otel.observe import InputBlock, ViewField, ViewItems, ViewSpec

REPORT = """\
Revenue rose 12% in the quarter. Most of the rise came from renewals.

Costs were flat. Hosting fell while support grew.

华东地区的订单翻了一番。新仓库已经启用。"""


def first_sentence(messages):
    text = messages[-1].text.split("\n", 1)[1]
    return text.replace("。", ". ").split(". ")[0] + "."


def split(report):
    return report.split("\n\n")


def main():
    model = testing.ScriptedChatModel(first_sentence, delay_s=0.05)

    def summarise(branch, part):
        system = "Summarise the part in one sentence."
        prompt = branch.declare(
            system_prompt=system, model=model, blocks=[InputBlock("Part", value=part, key="part")]
        )
        branch.set_output(model.invoke([("system", system), ("user", prompt)]).text, ok=True)
        return branch.out()

    with observe.run(agent="pipeline", project="examples", objective="Summarise the report"):
        with observe.module("split", kind="code", title="Split") as splitter:
            splitter.declare(source_fn=split, blocks=[InputBlock("Report", REPORT, key="report")])
            splitter.set_output({"parts": split(REPORT)}, ok=True)

        with observe.module("summaries", kind="workflow", title="Summarise each part") as ctx:
            parts = [splitter.out(f"parts.{index}") for index in range(len(split(REPORT)))]
            summaries = ctx.map("summarise", summarise, parts, keys=["revenue", "costs", "region"])

        view = ViewSpec(fields=[ViewField("heading", "Heading")], items=ViewItems("lines"))
        with observe.module("merge", kind="code", title="Merge", view=view) as merger:
            merger.declare(blocks=[InputBlock("Summaries", value=summaries, key="summaries")])
            digest = {"heading": "The quarter", "lines": [summary.value for summary in summaries]}
            merger.set_output(digest, ok=True)
    return digest


if __name__ == "__main__":
    with testing.capture(forward=True) as recorded:
        digest = main()

    branches = recorded.run.module("summaries").flow
    assert [node.branch_key for node in branches] == ["revenue", "costs", "region"]
    assert len({(node.seq, node.fanout_group, node.callee.fingerprint) for node in branches}) == 1
    assert digest["lines"][1] == "Costs were flat."

    print(recorded.report())
    print("See: three summaries side by side, and links from Merge's input back to each of them.")
