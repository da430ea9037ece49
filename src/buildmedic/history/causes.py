"""Extract a report's causes, and match each failed test to one."""

import re
from collections.abc import Sequence

from buildmedic.history.masking import LONGEST_TEXT
from buildmedic.history.runs import FAILING, Cause
from buildmedic.model import Finding, Report, TestResult
from buildmedic.model.findings import normalise_subject
from buildmedic.model.parts import Parts

_SHORTEST_MESSAGE = 12
_TEST_PROBLEMS = ("test-failed", "test-timeout", "test-crashed", "test-command-failed")
_NO_CAUSE = "The run failed, and its report names no cause"


class _Parts(Parts):
    test: str
    tests: str


def extract_causes(report: Report) -> tuple[list[Cause], dict[str, int]]:
    """Return the causes, and for each failed test the index of its cause."""
    failed = [test for test in report.tests if test.status in FAILING]
    kept = ("error", "warning") if report.verdict == "suspect" else ("error",)
    findings = [f for f in report.findings if f.severity in kept and report.exit_status]
    runners = {test.runner for test in failed}
    in_tests = [n for n, f in enumerate(findings) if failed and _arose_in_a_test(f, runners)]
    causes = [_make_cause(finding, n in in_tests) for n, finding in enumerate(findings)]
    positions = _match_tests(failed, {n: findings[n] for n in in_tests})
    by_key = {causes[n].key: n for n in in_tests}
    for test in failed:
        if test.name not in positions:
            cause = _make_test_cause(test)
            positions[test.name] = by_key.setdefault(cause.key, len(causes))
            if positions[test.name] == len(causes):
                causes.append(cause)
    if report.verdict == "failed" and not causes:
        causes.append(Cause("cause-not-in-log", "", "error", "possible", _NO_CAUSE))
    return causes, positions


def _arose_in_a_test(finding: Finding, runners: set[str]) -> bool:
    """A saved report has no typed field for this, so the saved values and activity decide."""
    parts = _Parts(finding.values)
    if finding.problem in _TEST_PROBLEMS or parts.test or parts.tests:
        return True
    building = finding.activity.startswith(("compiling ", "linking "))
    return bool(finding.trail) and finding.trail[-1] in runners and not building


def _match_tests(failed: Sequence[TestResult], findings: dict[int, Finding]) -> dict[str, int]:
    """Match tests to findings. A finding names one test, and counts others with its message."""
    named = {_Parts(finding.values).test: n for n, finding in findings.items()}
    quoted = {
        n: _mask_numbers(" ".join([finding.subject, *(e.text for e in finding.evidence[:1])]))
        for n, finding in findings.items()
    }
    positions = {}
    for test in failed:
        message = _mask_numbers(test.message.removesuffix("..."))[:120]
        alike = (n for n in quoted if len(message) >= _SHORTEST_MESSAGE and message in quoted[n])
        if (position := named.get(test.name, next(alike, None))) is not None:
            positions[test.name] = position
    rest = [test.name for test in failed if test.name not in positions]
    taken = list(positions.values())
    short = {n: _count_tests(f) - taken.count(n) for n, f in findings.items()}
    if [count for count in short.values() if count > 0] == [len(rest)]:
        positions |= dict.fromkeys(rest, max(short, key=short.__getitem__))
    return positions


def _count_tests(finding: Finding) -> int:
    return int(re.sub("[^0-9]", "", _Parts(finding.values).tests)[:9] or 1)


def _mask_numbers(text: str) -> str:
    return re.sub(r"\d+", "0", normalise_subject(text))


def _make_cause(finding: Finding, in_tests: bool) -> Cause:
    evidence, fix = next(iter(finding.evidence), None), next(iter(finding.fixes), None)
    command = fix.command if fix and len(fix.command or "") <= LONGEST_TEXT else None
    return Cause(
        finding.problem,
        finding.subject,
        finding.severity,
        finding.confidence,
        finding.summary,
        evidence.text if evidence else "",
        evidence.line if evidence else None,
        fix.summary if fix else "",
        command,
        in_tests,
    )


def _make_test_cause(test: TestResult) -> Cause:
    """Make a cause for a failed test that no finding mentions."""
    if test.status == "timeout":
        problem, subject, summary = "test-timeout", test.name, f"{test.name} ran out of time"
    else:
        message = test.message.strip().partition("\n")[0]
        problem, subject = "test-failed", message or test.name
        summary = f"{test.name} fails: {message}" if message else f"{test.name} fails"
    return Cause(problem, subject, "error", "confirmed", summary, in_tests=True)
