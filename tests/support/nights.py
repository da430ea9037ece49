"""Runs of a nightly job, as logs and as reports."""

import random
import sqlite3
from contextlib import closing
from datetime import datetime, timedelta

from buildmedic import Evidence, Finding, Report, history_add, history_show
from buildmedic.model import TestResult

FIRST_NIGHT = datetime(2026, 3, 1, 2)
NO_HEADER = "src/a.c:1:10: fatal error: zlib.h: No such file or directory\ncompilation terminated.\nmake: *** [Makefile:2: a.o] Error 1\n"
NO_LIBRARY = "/usr/bin/ld: cannot find -lssl: No such file or directory\ncollect2: error: ld returned 1 exit status\nmake: *** [Makefile:4: a.so] Error 1\n"
INSTALLED = "Successfully built boxops\nSuccessfully installed boxops-0.3.0\n"

FLAKY, BROKEN = "tests/test_net.py::test_download", "tests/test_nms.py::test_overlap"
FLAKY_NIGHTS, BROKEN_FROM, SLOW_FROM = (4, 11, 12, 19, 27), 22, 16


def day(night):
    return f"{FIRST_NIGHT + timedelta(days=night - 1):%Y-%m-%d}"


def github_log(night, planted=True):
    """Every step is noisy, and one night has a cold cache."""
    rng, clock, lines = random.Random(night), FIRST_NIGHT + timedelta(days=night - 1), []

    def step(command, seconds, *output):
        nonlocal clock
        stamped = [f"##[group]Run {command}", command, "##[endgroup]"]
        lines.extend(f"{clock:%Y-%m-%dT%H:%M:%S.%f}0Z {line}" for line in stamped)
        clock += timedelta(seconds=seconds * rng.uniform(0.9, 1.1))
        lines.extend(f"{clock:%Y-%m-%dT%H:%M:%S.%f}0Z {line}" for line in output)

    failed = {}
    if planted and night in FLAKY_NIGHTS:
        failed[FLAKY] = f"TimeoutError: no answer on port {rng.randint(30000, 60000)}"
    if planted and night >= BROKEN_FROM:
        failed[BROKEN] = f"assert {rng.random():.3f} == 0.5"
    tests = [FLAKY, BROKEN, *(f"tests/test_ops.py::test_{n}" for n in range(20))]
    output = ["=== test session starts ==="]
    output += [f"{test} {'FAILED' if test in failed else 'PASSED'} [ 50%]" for test in tests]
    output += ["=== short test summary info ==="] * bool(failed)
    output += [f"FAILED {test} - {message}" for test, message in failed.items()]
    tally = f"{len(failed)} failed, " * bool(failed) + f"{len(tests) - len(failed)} passed"
    output += [f"=== {tally} in 61.20s ==="]
    output += ["##[error]Process completed with exit code 1."] * bool(failed)
    step(
        "pip install -r requirements.txt",
        200 if night == 9 else 40,
        "Successfully installed numpy-2.1.0",
    )
    step(
        "pip install -v .", 480 if planted and night >= SLOW_FROM else 300, *INSTALLED.splitlines()
    )
    step("pytest -v", 60, *output)
    return "\n".join(lines) + "\n"


def report(
    night, *, broke=(), failed=(), retried=(), passed=(), steps=None, message="ValueError: bad box"
):
    """`broke` are missing headers. `passed` are names, or names with their seconds."""
    findings = tuple(
        Finding(
            "header-missing", "error", "confirmed", f"{h} is missing", (Evidence(h, 1),), subject=h
        )
        for h in broke
    )
    tests = [TestResult(name, "failed", message=message) for name in failed]
    tests += [TestResult(name, "flaky") for name in retried]
    seconds = passed if isinstance(passed, dict) else dict.fromkeys(passed, 0.01)
    details = {
        "started": f"{day(night)}T02:00:00Z",
        "steps": [{"name": name, "seconds": s} for name, s in (steps or {}).items()],
        "passed_tests": [{"name": name, "seconds": s} for name, s in seconds.items()],
    }
    verdict = "failed" if broke or failed else "passed"
    return Report("explain", verdict, findings, tuple(tests), details=details)


def of_test(outcomes):
    """A night for each letter: the test passes, Fails, is Retried, is absent (-), or the Build breaks."""
    kinds = {
        ".": {"passed": ["t", "other"]},
        "F": {"failed": ["t"], "passed": ["other"]},
        "R": {"retried": ["t"], "passed": ["other"]},
        "-": {"passed": ["other"]},
        "B": {"broke": ["z.h"]},
    }
    return [report(night, **kinds[letter]) for night, letter in enumerate(outcomes, 1)]


def shown(db, reports, **options):
    history_add(*reports, db=db)
    return history_show(db=db, **options).details


def rows(db, query):
    with closing(sqlite3.connect(db)) as connection, connection:
        return connection.execute(query).fetchall()
