#!/usr/bin/env bash
# A second CUDA toolkit, for tests of what differs between releases: .tools/cuda12/bin/nvcc.
set -euo pipefail
prefix=$(cd "$(dirname "$0")/../.." && pwd)/.tools/cuda12

[ -x "$prefix/bin/nvcc" ] && exit 0
command -v micromamba >/dev/null || { echo "cuda12.sh needs micromamba on PATH" >&2; exit 1; }
micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
  cuda-version=12.1 cuda-nvcc-tools cuda-nvcc-impl cuda-cudart-dev cuda-cccl
"$prefix/bin/nvcc" --version
