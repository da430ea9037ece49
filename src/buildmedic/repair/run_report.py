"""The report of a run: its diagnosis, each change with its reason, and the command to keep."""

import signal
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from buildmedic.checks.runs.run_result import ChangeRecord, RunResult
from buildmedic.findings.plan.context import BuildContext
from buildmedic.findings.plan.operations import PatchSources
from buildmedic.findings.plan.planner import plan_fix
from buildmedic.findings.plan.rendering import render_plan
from buildmedic.formats.quantities import (
    format_count,
    format_list,
    format_rough_duration,
    format_rough_size,
)
from buildmedic.model import Block, Fields, Finding, Fix
from buildmedic.model.debug import debug, suppress_errors
from buildmedic.model.gaps import GapKind, kind_of
from buildmedic.repair.attempt import Attempt, Runner
from buildmedic.repair.candidates import Candidate, Repair
from buildmedic.tools.front_ends.base import NotApplicable

_MOST_REASONS = 3


def summarize_run(runner: Runner, repair: Repair) -> RunResult:
    final = runner.attempts[-1] if runner.received else repair.kept[-1]
    report, plan = final.report, repair.kept[-1].plan
    # An attempt that passed by dropping a feature was undone, and its exit code with it.
    status = runner.attempts[-1].status or final.status
    if runner.received and runner.attempts[-1].ended.cause != "signal":
        status = 128 + runner.received
    if runner.settings.dry_run and repair.candidates:
        plan = repair.candidates[0].change.plan
    command = render_plan(plan, report.situation, runner.settings.cwd)
    kept = [each for each in repair.candidates if each.kept]
    # A change made before the first attempt is shown to help only by a build that passes.
    is_proven = final.succeeded or not repair.prepared
    repaired = [
        replace(each.finding, severity="note", fixes=(replace(each.fix, confirmed=is_proven),))
        for each in kept
    ]
    if final.succeeded:
        gaps = tuple(gap for gap in report.gaps if kind_of(gap) is GapKind.INCOMPLETE)
        folded = (*report.folded, *report.findings)
        report = replace(report, findings=(), folded=folded, gaps=gaps, blocks=())
    else:
        report = replace(report, findings=_plan_findings(runner, final))
    peak_memory = max(attempt.usage.peak_memory for attempt in runner.attempts)
    seconds = round(sum(attempt.ended.seconds for attempt in runner.attempts), 3)
    log = runner.settings.log or final.log
    report = replace(
        report,
        command="run",
        verdict="unknown" if runner.received else report.verdict,
        folded=(*repaired, *report.folded),
        blocks=(*_make_blocks(repair), *report.blocks),
        headline=_write_headline(runner, repair, final, command),
        details={
            **report.details,
            "exit_status": status,
            "seconds": seconds,
            "peak_memory": peak_memory,
            "log": str(log),
            "command": command,
            "fixed": final.succeeded and repair.has_changes,
            "product": _describe_product(final),
            "interrupted": signal.Signals(runner.received).name if runner.received else None,
            "open_line": runner.open_line,
            "attempts": [_describe_attempt(attempt) for attempt in runner.attempts],
            "changes": [_describe_change(each) for each in repair.candidates],
            "patches": [str(o.patch) for o in plan.operations if isinstance(o, PatchSources)],
            "skipped": [{"fix": s.fix.summary, "reason": s.reason} for s in repair.skipped],
        },
    )
    isolated = BuildContext(report.situation, plan).is_isolated(plan)
    changes = [_describe_change(each) for each in kept]
    return RunResult(report, status, seconds, peak_memory, log, isolated, changes)


def _plan_findings(runner: Runner, attempt: Attempt) -> tuple[Finding, ...]:
    """Give each fix the command of the plan that `--fix` would execute."""
    findings = list(attempt.report.findings)
    if not findings or runner.received:
        return tuple(findings)
    build = runner.describe_build(attempt)

    def plan_here(fix: Fix, finding: Finding) -> Fix:
        try:
            return plan_fix(fix, build, finding) if fix.steps else fix
        except (NotApplicable, OSError) as reason:
            debug(__name__, "no plan here for %r: %s", fix.summary, reason)
            return fix

    stopped_short = attempt.ended.status or attempt.report.verdict == "suspect"
    if stopped_short and sys.platform == "linux" and build.builds_python:
        from buildmedic.repair.lookahead.first_fix import look_ahead

        with suppress_errors(__name__, "looking ahead"):
            ahead = look_ahead(findings[0], build, attempt.sdists.surveys)
            # A new first fix must not push out the offer of a patch, which is of another kind.
            offers = (fix for fix in findings[0].fixes if fix.patches and fix not in ahead.fixes)
            findings[0] = replace(ahead, fixes=(*ahead.fixes, *offers))
    for at, finding in enumerate(findings):
        planned = (plan_here(fix, finding) for fix in finding.fixes)
        # Different steps may come to the same plan here.
        distinct: dict[object, Fix] = {}
        for fix in planned:
            distinct.setdefault((fix.steps and fix.command) or fix, fix)
        findings[at] = replace(finding, fixes=tuple(distinct.values()))
    return tuple(findings)


def _describe_product(attempt: Attempt) -> dict[str, Any] | None:
    if not (product := attempt.product):
        return None
    return {
        "status": product.status,
        "checked": list(product.checked),
        "not_checked": list(product.unchecked),
        "seconds": round(product.seconds, 3),
    }


def _qualify_success(attempt: Attempt) -> tuple[str, str]:
    """Return the words that follow "passed" or "Fixed", and the lines that give the reasons."""
    product = attempt.product
    if not product or not product.unchecked:
        return "", ""
    if not product.checked and attempt.number == 1:
        return f", product not checked ({product.unchecked[0]})", ""
    if attempt.number == 1 and not product.unchecked[1:]:
        return f", part of the product not checked ({product.unchecked[0]})", ""
    reasons = [f"\nNot checked: {reason}." for reason in product.unchecked[:_MOST_REASONS]]
    if more := len(product.unchecked[_MOST_REASONS:]):
        reasons.append(f"\nNot checked: {more} more, which --json lists.")
    if product.imported:
        reasons.insert(0, f"\nImported: {format_list(product.imported, 3)}.")
    part = "part of the product" if product.checked else "the product"
    return f", but {part} was not checked", "".join(reasons)


def _describe_attempt(attempt: Attempt) -> dict[str, Any]:
    usage, job = attempt.usage, attempt.usage.hungriest
    disks = filter(None, (usage.build_disk, usage.temporary_disk))
    return {
        "argv": list(attempt.plan.argv),
        "exit_status": attempt.status,
        "verdict": attempt.report.verdict,
        "problem": next((finding.identity for finding in attempt.report.findings), None),
        "seconds": round(attempt.ended.seconds, 3),
        "timed_out": attempt.ended.cause == "timeout",
        "peak_memory": usage.peak_memory,
        "hungriest": job and {"program": job.program, "source": job.source, "memory": job.memory},
        "most_compiles": usage.most_compiles,
        "oom_kills": usage.oom_kills,
        "least_free_disk": min((disk.free for disk in disks), default=None),
        "log": str(attempt.log),
    }


def _describe_change(candidate: Candidate) -> ChangeRecord:
    return {
        "change": candidate.text,
        "problem": candidate.finding.problem,
        "reason": _get_reason(candidate.finding),
        "fix": candidate.fix.summary,
        "outcome": candidate.effect or "planned",
        "kept": candidate.kept,
        "note": candidate.note,
    }


def _make_blocks(repair: Repair) -> list[Block]:
    planned = [candidate for candidate in repair.candidates if candidate.effect is None]
    kept = [candidate for candidate in repair.candidates if candidate.kept]
    undone = [
        candidate for candidate in repair.candidates if candidate.effect and not candidate.kept
    ]
    skipped = [
        row for s in repair.skipped for row in (("-", s.fix.summary), ("", f"because {s.reason}"))
    ]
    rebuilt = [("+", f"compiled {format_count(repair.compiled_again, 'earlier object')} again")]
    blocks = [
        Fields(
            "Plan (a later one is tried only if those before it do not help)", _make_rows(planned)
        ),
        Fields("Tried, and did not help", tuple(("-", f"{t.text}: {t.note}") for t in undone)),
        Fields("Not applied", () if repair.kept[-1].succeeded else tuple(skipped)),
        Fields(
            "Changes", (*_make_rows(kept), *(rebuilt if kept and repair.compiled_again else ()))
        ),
    ]
    return [block for block in blocks if block.rows]


def _make_rows(candidates: Sequence[Candidate]) -> tuple[tuple[str, str], ...]:
    rows = []
    for number, candidate in enumerate(candidates, 1):
        needs = f" ({candidate.note})" if candidate.note and not candidate.effect else ""
        rows.append((f"{number}.", candidate.text + needs))
        rows.append(("", f"because: {_get_reason(candidate.finding)}"))
        rows.append(("", f"the fix: {candidate.fix.summary}"))
        rows += [("", line) for line in candidate.fix.diff.splitlines()]
    return tuple(rows)


def _get_reason(finding: Finding) -> str:
    """A fix for a skipped extension is for the error behind the skip."""
    if finding.cause and finding.cause.evidence and finding.cause.summary != finding.summary:
        return f"{finding.summary}. {finding.cause.summary}"
    return finding.summary


def _write_headline(runner: Runner, repair: Repair, final: Attempt, command: str) -> str:
    count, settings = len(runner.attempts), runner.settings
    seconds = format_rough_duration(sum(attempt.ended.seconds for attempt in runner.attempts))
    peak = final.usage.peak_memory
    memory = f", peak memory {format_rough_size(peak)}" if peak >> 20 else ""
    log = f"log: {settings.log or final.log}"
    if runner.received:
        return f"Interrupted by {signal.Signals(runner.received).name} after {seconds}; {log}"
    caveat, reasons = _qualify_success(final)
    if final.succeeded and count == 1 and not repair.prepared:
        return f"The build passed in {seconds}{memory}{caveat}; {log}{reasons}"
    if final.succeeded:
        outcome = "The build passes after" if caveat else "Fixed in"
        fixed = f"{outcome} {format_count(count, 'attempt')} ({seconds}){caveat}; {log}{reasons}"
        if not (caveat or settings.check):
            fixed += "\nNo test ran (--check), so the product was loaded but never called."
        return f"{fixed}\nThis works without buildmedic:\n  {command}"
    if final.ended.cause in ("timeout", "watcher"):
        state = f"The build was stopped after {seconds}{memory}"
    elif final.ended.status:
        state = f"The build failed with exit code {final.ended.status} after {seconds}{memory}"
    else:
        state = f"The build exited with 0 after {seconds}, but its product is not right"
    lines = [f"{state}; {log}"]
    if settings.dry_run and repair.candidates:
        lines += ["Nothing was changed. The first fix would run:", f"  {command}"]
    elif settings.fix:
        lines.append(f"Not fixed: {repair.stop_reason}.")
        if repair.has_changes:
            lines += ["This gets as far without buildmedic:", f"  {command}"]
    elif any(fix.steps for finding in final.report.findings[:1] for fix in finding.fixes):
        lines.append("`buildmedic run --fix` can try the fix and build again.")
    return "\n".join(lines)
