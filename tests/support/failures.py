"""Make a failure with real tools, and explain it."""

import os
import subprocess

import buildmedic
from support.tools import need


def explained(text, **facts):
    """The root cause of a failed build's output."""
    return buildmedic.explain(text=text, facts=facts or None, exit_status=1).findings[0]


def fail(folder, script, files, *, needs=()):
    """Write the files, run the script with its commands shown as Make would, and explain it."""
    for program in needs:
        need(program)
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text + "\n")
    log, status = "", 0
    for command in script.split("; "):
        done = subprocess.run(
            ["sh", "-c", command],
            cwd=folder,
            env={**os.environ, "LC_ALL": "C.UTF-8"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=120,
        )
        log, status = f"{log}{command}\n{done.stdout}", done.returncode
        if status:
            break
    assert status, f"nothing failed:\n{log}"
    print(log)
    return explained(log)


def advice(finding):
    """The fixes that a reader sees first, with their commands."""
    return "\n".join(f"{fix.summary} {fix.command or ''}" for fix in finding.fixes[:2])
