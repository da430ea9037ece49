"""Turn the chosen hits into findings, with their evidence and the catalog's advice."""

from collections.abc import Sequence
from dataclasses import replace

from buildmedic.checks.logs.ranking import tool_trail
from buildmedic.checks.logs.ranking.cases import get_case, list_distinct
from buildmedic.checks.logs.ranking.guesses import mark_doubt, mark_guess
from buildmedic.checks.logs.ranking.hits import Build, Hit
from buildmedic.findings.factory import fill_text, make_finding
from buildmedic.findings.fitting import reword_fixes, select_fixes
from buildmedic.logs.lines import normalise_line
from buildmedic.model import Confidence, ContextLine, Evidence, Finding, Severity
from buildmedic.model.findings import EVIDENCE_CHARS
from buildmedic.model.gaps import Gap
from buildmedic.model.scrubbing import scrub, scrub_excerpt, scrub_lines, scrub_slice, shorten

_MOST_EVIDENCE = 3
_CONTEXT, _CONTEXT_CHARS = 4, 240
_MESSAGE_LINES = 4
_CONTINUATIONS = ("what():", "Caused by:")
_CONFIDENCES: tuple[Confidence, ...] = ("possible", "likely", "confirmed")


def quote_line(build: Build, index: int, focus: str = "", *, context: bool = False) -> Evidence:
    """Quote a line. If it is too long, quote the part around `focus`."""
    line = build.lines[index]
    text = line.text.strip()
    for at in range(index + 1, min(len(build.lines), index + _MESSAGE_LINES)):
        # The message itself may be on the next line, as may its reason.
        if text.endswith(":") or build.lines.plain[at].startswith(_CONTINUATIONS):
            text = f"{text}\n{build.lines[at].text.strip()}".strip()
        elif build.lines.plain[at]:
            break
    if len(text) > EVIDENCE_CHARS:
        text = " ".join(text.split())
        at = max(0, normalise_line(text).find(focus))
        before, after = scrub_slice(text, max(0, at - 2000), at), scrub_slice(text, at, at + 2000)
        room = max(150, EVIDENCE_CHARS - len(after) - 3)
        text = (before if len(before) <= room else "..." + before[-room:]) + after
    text = shorten(scrub(text), EVIDENCE_CHARS)
    around = range(max(0, index - _CONTEXT), min(len(build.lines), index + _CONTEXT + 1))
    shown = [build.lines[at] for at in around if context and build.lines[at].source == line.source]
    texts = scrub_lines([shorten(each.text.rstrip(), 2000) for each in shown])
    lines = tuple(
        ContextLine(each.number, shorten(masked, _CONTEXT_CHARS))
        for each, masked in zip(shown, texts, strict=True)
    )
    return Evidence(text, line.number, line.column or None, line.source or build.source, lines)


def make_group_finding(
    build: Build, group: Sequence[Hit], severity: Severity, at_most: Confidence = "confirmed"
) -> tuple[Finding, str]:
    """Return the finding for hits with one cause (best first), and its gap or ""."""
    hit, members, case = group[0], list_distinct(build, group), get_case(build, group)
    command, situation = tool_trail.find_failed_command(build, hit), case.situation
    problem = build.catalog[case.problem]
    # A pattern may capture a secret without the name or the URL that marks it.
    message = "\n".join(build.lines.plain[hit.line : hit.line + _MESSAGE_LINES])
    values = {name: scrub_excerpt(value, message) for name, value in case.values.items()}
    finding = make_finding(
        case.problem,
        values,
        evidence=_collect_evidence(build, members),
        situation=situation,
        catalog=build.catalog,
        severity=severity,
        confidence=min(case.confidence or problem.confidence, at_most, key=_CONFIDENCES.index),
        trail=tool_trail.list_running_tools(build, hit, command),
        activity=tool_trail.describe_activity(build, hit, command),
        command=command,
        package=" ".join(filter(None, (situation.package, situation.package_version))),
        attempt=build.label,
        location=hit.location,
        count=len(members),
        unexplained=hit.is_unexplained_test,
    )
    if case.cause:
        cause = make_finding(
            case.cause, evidence=finding.evidence, situation=situation, catalog=build.catalog
        )
        finding = replace(finding, cause=cause)
    usual = finding.fixes
    if severity == "error" and hit.kind != "test":
        if situation.audience == "user":
            from buildmedic.checks.logs.advisers.missing_wheels import with_wheel_advice

            finding = with_wheel_advice(finding, situation, case.culprit)
        finding = mark_guess(finding, situation)
        if situation.pinned_in:
            from buildmedic.checks.logs.advisers.old_pins import with_environment_advice

            finding = with_environment_advice(finding, situation, build.lines)
    finding = select_fixes(finding, situation)
    # A first fix that is not the problem's own was selected by the situation, which is evidence.
    is_usual = all(fix in usual for fix in finding.fixes[:1])
    finding = reword_fixes(finding, situation)
    if problem.doubts and is_usual:
        finding = mark_doubt(finding, problem, situation)
    gap = fill_text(problem.gap, {**situation.to_facts(), **values})
    return finding, Gap(problem.gap_kind, gap) if problem.gap_kind else gap


def _collect_evidence(build: Build, hits: Sequence[Hit]) -> list[Evidence]:
    places = [(hit.line, hit.rule.literal if hit.rule else "rror") for hit in hits]
    places += [(test.line, "") for test in hits[0].tests if test.line != hits[0].line]
    return [
        quote_line(build, index, focus, context=not number)
        for number, (index, focus) in enumerate(list(dict(places).items())[:_MOST_EVIDENCE])
    ]


def attach_cause(suspect: Finding, cause: Finding) -> Finding:
    """Add to a skipped extension's finding the failed probe or compile that caused the skip."""
    sure = cause.problem not in ("compile-error", "link-error", "build-error")
    first = [*cause.fixes[:1], *(fix for fix in cause.fixes[1:2] if fix.steps)]
    # With an error in the log, there is no need to guess at a package that may be missing.
    own = [fix for fix in suspect.fixes if all(step.action != "provide" for step in fix.steps)]
    fixes = (*first, *own, *cause.fixes[1:]) if sure else own
    shown = "\n".join(evidence.text for evidence in suspect.evidence)
    return replace(
        suspect,
        evidence=(*suspect.evidence[:2], *(e for e in cause.evidence[:1] if e.text not in shown)),
        why=f"{suspect.why} The error behind it: {cause.summary.rstrip('.')}.",
        fixes=tuple(dict.fromkeys(fixes))[:3],
        cause=cause,
        values={**cause.values, **suspect.values, "cause": cause.problem, "behind": cause.summary},
    )
