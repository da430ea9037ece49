name: buildmedic
description: Name the root cause in a build log, as annotations and a job summary
branding:
  icon: activity
  color: red

inputs:
  log:
    description: The logs or test results to explain, one path or glob a line
    required: true
  baseline:
    description: The log of a run that passed, to show what changed since
    default: ""
  timing:
    description: Whether to show where the time went, "true" or "false"
    default: "false"
  fail:
    description: Whether this step fails when it finds a problem, "true" or "false"
    default: "false"
  python:
    description: The interpreter, 3.10 or later, that runs buildmedic
    default: python3

outputs:
  verdict:
    description: failed, suspect, passed or unknown
    value: ${{ steps.explain.outputs.verdict }}
  problem:
    description: The id of the root cause, or nothing
    value: ${{ steps.explain.outputs.problem }}
  reports:
    description: A folder with report.json, report.md, report.html, report.sarif and report.xml
    value: ${{ steps.explain.outputs.reports }}

runs:
  using: composite
  steps:
    # Inputs reach the scripts as variables. Pasted into a script, they would be code.
    - name: Install buildmedic
      shell: bash
      env:
        INPUT_PYTHON: ${{ inputs.python }}
      run: bash "$GITHUB_ACTION_PATH/scripts/action/install.sh"

    - name: Explain the log
      id: explain
      shell: bash
      env:
        INPUT_LOG: ${{ inputs.log }}
        INPUT_BASELINE: ${{ inputs.baseline }}
        INPUT_TIMING: ${{ inputs.timing }}
        INPUT_FAIL: ${{ inputs.fail }}
      run: bash "$GITHUB_ACTION_PATH/scripts/action/explain.sh"
