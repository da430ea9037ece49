"""Decide what a change did, from the attempts before and after it."""

import re
from collections.abc import Sequence
from typing import Literal

from packaging.utils import canonicalize_name

from buildmedic.checks.runs.measurements import VAGUE_PROBLEMS
from buildmedic.model import Finding, Fix
from buildmedic.model.findings import normalise_subject
from buildmedic.repair.attempt import Attempt

Effect = Literal["fixed", "advanced", "unchanged", "worse"]

_MOST_TARGETS = 4
_REJECTED = r"(?i)unrecogni[sz]ed|unknown|invalid|unsupported|no such option|not allowed"


def list_faults(attempt: Attempt) -> list[Finding]:
    """Return what keeps the attempt from being a success, the root cause first."""
    findings = attempt.report.findings
    if attempt.ended.status:
        return [finding for finding in findings if finding.severity == "error"]
    return [finding for finding in findings if finding.severity != "note"]


def list_targets(attempt: Attempt) -> list[Finding]:
    return [f for f in list_faults(attempt) if any(fix.steps for fix in f.fixes)][:_MOST_TARGETS]


def judge_change(
    target: Finding, fix: Fix, before: Sequence[Attempt], after: Attempt
) -> tuple[Effect, str]:
    """Return the effect and its reason. `before` holds the kept attempts, the latest last."""
    if after.succeeded:
        return "fixed", ""
    now, then = list_faults(after), list_faults(before[-1])
    if not now or any(_is_same(target, finding) for finding in now):
        return "unchanged", "the same error came back"
    new = [finding for finding in now if not any(_is_same(old, finding) for old in then)]
    if after.ended.status == 0 and before[-1].ended.status and after.report.verdict == "suspect":
        # An error of its own behind the skip is the next fault. With none, the change caused it.
        if not any(finding.cause or _is_elsewhere(finding, target) for finding in now):
            return "worse", f"it passes only by dropping a feature: {now[0].summary}"
        return "advanced", now[0].summary
    if any(_rejects(finding, fix) for finding in new):
        return "worse", f"the change itself was refused: {new[0].summary}"
    fixed = [finding for attempt in before[:-1] for finding in list_faults(attempt)[:1]]
    if any(_is_same(old, finding) for old in fixed for finding in new):
        return "worse", "it brought back an earlier error"
    if not new and target is not then[0]:
        return "unchanged", "the first error is still there"
    if all(finding.problem in VAGUE_PROBLEMS and not finding.evidence for finding in now):
        return "unchanged", "it still fails, and prints no error"
    return "advanced", now[0].summary


def _is_elsewhere(finding: Finding, target: Finding) -> bool:
    names = {canonicalize_name(each.package.partition(" ")[0]) for each in (finding, target)}
    return len(names) == 2 and all(names)


def _is_same(one: Finding, other: Finding) -> bool:
    """One problem may cover several faults, as nvcc rejects one architecture at a time."""
    if one.problem != other.problem:
        return bool(_get_message(one)) and _get_message(one) == _get_message(other)
    steps = [[fix.steps for fix in finding.fixes if fix.steps][:1] for finding in (one, other)]
    if any(step.action == "limit-jobs" for fix in one.fixes for step in fix.steps):
        return True
    same_fix = steps[0] == steps[1] and (bool(steps[0]) or one.identity == other.identity)
    if one.identity != other.identity:
        # Parallel jobs decide which of several symbols or files is reported first.
        return same_fix and all(s.action == "append-flag" for fix in steps[0] for s in fix)
    return same_fix or _get_message(one) == _get_message(other)


def _get_message(finding: Finding) -> str:
    """A skipped extension reads the same whatever stopped it, so its cause's message counts."""
    logged = [evidence.text for evidence in finding.evidence if evidence.line] or [""]
    return normalise_subject(logged[-1] if finding.cause else logged[0])


def _rejects(finding: Finding, fix: Fix) -> bool:
    added = [step.value for step in fix.steps if step.value.startswith("-")]
    added += [re.sub("^-Wno-error=", "-W", flag) for flag in added]
    message = " ".join(evidence.text for evidence in finding.evidence[:1])
    if re.search("(?i)conflict|ResolutionImp|No solution", message):
        return any(step.action == "constrain-build" for step in fix.steps)
    return bool(re.search(_REJECTED, message)) and any(flag in message for flag in added)
