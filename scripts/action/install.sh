#!/usr/bin/env bash
# The action's first step: install this copy of buildmedic, leaving the job's own Python as it is.
set -euo pipefail
venv=$RUNNER_TEMP/buildmedic-venv

if [ -x "$venv/bin/buildmedic" ]; then
  exit 0
fi
if ! "$INPUT_PYTHON" -I -c 'import sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null; then
  echo "::error title=buildmedic::The python input must name Python 3.10 or later"
  exit 2
fi
# -I keeps a venv.py or pip.py in the checkout from being run.
"$INPUT_PYTHON" -I -m venv "$venv"
"$venv/bin/python" -I -m pip install --quiet --disable-pip-version-check "$GITHUB_ACTION_PATH"
