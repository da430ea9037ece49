#!/usr/bin/env bash
# The SARIF 2.1.0 schema, from the SARIF SDK's own package: .tools/sarif/sarif-2.1.0.schema.json.
set -euo pipefail
prefix=$(cd "$(dirname "$0")/../.." && pwd)/.tools/sarif

[ -s "$prefix/sarif-2.1.0.schema.json" ] && exit 0
command -v npm >/dev/null || { echo "sarif-schema.sh needs npm on PATH" >&2; exit 1; }
mkdir -p "$prefix"
cd "$prefix"
archive=$(npm pack --silent @microsoft/sarif-multitool-ts@5.7.0)
tar -xzf "$archive" --strip-components=2 package/assets/sarif-2.1.0.schema.json
rm "$archive"
