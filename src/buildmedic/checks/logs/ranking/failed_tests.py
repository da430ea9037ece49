"""Make hits of failed tests, one for all that share a cause."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import replace
from itertools import takewhile

from buildmedic.checks.logs.ranking.harmless_reasons import Harmless, Reason
from buildmedic.checks.logs.ranking.hits import Build, Hit
from buildmedic.logs.results import TestEntry
from buildmedic.model.findings import EVIDENCE_CHARS, normalise_subject
from buildmedic.model.scrubbing import scrub_slice

_GTEST_FAILURE = r"\S+[:(]\d+\)?: (?:Failure|error: )|unknown file: (?:Failure|error)"
_PYTEST_PLACE = r"\S+:\d+: \w+(?:Error|Failure|Exception)$"
_GTEST_LINES = 6
# A test that prints so little before it fails is saying why.
_FEW_LINES = 2
_KEY_CHARS, _TELLING_START = 120, 10


def add_test_hits(build: Build) -> None:
    """Assign the errors in a test's output to that test, or mark them harmless if it passed."""
    hits, lines = build.hits, [hit.line for hit in build.hits]

    def within(sections: Iterable[range]) -> list[Hit]:
        spans = ((bisect_left(lines, s.start), bisect_left(lines, s.stop)) for s in sections)
        return [hit for start, stop in spans for hit in hits[start:stop]]

    claimed: set[Hit] = set()
    failures = []
    for at, entry in enumerate(build.tests.entries):
        name, own = entry.result.name, within(entry.sections)
        for hit in within(entry.passed_shards):
            hit.harmless = Harmless(Reason.SHARD_PASSED, name=name)
        if entry.result.status in ("passed", "flaky"):
            for hit in own:
                hit.harmless = Harmless(Reason.TEST_PASSED, name=name)
            continue
        own += within([range(entry.line, entry.line + 1)])
        claimed.update(own)
        new_lines = [hit for hit in own if hit.line not in build.discounted]
        hit, cause = _make_hit(build, entry, new_lines or own)
        if name in build.failed_before:
            hit.harmless = Harmless(Reason.TEST_FAILED_IN_BASELINE)
        result = replace(entry.result, message=scrub_slice(cause, 0, EVIDENCE_CHARS))
        build.tests.entries[at] = entry = entry._replace(result=result)
        failures.append((hit, entry))
    if not failures and not build.tests.failed_in_all:
        # A test may pass because the build that it starts fails.
        passed = [run for run in build.tests.runs if any(s.line in run for s in build.successes)]
        build.relays = [r for r in build.relays if not any(r.line in run for run in passed)]
    for hit in hits:
        if (
            hit not in claimed
            and hit.kind != "crash"
            and any(hit.line in r for r in build.tests.runs)
        ):
            hit.harmless = hit.harmless or Harmless(Reason.OTHER_TEST_OUTPUT)
    build.hits = sorted(
        [*(h for h in hits if h not in claimed), *_group_failures(failures)], key=lambda h: h.line
    )


def _group_failures(failures: list[tuple[Hit, TestEntry]]) -> list[Hit]:
    """Group failures whose messages differ only in numbers, and those with no message."""
    groups: dict[tuple[Harmless | None, str, str], Hit] = {}
    by_message: dict[tuple[Harmless | None, str], Hit] = {}
    # A rule is tried on only so many lines, and pytest cuts a message to the terminal's width.
    # Such a failure joins those that are known better, so they go first.
    failures.sort(key=lambda f: (not f[0].rule, f[1].result.message.endswith("..."), f[0].line))
    for hit, entry in failures:
        message = re.sub(r"\d[\d.e+-]*", "0", normalise_subject(entry.result.message))[:_KEY_CHARS]
        message = "" if hit.problem.id == "test-timeout" else message
        group = None if hit.rule else by_message.get((hit.harmless, message))
        start = message.removesuffix("...").rstrip()
        if not (group or hit.rule) and start != message and len(start) >= _TELLING_START:
            longer = (
                g for (h, m), g in by_message.items() if h == hit.harmless and m.startswith(start)
            )
            group = next(longer, None)
        key = hit.identity if hit.rule else (hit.problem.id, message)
        group = group or groups.setdefault((hit.harmless, *key), hit)
        group.tests.append(entry)
        if message:
            by_message.setdefault((hit.harmless, message), group)
    for hit in groups.values():
        if (count := len({entry.result.name for entry in hit.tests})) > 1:
            hit.values["tests"] = f"{count:,}"
    return list(groups.values())


def _make_hit(build: Build, entry: TestEntry, own: list[Hit]) -> tuple[Hit, str]:
    """Return a failed test's hit and its error message."""
    result, catalog = entry.result, build.catalog
    line, cause = _find_message(build, entry, own)
    # What a test printed on the way may be an error that it expected; its last error is not.
    for hit in own:
        informative = hit.kind in ("exception", "build", "crash", "compile", "link")
        informative = informative or (hit.kind in ("output", "loose") and not cause)
        raised = build.lines.plain[hit.line].startswith(("E ", "FAILED ", "ERROR "))
        if hit.rule and hit.is_error and (informative or raised):
            values = dict(hit.values)
            known = Hit(
                hit.line, hit.start, hit.end, "test", hit.problem, values, hit.rule, result.runner
            )
            return known, cause or build.lines.plain[hit.line]
    if result.runner == "ctest" and not (cause or entry.signal):
        reported = [
            at for section in entry.sections[-1:] for at in section[1:] if build.lines.plain[at]
        ]
        if 0 < len(reported) <= _FEW_LINES:
            line, cause = reported[-1], build.lines.plain[reported[-1]]
    values, problem = {"test": result.name}, "test-failed"
    if result.status == "timeout":
        problem, line = "test-timeout", entry.line
    elif entry.signal and not cause:
        problem, line, values = "test-crashed", entry.line, {**values, "signal": entry.signal}
    elif cause:
        values["cause"] = cause
    place = next((hit.location for hit in own if hit.line == line), None)
    return Hit(
        line, line, line, "test", catalog[problem], values, None, result.runner, place
    ), cause


def _find_message(build: Build, entry: TestEntry, own: list[Hit]) -> tuple[int, str]:
    plain = build.lines.plain
    for section in entry.sections:
        raised = [at for at in section if plain[at].startswith("E ")]
        named = [at for at in raised if re.match(r"E [\w.]+(?::|$)", plain[at])]
        if raised:
            first = named[0] if named and named[0] - raised[0] < 6 else raised[0]
            first = raised[0] if plain[raised[0]].startswith("E assert") else first
            return first, plain[first][2:]
        for at in section:
            if re.match(_GTEST_FAILURE, plain[at]):
                # "Expected equality of these values:" says nothing without the lines after it.
                rest = plain[at + 1 : min(at + _GTEST_LINES, section.stop)]
                reported = takewhile(
                    lambda text: not re.match(rf"\[ |{_GTEST_FAILURE}", text), rest
                )
                return at, " ".join(filter(None, [plain[at], *reported]))
    for kinds in (("exception", "crash", "build", "compile", "link"), ("loose",)):
        for hit in own:
            if hit.kind in kinds and hit.line != entry.line and not entry.signal:
                return hit.line, hit.message or plain[hit.line]
    for section in entry.sections:
        for at in section:
            if re.match(_PYTEST_PLACE, plain[at]):
                return at, plain[at]
    return entry.line, entry.result.message
