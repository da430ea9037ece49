"""The result of checking one finding on this machine, and how it changes the finding."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from buildmedic.checks.logs.ranking.guesses import settle_doubt
from buildmedic.findings.factory import make_finding
from buildmedic.findings.fix_templates import MOST_FIXES, make_fix
from buildmedic.model import Confidence, Evidence, Finding, Fix, Severity, Situation, Step
from buildmedic.model.findings import EVIDENCE_CHARS
from buildmedic.model.parts import Parts
from buildmedic.model.scrubbing import shorten

SOURCE = "this machine"


class _Parts(Parts):
    needed: str


@dataclass(frozen=True, slots=True)
class MachineOutcome:
    verdict: Literal["confirmed", "narrowed", "contradicted", "noted"]
    seen: str
    """What was found on this machine, as a clause."""
    summary: str = ""
    """Replaces the finding's summary, if given."""
    fixes: tuple[Fix, ...] = ()
    """These go before the fixes from the log."""
    settles: tuple[str, ...] = ()
    """Step actions and variable names. Fixes from the log that use one were guesses, and go."""
    why: str = ""
    confidence: Confidence | None = None
    problem: str = ""
    """A more exact problem id than the log could show."""


class FailureContext(NamedTuple):
    """What is known about the step that needs a missing item. Before a build, little is."""

    message: str = ""
    """The log's error lines."""
    nearby: str = ""
    command: str = ""
    source: str = ""
    """The file that was being compiled."""
    version: str = ""
    """The version that is required, such as "1.2" or ">= 1.2"."""

    @classmethod
    def from_finding(cls, finding: Finding) -> "FailureContext":
        return cls(
            quote_log(finding),
            "\n".join(line.text for evidence in finding.evidence for line in evidence.context),
            finding.command,
            finding.location.path if finding.location else finding.activity,
            _Parts(finding.values).needed.strip("'\"[] "),
        )


def make_machine_finding(
    situation: Situation,
    problem: str,
    severity: Severity,
    seen: str,
    values: Mapping[str, str] | None = None,
    *,
    summary: str = "",
    fixes: Iterable[Fix | None] = (),
) -> Finding:
    """Return a finding that the machine shows. `fixes` replace the catalog's, which suit a log."""
    finding = make_finding(problem, values, evidence=[_make_evidence(seen)], situation=situation)
    return replace(
        finding,
        severity=severity,
        confidence="confirmed" if finding.confidence == "likely" else finding.confidence,
        summary=summary or finding.summary,
        fixes=tuple(filter(None, fixes))[:MOST_FIXES] or finding.fixes,
    )


def at_most_warning(severity: Severity) -> Severity:
    return "warning" if severity == "error" else severity


def add_machine_evidence(finding: Finding, seen: str) -> Finding:
    """Add an observation after the log's first line and any earlier observations."""
    first, rest = finding.evidence[:1], (*finding.evidence[1:], _make_evidence(seen))
    return replace(finding, evidence=(*first, *sorted(rest, key=lambda e: e.source != SOURCE)))


def apply_outcome(finding: Finding, outcome: MachineOutcome) -> Finding:
    """Return the finding with the outcome's evidence, summary and fixes."""
    if outcome.verdict in ("confirmed", "narrowed"):
        finding = settle_doubt(finding)
    summary, older = outcome.summary or finding.summary, finding.fixes
    if outcome.verdict == "contradicted":
        summary = outcome.summary or f"True in the log, but not here: {finding.summary}"
        # These may still help on the machine that wrote the log, but must not be applied here.
        older = tuple(
            Fix(f"Where the log was written: {fix.summary}", fix.command) for fix in older[:2]
        )
    elif outcome.summary and any(fix.steps for fix in outcome.fixes):
        # The cause is known now, so advice on where to look is no longer useful.
        older = tuple(fix for fix in older if fix.steps)
    older = tuple(
        fix
        for fix in older
        if not any({step.action, step.name} & set(outcome.settles) for step in fix.steps)
        and (fix.steps or not any(f"{name}=" in (fix.command or "") for name in outcome.settles))
    )
    fixes: dict[object, Fix] = {}
    for fix in (*outcome.fixes, *older):
        fixes.setdefault(fix.steps or fix.summary, fix)
    return replace(
        add_machine_evidence(finding, f"on this machine: {outcome.seen}"),
        problem=outcome.problem or finding.problem,
        summary=summary,
        why=outcome.why or finding.why,
        confidence=outcome.confidence or finding.confidence,
        fixes=tuple(fixes.values())[:MOST_FIXES],
        values={**finding.values, "here": outcome.verdict},
    )


def make_contradiction(seen: str, summary: str = "", *, situation: Situation) -> MachineOutcome:
    """Return the outcome for a problem that this machine does not have."""
    advice = "Build again from this shell; if it fails the same way, delete the old build directory"
    # Without steps, so that `run --fix` does not repeat a build that has just failed.
    fix = Fix(advice, make_fix(advice, [Step("retry")], situation).command)
    reason = "so the log is from another machine or environment, or the problem has been fixed"
    return MachineOutcome("contradicted", f"{seen}, {reason}", summary, (fix,))


def quote_log(finding: Finding) -> str:
    """Return the lines of a finding's evidence that come from the log."""
    return "\n".join(e.text for e in finding.evidence if e.source != SOURCE)


def _make_evidence(text: str) -> Evidence:
    return Evidence(shorten(text, EVIDENCE_CHARS), source=SOURCE)
