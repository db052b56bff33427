# A robustness gate for your own model. Copy it to .github/workflows/, and see docs/reports.md.
name: Robustness

on: pull_request

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      # The runner has no GPU, and PyPI's build of torch brings gigabytes of CUDA libraries.
      - run: pip install torch --index-url https://download.pytorch.org/whl/cpu
      # It must name your model's packages, and bench by its git URL or its wheel.
      - run: pip install -r requirements.txt
      - run: >
          bench run --dataset reviews.csv --model py:my_model.py:pipeline --name production
          --attack auto --board results
      - run: >
          bench check --board results --baseline baseline
          --junit robustness.xml --markdown "$GITHUB_STEP_SUMMARY"
      - if: always()
        uses: actions/upload-artifact@v6
        with:
          name: robustness
          path: |
            results
            robustness.xml
