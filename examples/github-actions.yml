# Save as .github/workflows/bias.yml. requirements.txt must name the biasaudit that you use.
name: bias
on: pull_request
permissions:
  contents: read
jobs:
  bias:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install -r requirements.txt
      # Status 1 is allowed here: a last release that misses a limit should not stop its successor.
      - run: biasaudit run audits/release_gate.toml --model models/released --out before || test $? -eq 1
      # If a run did not finish, the summary says so.
      - if: ${{ !cancelled() }}
        run: biasaudit run audits/release_gate.toml --model models/candidate --against before --out evidence --junit bias.xml --format markdown >> "$GITHUB_STEP_SUMMARY"
      # Only these files are fit to share. The others hold paths, and the text of your own data.
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: bias-evidence
          path: |
            evidence/report.html
            evidence/summary.md
            bias.xml
