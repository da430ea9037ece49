#!/usr/bin/env bash
# The action's second step: read the logs once, and write the report in each format.
set -euo pipefail
bin=$RUNNER_TEMP/buildmedic-venv/bin

refuse() {
  echo "::error title=buildmedic::$1"
  exit 2
}

# Status 1 is a problem found, which is what this step is for.
buildmedic() {
  local status=0
  "$bin/buildmedic" "$@" </dev/null || status=$?
  [ "$status" -le 1 ] || exit "$status"
}

for switch in "$INPUT_TIMING" "$INPUT_FAIL"; do
  [[ $switch == true || $switch == false ]] || refuse "timing and fail must be true or false"
done

shopt -s globstar 2>/dev/null || true # the bash of macOS has no **
logs=()
while read -r pattern; do
  pattern=${pattern%$'\r'}
  if [ -e "$pattern" ]; then
    logs+=("$pattern")
  elif [ -n "$pattern" ]; then
    # With no IFS a glob expands and spaces do not split. One that matches nothing stays as it is,
    # and buildmedic says that there is no such file.
    IFS=
    # shellcheck disable=SC2206
    logs+=($pattern)
    unset IFS
  fi
done <<<"$INPUT_LOG"
[ "${#logs[@]}" -gt 0 ] || refuse "The log input names no file"

reports=$(mktemp -d "$RUNNER_TEMP/buildmedic-reports.XXXXXX")
saved=$reports/report.json
options=(--json --output "$saved")
[ -z "$INPUT_BASELINE" ] || options+=("--baseline=$INPUT_BASELINE")
[ "$INPUT_TIMING" = false ] || options+=(--timing)

buildmedic explain "${options[@]}" -- "${logs[@]}"
for format in markdown:md html:html sarif:sarif junit:xml; do
  buildmedic report "$saved" --format "${format%:*}" --output "$reports/report.${format#*:}"
done
buildmedic report "$saved" --format github
cat "$reports/report.md" >>"$GITHUB_STEP_SUMMARY"

echo "reports=$reports" >>"$GITHUB_OUTPUT"
"$bin/python" -I - "$saved" >>"$GITHUB_OUTPUT" <<'PYTHON'
import os, re, sys
from buildmedic import load_report

report = load_report(sys.argv[1])
problem = report.findings[0].problem if report.exit_status and report.findings else ""
print("verdict=" + report.verdict)
print("problem=" + re.sub(r"[^\w.-]", "", problem))
sys.exit(report.exit_status if os.environ["INPUT_FAIL"] == "true" else 0)
PYTHON
