#!/usr/bin/env bash
# A CMake that refuses old projects, for tests of its policy floor: .tools/cmake4/bin/cmake.
set -euo pipefail
prefix=$(cd "$(dirname "$0")/../.." && pwd)/.tools/cmake4

[ -x "$prefix/bin/cmake" ] && exit 0
python3 -m venv "$prefix"
"$prefix/bin/python" -m pip install --quiet 'cmake>=4,<5'
"$prefix/bin/cmake" --version
