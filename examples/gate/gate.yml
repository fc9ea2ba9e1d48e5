# Save as .github/workflows/gate.yml. It needs no obagent server.
name: Regression gate

on: pull_request

permissions:
  contents: read
  pull-requests: write

jobs:
  trial:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      # It lists your program's packages, and obagent-otel with its `evals` extra.
      - run: pip install -r requirements.txt

      - name: Try the examples
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        run: >
          obagent trial --dataset tickets.csv --candidate app.py:route --offline --yes
          --max-regressions 0 --report report.md --junit junit.xml --spans spans.jsonl

      - name: Show the report
        if: ${{ !cancelled() && hashFiles('report.md') != '' }}
        run: cat report.md >> "$GITHUB_STEP_SUMMARY"

      # A fork's token may not comment.
      - name: Comment on the pull request
        if: ${{ !cancelled() && hashFiles('report.md') != '' && !github.event.pull_request.head.repo.fork }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: gh pr comment "$NUMBER" --body-file report.md --edit-last --create-if-none

      # `obagent import spans.jsonl` shows every call of the trial in your console.
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: trial
          path: |
            junit.xml
            spans.jsonl
