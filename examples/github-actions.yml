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
      # Status 1 means that the last release misses a limit, which should not stop its successor.
      - run: biasaudit run audits/release_gate.toml --model models/released --out before || test $? -eq 1
      - run: biasaudit run audits/release_gate.toml --model models/candidate --out after --junit limits.xml
      - if: ${{ !cancelled() }}
        run: biasaudit compare before after --out evidence --junit changes.xml
      - if: ${{ !cancelled() }}
        run: cat evidence/summary.md >> "$GITHUB_STEP_SUMMARY"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: bias-evidence
          path: |
            evidence
            *.xml
