"""Test results, read from what pytest, unittest, gtest, ctest and Bazel print."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from buildmedic.logs.lines import Lines
from buildmedic.model import TestResult, TestStatus

_LONGEST_SECTION = 3000


class TestEntry(NamedTuple):
    result: TestResult
    line: int
    """The line that gives its status."""
    sections: tuple[range, ...] = ()
    """Its own output."""
    signal: str = ""


class TestOutput(NamedTuple):
    entries: list[TestEntry]
    runs: list[range]
    """Where a test runner had the floor: an error there belongs to some test."""
    failed_in_all: int
    total: int
    """Both as the runner counted them, or 0 if it did not."""


def read_tests(lines: Lines) -> TestOutput:
    """A runner inside another, such as gtest under Bazel, counts only as that test's output."""
    outer = [*_bazel(lines), *_ctest(lines)]
    covered = [section for entry in outer for section in entry.sections]
    inner = [*_pytest(lines), *_unittest(lines), *_gtest(lines)]
    inner = [entry for entry in inner if not any(entry.line in section for section in covered)]
    return TestOutput([*outer, *inner], list(_runs(lines)), *_totals(lines))


def _until(lines: Lines, start: int, pattern: str) -> range:
    limit = min(len(lines), start + _LONGEST_SECTION)
    ends = (at for at in range(start + 1, limit) if re.match(pattern, lines.plain[at]))
    return range(start, next(ends, limit))


def _status(outcomes: Sequence[TestStatus]) -> TestStatus:
    """Of a test that ran several times, the last run counts."""
    return "flaky" if outcomes[-1] == "passed" and set(outcomes) != {"passed"} else outcomes[-1]


def _runs(lines: Lines) -> Iterator[range]:
    pairs = (
        (
            "test session starts",
            r"^(?:=+ )?(?:\d+ \w+,? )+.*in [\d.]+ ?s",
            ("passed", "failed", "error"),
        ),
        ("Test project ", r"^\d+% tests passed", ("% tests passed",)),
        ("Global test environment set-up", r"tests? from \d+ test .* ran\.", (" ran. ",)),
    )
    for opening, closing, literals in pairs:
        if starts := lines.find(opening):
            ends = [index for index, _ in lines.search(closing, *literals)]
            for start, limit in zip(starts, [*starts[1:], len(lines)], strict=True):
                if closed := [end for end in ends if start < end < limit]:
                    yield range(start, closed[-1] + 1)


def _totals(lines: Lines) -> tuple[int, int]:
    bazel = r"^Executed \d+ out of (\d+) tests?: (.*)"
    for _, found in reversed(list(lines.search(bazel, "Executed "))):
        return sum(map(int, re.findall(r"(\d+) fails? (?:locally|remotely)", found[2]))), int(
            found[1]
        )
    for _, found in lines.search(r"^\d+% tests passed, (\d+) tests failed out of (\d+)", "% tests"):
        return int(found[1]), int(found[2])
    return 0, 0


def _bazel(lines: Lines) -> Iterator[TestEntry]:
    summary = (
        r"^(?P<name>@*[\w.~+-]*//\S+) (?:\(.*cached\) )?(?P<status>PASSED|FAILED|FLAKY|TIMEOUT)"
        r"(?! TO BUILD)(?:.{0,60}? in (?P<seconds>\d+\.\d+)s)?"
    )
    outputs = defaultdict(list)
    for index, found in lines.search(r"^=+ Test output for (\S+?):?(?: \(|$)", "Test output for "):
        outputs[found[1]].append(_until(lines, index, r"={80}$|=+ Test output for "))
    statuses: dict[str, TestStatus] = {"PASSED": "passed", "FLAKY": "flaky", "TIMEOUT": "timeout"}
    rows = lines.search(summary, " PASSED", " FAILED", " FLAKY", " TIMEOUT")
    for index, found in {found["name"]: (index, found) for index, found in rows}.values():
        listing = _until(lines, index, r"@*[\w.~+-]*//\S+ |Executed \d|$")
        text = " ".join(lines.plain[listing.start : listing.stop])
        # Bazel lists test.log only for a shard whose last attempt failed.
        logs = re.findall(
            r"shard_(\d+)_of_(\d+)(?:_run_\d+_of_\d+)?/(test\.log|test_attempts)", text
        )
        failed = {int(shard) for shard, _, file in logs if file == "test.log"}
        result = TestResult(
            found["name"],
            statuses.get(found["status"], "failed"),
            tuple(sorted(failed)),
            tuple(sorted({int(shard) for shard, _, _ in logs} - failed)),
            int(logs[0][1]) if logs else None,
            "bazel",
            float(found["seconds"]) if found["seconds"] else None,
        )
        yield TestEntry(result, index, tuple(outputs[found["name"]]))


def _ctest(lines: Lines) -> Iterator[TestEntry]:
    row = (
        r"^(?:\d+/\d+ )?Test #\d+: (?P<name>.+?) ?\.{3,} ?(?:\*\*\*)?(?P<status>Passed|Failed|Timeout"
        r"|Not Run(?! \(Disabled)|Exception|(?:Subprocess|Child) \w+)(?::? (?P<signal>[A-Za-z][A-Za-z ]*))?"
        r"(?:.*?(?P<seconds>\d+\.\d+) sec)?"
    )
    runs = defaultdict(list)
    for index, found in lines.search(row, "Test #"):
        runs[found["name"]].append((index, found))
    statuses: dict[str, TestStatus] = {"Passed": "passed", "Timeout": "timeout"}
    next_row = r"Start \d+: |(?:\d+/\d+ )?Test #\d+: |\d+% tests passed"
    for name, rows in runs.items():
        index, found = rows[-1]
        status = _status([statuses.get(row["status"], "failed") for _, row in rows])
        seconds = float(found["seconds"]) if found["seconds"] else None
        signal = (found["signal"] or "").strip() if found["status"] == "Exception" else ""
        signal = found["status"] if found["status"].startswith(("Subprocess", "Child")) else signal
        sections = tuple(_until(lines, at, next_row) for at, _ in rows if status != "passed")
        yield TestEntry(
            TestResult(name, status, runner="ctest", seconds=seconds), index, sections, signal
        )
    recap = r"^\d+ - (.+) \((Failed|Timeout|SEGFAULT|ILLEGAL|Not Run|Subprocess \w+)\)"
    for index, found in lines.search(recap, " - ") if lines.find("following tests FAILED") else ():
        if found[1] not in runs:
            result = TestResult(found[1], statuses.get(found[2], "failed"), runner="ctest")
            yield TestEntry(result, index, signal=found[2] if found[2].isupper() else "")


def _gtest(lines: Lines) -> Iterator[TestEntry]:
    started = {found[1]: index for index, found in lines.search(r"^\[ RUN \] (\S+)", "[ RUN ]")}
    rows = lines.search(
        r"^\[ (OK|FAILED) \] ([\w/]+\.[\w/]+)(?:.*\((\d+) ms\))?", "[ OK ]", "[ FAILED ]"
    )
    seen = set()
    for index, found in rows:
        if found[2] not in seen:
            seen.add(found[2])
            status: TestStatus = "passed" if found[1] == "OK" else "failed"
            seconds = int(found[3]) / 1000 if found[3] else None
            section = range(min(index, started.get(found[2], index)), index + 1)
            yield TestEntry(
                TestResult(found[2], status, runner="gtest", seconds=seconds), index, (section,)
            )


def _unittest(lines: Lines) -> Iterator[TestEntry]:
    for index, found in lines.search(
        r"^(?:FAIL|ERROR)(?: \[[\d.]+s\])?: (\S+) \(([\w.<>]+)\)", "FAIL", "ERROR"
    ):
        method, owner = found[1], found[2]
        name = owner if owner.endswith(f".{method}") else f"{owner}.{method}"
        section = _until(lines, index, r"={40,}$|Ran \d+ tests? in")
        yield TestEntry(TestResult(name, "failed", runner="unittest"), index, (section,))


def _pytest(lines: Lines) -> Iterator[TestEntry]:
    word = r"(?P<status>PASSED|FAILED|ERROR|RERUN)"
    node = (
        r"(?P<name>[\w./\\][\w./\\-]*\.(?:py|rst|txt|ipynb|md)(?:::[^\s\[]+(?:\[.*?\](?= |$))?)?)"
    )
    forms = (
        rf"^(?:\[gw\d+\] (?:\[ ?\d+%\] )?)?{word} (?:\[[\d.]+s\] )?{node}(?: - (?P<message>.*))?$",
        rf"^{node} (?:<- \S+ )?{word}\b",
    )
    rows = sorted(
        (
            row
            for form in forms
            for row in lines.search(form, "PASSED", "FAILED", "ERROR ", " ERROR", "RERUN")
        ),
        key=lambda row: row[0],
    )
    runs = defaultdict(list)
    for index, found in rows:
        runs[found["name"]].append((index, found))
    sections = _pytest_sections(lines)
    for name, reports in runs.items():
        # The closing summary repeats RERUN for a test that then passed, and FAILED if it did not.
        words = [found["status"] for _, found in reports]
        outcomes: list[TestStatus] = ["passed" if w == "PASSED" else "failed" for w in words]
        if not {"FAILED", "ERROR"} & set(words):
            outcomes.append("passed")
        index, found = reports[-1]
        result = TestResult(name, _status(outcomes), runner="pytest")
        if result.status == "passed":
            yield TestEntry(result, index)
            continue
        message = found.groupdict().get("message") or ""
        if re.match(r"Failed: Timeout\b", message):
            result = replace(result, status="timeout")
        title = name.partition("::")[2].replace("::", ".") or name
        yield TestEntry(replace(result, message=message), index, tuple(sections.pop(title, ())))
    if not any(found.groupdict().get("message") for _, found in rows):
        for title, ranges in sections.items():
            yield TestEntry(
                TestResult(title, "failed", runner="pytest"), ranges[0].start, tuple(ranges)
            )


def _pytest_sections(lines: Lines) -> dict[str, list[range]]:
    head = r"^_+ (?:ERROR (?:at \w+ of|collecting) |\[doctest\] )?([\w./\\].*?) _+$"
    sections: dict[str, list[range]] = defaultdict(list)
    banners = [
        index for index, _ in lines.search(r"^=+ (?:FAILURES|ERRORS) =+$", "FAILURES =", "ERRORS =")
    ]
    for index, found in lines.search(head, " _") if banners else ():
        if index > banners[0] and found[1].strip("_ "):
            sections[found[1]].append(_until(lines, index, r"_+ [^_ ].* _+$|={3,} .* ={3,}$"))
    return sections
