"""The command, as a shell and a terminal see it."""

import json
import os
import pty
import signal
import subprocess
import sys
import time

import pytest

from support.cases import CASES
from support.tools import ROOT, buildmedic

FAILING = ROOT / "examples/logs/torch-extension.log"
COMMAND = [sys.executable, "-m", "buildmedic", "explain"]


def on_a_terminal(log, **environment):
    env = {k: v for k, v in os.environ.items() if k != "NO_COLOR"} | {
        "TERM": "xterm",
        **environment,
    }
    ours, theirs = pty.openpty()
    subprocess.run([*COMMAND, log], stdout=theirs, env=env)
    os.close(theirs)
    with os.fdopen(ours, "rb") as screen:
        return screen.read1(1 << 16)


def test_json_keeps_the_contract():
    done = buildmedic("explain", "--json", input=FAILING.read_text())
    report = json.loads(done.stdout)
    assert (done.returncode, done.stderr, report["schema"], report["verdict"]) == (
        1,
        "",
        1,
        "failed",
    )
    assert {"findings", "tests", "gaps"} <= report.keys()
    finding = report["findings"][0]
    assert {"problem", "severity", "confidence", "summary"} <= finding.keys()
    assert (
        finding["evidence"][0]["text"]
        == FAILING.read_text().split("\n")[finding["evidence"][0]["line"] - 1].strip()
    )
    assert {"summary", "command"} <= finding["fixes"][0].keys()


def test_a_passing_log_exits_with_0():
    done = buildmedic("explain", input="Collecting x\nSuccessfully installed x-1.0\n")
    assert (done.returncode, done.stdout) == (0, "Nothing wrong found: the log ends in success.\n")


@pytest.mark.parametrize(
    "arguments", [["nowhere.log"], [sys.executable], ["--ignore", "hedaer-missing", FAILING], []]
)
def test_bad_input_gets_one_line_and_exit_2(arguments):
    done = buildmedic("explain", *arguments, input="")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)


def test_colour_is_for_terminals_that_want_it():
    assert b"\x1b[" in on_a_terminal(FAILING)
    assert b"\x1b" not in on_a_terminal(FAILING, NO_COLOR="1")
    assert "\x1b" not in buildmedic("explain", FAILING).stdout


@pytest.mark.parametrize("options", [["--all", "--why"], ["--json"]])
def test_escapes_and_secrets_from_a_log_reach_no_output(options):
    secrets = ["hunter2pass", "ghp_" + "a1B2" * 9, "s3cr3tvalue"]
    noise = f"\x1b]0;title\x07\x1b[2J\x9b\u202e https://me:{secrets[0]}@git.example/x {secrets[1]} API_TOKEN={secrets[2]}"
    log = f"cc -c a.c -DURL='{noise}'\na.c:1:1: error: bad {noise}\nb.c:1:1: error: {'x ' * 230}{noise}\n"
    output = buildmedic("explain", *options, input=log).stdout
    assert "git.example" in output
    assert not [
        bad
        for bad in [*secrets, "a1B2a1", "\x1b", "\\u001b", "\x9b", "\\u009b", "\u202e"]
        if bad in output
    ]


def test_all_and_why_show_what_was_left_out():
    plain, full = (
        buildmedic("explain", FAILING, *options).stdout for options in ([], ["--all", "--why"])
    )
    assert "ninja: build stopped" not in plain
    assert "ninja: build stopped" in full
    assert "is the earliest error" in full


def test_every_report_fits_a_screen():
    from buildmedic.render import render
    from support.cases import explain_bytes

    giant = b"a.c:1:1: error: " + b"x" * 50_000
    many = b"".join(b"FAILED: %d.o\n%d.c:1:1: error: fault %d\n" % (n, n, n) for n in range(300))
    for data in [giant, many, *(case.data for case in CASES)]:
        lines = render(explain_bytes(data)).splitlines()
        assert len(lines) <= 50
        assert max(map(len, lines)) <= 500


def test_ctrl_c_reports_on_what_was_read():
    child = subprocess.Popen(
        [*COMMAND, "--json"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    # More than a pipe holds, so the write returns only once the child is reading.
    child.stdin.write(b"a.c:1:1: error: odd\n" + b"compiling\n" * 30_000)
    child.stdin.flush()
    time.sleep(0.2)
    child.send_signal(signal.SIGINT)
    report = json.loads(child.stdout.read())
    assert (child.wait(), child.stderr.read()) == (1, b"")
    assert report["findings"][0]["evidence"][0]["line"] == 1
    assert "interrupted" in report["gaps"][-1]
    child.stdin.close()


def test_a_closed_pipe_and_a_full_disk_give_no_traceback():
    reader, writer = os.pipe()
    os.close(reader)
    closed = subprocess.run([*COMMAND, FAILING], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert closed.stderr == b""
    with open("/dev/full", "wb") as disk:
        full = subprocess.run([*COMMAND, FAILING], stdout=disk, stderr=subprocess.PIPE, text=True)
    assert (full.returncode, full.stderr) == (
        2,
        "buildmedic: cannot write the report: No space left on device\n",
    )


def test_an_ascii_locale_still_gets_the_report():
    env = {**os.environ, "PYTHONIOENCODING": "ascii"}
    done = buildmedic("explain", input="a.c:1:1: error: ‘x’ is odd\n".encode(), text=False, env=env)
    assert (done.returncode, b"is odd" in done.stdout) == (1, True)
