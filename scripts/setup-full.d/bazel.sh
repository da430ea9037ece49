#!/usr/bin/env bash
# Bazel 4.2, from Debian, for the tests that drive it.
set -euo pipefail

command -v bazel >/dev/null && exit 0
as_root() { if [ "$(id -u)" -eq 0 ]; then "$@"; else sudo "$@"; fi; }
as_root apt-get -o DPkg::Lock::Timeout=600 update -qq
as_root env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=600 install -y -qq \
  --no-install-recommends bazel-bootstrap
