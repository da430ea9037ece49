"""The report of a build: interpreter against step, the slowest steps, and each failure."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from buildmedic.formats.quantities import format_count, format_duration, format_list
from buildmedic.formats.run_details import read_run_details
from buildmedic.model import Bar, Bars, Block, Fields, Finding, Report, Table, TestResult, Verdict
from buildmedic.model.results import add_counts
from buildmedic.pipeline.executor import StepResult
from buildmedic.pipeline.lane import Lane
from buildmedic.pipeline.matrix import STEPS, select_steps
from buildmedic.pipeline.options import Options
from buildmedic.pipeline.source_kinds import BuildSource

_MOST_BARS = 3


@dataclass
class BuildState:
    """Filled in as the build runs, so that an interrupted build can be reported too."""

    source: BuildSource
    work: Path
    options: Options
    labels: Sequence[str]
    fetched: StepResult | None = None
    lanes: list[Lane] = field(default_factory=list)
    sdist: Path | None = None
    """The published sdist."""
    seconds: float = 0.0
    interrupted: bool = False


def make_report(state: BuildState) -> Report:
    lanes = state.lanes
    results = [
        (lane.label, name, result) for lane in lanes for name, result in lane.results.items()
    ]
    if state.fetched:
        results.insert(0, ("", "fetch", state.fetched))
    verdict: Verdict = "unknown" if state.interrupted else "passed"
    if any(result.status == "failed" for _, _, result in results):
        verdict = "failed"
    gaps = [gap for _, _, result in results for gap in result.report.gaps]
    return Report(
        "build",
        verdict,
        _merge_findings(state),
        tests=tuple(_list_tests(lanes)),
        test_counts=add_counts(
            result.report.test_counts for _, n, result in results if n == "test"
        ),
        gaps=tuple(
            dict.fromkeys([*gaps, *_describe_unpublished(state), *_describe_untested(lanes)])
        ),
        headline=_make_headline(state),
        folded=tuple(f for _, _, r in results if r.status == "failed" for f in r.report.folded),
        decisions=tuple(
            f"Python {label}, {name}: {decision}" if label else decision
            for label, name, result in results
            for decision in _list_decisions(result)
        ),
        blocks=tuple(_make_blocks(state, results)),
        details={
            "source": {"kind": state.source.kind, "location": state.source.location},
            "fetch": state.fetched and _step_to_json("fetch", state.fetched),
            "interpreters": [_lane_to_json(lane) for lane in lanes],
            "wheels": list(dict.fromkeys(str(lane.published) for lane in lanes if lane.published)),
            "sdist": state.sdist and str(state.sdist),
            "unused_settings": [{"name": n, "reason": why} for n, why in _list_unused(lanes)],
            "seconds": round(state.seconds, 3),
            "interrupted": state.interrupted,
            "report": str(state.work / "report.json"),
        },
    )


def _list_decisions(result: StepResult) -> Sequence[str]:
    if result.status == "cached":
        return ["skipped, as it passed before on the same inputs."]
    return result.report.decisions


def _merge_findings(state: BuildState) -> tuple[Finding, ...]:
    """Return errors first. A finding of several interpreters appears once, and names them all."""
    met: dict[tuple[str, str], tuple[Finding, str, list[str]]] = {}
    for lane in state.lanes:
        found = [(name, f) for name, result in lane.results.items() for f in result.report.findings]
        if "build" in lane.results and lane.results["build"].status == "failed":
            # A warning of the preflight may explain the failure.
            known = {finding.problem for _, finding in found}
            warned = lane.results["preflight"].report.folded
            found += [("preflight", finding) for finding in warned if finding.problem not in known]
        for name, finding in found:
            labels = met.setdefault((finding.identity, name), (finding, name, []))[2]
            if lane.label not in labels:
                labels.append(lane.label)
    findings = [
        replace(finding, attempt=f"Python {', '.join(labels)}: {name}")
        for finding, name, labels in met.values()
    ]
    if state.fetched:
        findings += [replace(f, attempt="fetch") for f in state.fetched.report.findings]
    return tuple(sorted(findings, key=lambda finding: finding.severity != "error"))


def _list_tests(lanes: Sequence[Lane]) -> Iterator[TestResult]:
    for lane in lanes:
        for test in lane.results["test"].report.tests if "test" in lane.results else ():
            yield replace(test, name=f"{test.name} (Python {lane.label})") if lanes[1:] else test


def _describe_unpublished(state: BuildState) -> Iterator[str]:
    for lane in state.lanes:
        if lane.wheel and not lane.published:
            if lane.verified:
                yield f"{lane.wheel.name} is held back: it is not verified on every Python."
            if (state.options.out / lane.wheel.name).exists():
                yield f"The {lane.wheel.name} in the output directory is from an earlier run."


def _describe_untested(lanes: Sequence[Lane]) -> Iterator[str]:
    if untested := [lane.label for lane in lanes if lane.cibuildwheel and not lane.options.test]:
        yield f"No tests ran on Python {format_list(untested)}: no test-command applies there."
    for lane in lanes[:1]:
        declares_tests = re.search(
            r"(?s)\[tool\.cibuildwheel.*test-command", lane.snapshot.build_text
        )
        if declares_tests and not (lane.cibuildwheel or lane.options.test):
            yield "No tests ran. --cibuildwheel runs those that [tool.cibuildwheel] declares."


def _list_unused(lanes: Sequence[Lane]) -> tuple[tuple[str, str], ...]:
    rows = (row for lane in lanes if lane.cibuildwheel for row in lane.cibuildwheel.unused)
    return tuple(dict.fromkeys(rows))


def _format_cell(result: StepResult | None) -> str:
    if result is None:
        return "-"
    if result.status == "cached":
        return "cached"
    words = {"passed": "", "failed": "FAILED ", "interrupted": "stopped "}
    return words[result.status] + format_duration(result.seconds)


def _make_blocks(state: BuildState, results: list[tuple[str, str, StepResult]]) -> Iterator[Block]:
    lanes = state.lanes
    names = [s.name for s in STEPS if any(s in select_steps(lane.options) for lane in lanes)]
    rows = tuple(
        (lane.label, *(_format_cell(lane.results.get(name)) for name in names)) for lane in lanes
    )
    if rows:
        yield Table("", ("python", *names), rows)
    ran = sorted((row for row in results if row[2].seconds), key=lambda row: -row[2].seconds)
    bars = tuple(
        Bar(f"{label} {name}".strip(), result.seconds, format_duration(result.seconds))
        for label, name, result in ran[:_MOST_BARS]
    )
    if bars[1:]:
        yield Bars("Slowest steps", bars)
    changes = tuple(
        (lane.label, f"{change['change']}, because: {change['reason']}")
        for lane in lanes
        if "build" in lane.results and lane.results["build"].status in ("passed", "cached")
        for change in lane.changes
    )
    if changes:
        yield Fields("Changed by --fix", changes)
    if unused := _list_unused(lanes):
        yield Fields("Not used from [tool.cibuildwheel]", unused)
    for label, _, result in results:
        for block in result.report.blocks if result.status == "failed" else ():
            yield replace(block, title=f"{block.title} (Python {label})") if label else block
    wheels = tuple((lane.label, lane.published.name) for lane in lanes if lane.published)
    if state.sdist:
        wheels += (("sdist", state.sdist.name),)
    if wheels:
        yield Fields(
            f"{_describe_outcome(lanes).capitalize()}, in {_format_path(state.options.out)}", wheels
        )


def _describe_outcome(lanes: Sequence[Lane]) -> str:
    is_whole = not any(lane.published and lane.unchecked for lane in lanes)
    return "verified" if is_whole else "built and partly checked"


def _format_path(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def _make_headline(state: BuildState) -> str:
    verified, count = sum(bool(lane.published) for lane in state.lanes), len(state.labels)
    tally = f"{verified} of {format_count(count, 'wheel')} {_describe_outcome(state.lanes)}"
    time = format_duration(state.seconds)
    lines = [f"{tally} in {time}."]
    if state.interrupted:
        lines = [f"Interrupted after {time}, with {tally}. A rerun skips the steps that passed."]
    lines += _describe_limits([lane for lane in state.lanes if lane.published])
    steps = [state.fetched, *(r for lane in state.lanes for r in lane.results.values())]
    for result in steps:
        if result and result.status == "failed":
            lines.append(f"log: {_choose_log(result)}")
    return "\n".join([*lines, f"report: {state.work / 'report.json'}"])


def _describe_limits(verified: Sequence[Lane]) -> Iterator[str]:
    """Say what the check left out for these wheels."""
    reasons = (why for lane in verified for why in lane.unchecked)
    if reasons_text := "; ".join(dict.fromkeys(reasons)):
        yield f"Not checked: {reasons_text}."
    if any(lane.binaries and not lane.options.test for lane in verified):
        yield "No test ran (--test), so the compiled code was loaded but never called."


def _choose_log(result: StepResult) -> str:
    """Return the log that the evidence's line numbers refer to. It may be an earlier step's."""
    quoted = (e.source for f in result.report.findings[:1] for e in f.evidence if e.line)
    return next(quoted, None) or read_run_details(result.report.details).log or str(result.log)


def _step_to_json(name: str, result: StepResult) -> dict[str, Any]:
    kept = {} if result.status == "failed" else result.report.details
    return {
        **{key: value for key, value in kept.items() if key not in ("folder", "suspect", "logs")},
        "name": name,
        "status": result.status,
        "seconds": round(result.seconds, 3),
        "log": str(result.log),
        "problems": [finding.identity for finding in result.report.findings],
    }


def _lane_to_json(lane: Lane) -> dict[str, Any]:
    tested = lane.results["test"].report.to_json() if "test" in lane.results else {}
    return {
        "python": lane.label,
        "version": lane.python.full_version,
        "executable": lane.python.executable,
        "installer": lane.installer.name,
        "verified": lane.published is not None,
        "wheel": lane.published and str(lane.published),
        "sha256": lane.published and lane.wheel_digest,
        "steps": [_step_to_json(name, result) for name, result in lane.results.items()],
        "tests": tested.get("tests", []),
        "test_counts": tested.get("test_counts"),
    }
