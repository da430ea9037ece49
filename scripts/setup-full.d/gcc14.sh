#!/usr/bin/env bash
# A compiler newer than CUDA 12.1 accepts, for tests of nvcc's host compiler: .tools/gcc14/bin/gcc.
set -euo pipefail
prefix=$(cd "$(dirname "$0")/../.." && pwd)/.tools/gcc14

[ -x "$prefix/bin/g++" ] && exit 0
command -v micromamba >/dev/null || { echo "gcc14.sh needs micromamba on PATH" >&2; exit 1; }
micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
  gcc=14 gxx=14
"$prefix/bin/g++" --version
