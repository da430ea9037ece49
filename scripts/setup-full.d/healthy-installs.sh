#!/usr/bin/env bash
# Real, healthy installs on which `imports` must raise no alarm.
set -eu
env=.tools/healthy
[ -f "$env/.done" ] && exit 0
python3 -m venv "$env"
"$env/bin/pip" install -q --no-compile --only-binary :all: numpy scipy pandas pillow lxml \
  cryptography pyarrow grpcio opencv-python-headless
touch "$env/.done"
