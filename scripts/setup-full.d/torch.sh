#!/usr/bin/env bash
# An environment with torch, for the tests that build and import real torch extensions.
set -eu
env=.tools/torch
[ -f "$env/.done" ] && exit 0
python3 -m venv "$env"
"$env/bin/pip" install -q torch==2.13.0 numpy ninja setuptools wheel
touch "$env/.done"
