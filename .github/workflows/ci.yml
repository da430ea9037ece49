name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          # The tests build against several interpreters. The last one runs them.
          python-version: |
            3.8
            3.10
            3.12
            3.13
            3.11
      - run: bash .ci/run
