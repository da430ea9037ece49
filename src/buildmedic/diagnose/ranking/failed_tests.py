"""Make hits of failed tests, one for all that share a cause."""

import re
from bisect import bisect_left

from buildmedic.diagnose.ranking.hits import Build, Hit
from buildmedic.logs.test_output import TestEntry
from buildmedic.model.findings import normalise_subject

_GTEST_FAILURE = r"\S+[:(]\d+\)?: (?:Failure|error: )|unknown file: (?:Failure|error)"
_PYTEST_PLACE = r"\S+:\d+: \w+(?:Error|Failure|Exception)$"


def add_test_hits(build: Build) -> None:
    """Errors in a test's output become that test's, or harmless if it passed in the end."""
    hits, lines = build.hits, [hit.line for hit in build.hits]
    groups: dict[tuple[str, str], Hit] = {}
    claimed: set[Hit] = set()
    failures = []
    for entry in build.tests.entries:
        own = [
            hit
            for section in entry.sections
            for hit in hits[bisect_left(lines, section.start) : bisect_left(lines, section.stop)]
        ]
        if entry.result.status in ("passed", "flaky"):
            for hit in own:
                hit.harmless = f"{entry.result.name} passed in the end"
            continue
        own += hits[bisect_left(lines, entry.line) : bisect_left(lines, entry.line + 1)]
        claimed.update(own)
        failures.append((_hit_for(build, entry, own), entry))
    for hit, entry in sorted(failures, key=lambda failure: failure[0].line):
        groups.setdefault(_cause_of(hit), hit).tests.append(entry)
    for hit in hits:
        if (
            hit not in claimed
            and hit.kind != "crash"
            and any(hit.line in r for r in build.tests.runs)
        ):
            hit.harmless = hit.harmless or "it is in the output of tests, and no failed test's own"
    for hit in groups.values():
        if len(hit.tests) > 1:
            hit.values["tests"] = f"{len(hit.tests):,}"
    build.hits = sorted(
        [*(h for h in hits if h not in claimed), *groups.values()], key=lambda h: h.line
    )


def _cause_of(hit: Hit) -> tuple[str, str]:
    """Messages that differ only in their numbers are one cause; so are failures with no message."""
    if hit.rule:
        return hit.identity
    message = normalise_subject(hit.values.get("cause", ""))
    return hit.problem.id, re.sub(r"\d[\d.e+-]*", "0", message)[:120]


def _hit_for(build: Build, entry: TestEntry, own: list[Hit]) -> Hit:
    result, catalog = entry.result, build.catalog
    line, cause = _cause(build, entry, own)
    # What a test printed on the way may be an error that it expected; its last words are not.
    for hit in own:
        telling = hit.kind in ("exception", "build", "crash", "compile", "link")
        telling = telling or (hit.kind in ("output", "loose") and not cause)
        raised = build.lines.plain[hit.line].startswith(("E ", "FAILED ", "ERROR "))
        if hit.rule and hit.role in ("cause", "symptom") and (telling or raised):
            values = dict(hit.values)
            return Hit(
                hit.line, hit.start, hit.end, "test", hit.problem, values, hit.rule, result.runner
            )
    values, problem = {"test": result.name}, "test-failed"
    if result.status == "timeout":
        problem, line = "test-timeout", entry.line
    elif entry.signal and not cause:
        problem, line, values = "test-crashed", entry.line, {**values, "signal": entry.signal}
    elif cause:
        values["cause"] = cause
    place = next((hit.location for hit in own if hit.line == line), None)
    return Hit(line, line, line, "test", catalog[problem], values, None, result.runner, place)


def _cause(build: Build, entry: TestEntry, own: list[Hit]) -> tuple[int, str]:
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
                return at, " ".join(filter(None, plain[at : min(at + 2, section.stop)]))
    for kinds in (("exception", "crash", "build", "compile", "link"), ("loose",)):
        for hit in own:
            if hit.kind in kinds and hit.line != entry.line and not entry.signal:
                return hit.line, hit.values.get("message") or plain[hit.line]
    for section in entry.sections:
        for at in section:
            if re.match(_PYTEST_PLACE, plain[at]):
                return at, plain[at]
    return entry.line, entry.result.message
