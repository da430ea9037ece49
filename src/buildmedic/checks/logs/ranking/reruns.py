"""The command that runs failed tests again, and no others."""

import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import replace

from buildmedic.model import Report, TestResult

_LONGEST = 900


def make_rerun_command(tests: Sequence[TestResult]) -> str:
    """Return the command for the first test's runner. Names that look like options are omitted."""
    runner = tests[0].runner if tests else ""
    names = list(dict.fromkeys(test.name for test in tests if test.runner == runner))
    names = [name for name in names if re.match(r"[\w./]|@*[\w.~+-]*//", name)]
    if runner == "ctest":
        return "ctest --rerun-failed --output-on-failure"
    if runner == "pytest":
        whole = names and all(re.search(r"\.\w+$", name.partition("::")[0]) for name in names)
        return _choose_short_command(["pytest"], [names] if whole else []) or "pytest --last-failed"
    if not names:
        return ""
    # Where the names are too many, use their package or suite. Bazel skips those that passed.
    owners = _deduplicate(name.rpartition(".")[0] or name for name in names)
    if runner == "bazel":
        packages = _deduplicate(f"{name.partition(':')[0]}:all" for name in names)
        return _choose_short_command(
            ["bazel", "test", "--test_output=errors"], [names, packages, ["//..."]]
        )
    if runner == "gtest":
        filters = (":".join(names), ":".join(f"{suite}.*" for suite in owners))
        return _choose_short_command(
            ["TEST_PROGRAM"], [[f"--gtest_filter={text}"] for text in filters]
        )
    # unittest imports what it is given, and __main__ names no file.
    if runner == "unittest" and not any(name.startswith("__main__.") for name in names):
        return _choose_short_command(["python", "-m", "unittest"], [names, owners])
    return ""


def _deduplicate(words: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(words))


def _choose_short_command(program: list[str], choices: list[list[str]]) -> str:
    commands = (shlex.join([*program, *arguments]) for arguments in choices)
    return next((command for command in commands if len(command) <= _LONGEST), "")


def _split_words(command: str) -> frozenset[str]:
    return frozenset(command.split())


def add_rerun_commands(report: Report) -> Report:
    """Say how to rerun all that failed, unless the findings' own fixes already do."""
    tests = report.tests
    failed = [test for test in tests if test.status != "flaky"]
    runners = _deduplicate(test.runner for test in failed)
    commands = [make_rerun_command([t for t in failed if t.runner == runner]) for runner in runners]
    commands = [command for command in commands if command]
    shown = {
        _split_words(fix.command or "") for finding in report.findings for fix in finding.fixes
    }
    headline = report.headline
    if report.has_separate_builds:
        pass
    elif report.verdict == "passed" and not failed:
        count = "1 test" if len(tests) == 1 else f"{len(tests):,} tests"
        headline = f"The run passed, but {count} passed only on a retry."
    elif report.verdict == "failed" and not shown.issuperset(map(_split_words, commands)):
        headline = "\n".join(["To rerun all that failed:", *(f"  {line}" for line in commands)])
    details = {**report.details, "rerun": commands}
    return replace(report, headline=headline, details=details)
