"""Reduce a report to the run that is stored, and merge the parts of one run."""

import json
from collections.abc import Sequence
from dataclasses import replace

from buildmedic.diagnose.explain.saved_versions import versions_from_json, versions_to_json
from buildmedic.formats.run_details import RunDetails, Timing, read_run_details, read_seconds
from buildmedic.history.causes import extract_causes
from buildmedic.history.masking import make_storable
from buildmedic.history.run_times import parse_time
from buildmedic.history.runs import Cause, Listed, Result, Run
from buildmedic.model import Report
from buildmedic.model.findings import normalise_subject
from buildmedic.model.gaps import GapKind, has_gap
from buildmedic.model.report import WORST_FIRST
from buildmedic.model.secret_search import read_secret_variables

WHOLE_RUN = "the whole run"
_WORST_STATUS_FIRST = ("failed", "timeout", "flaky", "passed")


def make_run(report: Report, job: str, digest: str, source: str) -> Run:
    secrets = read_secret_variables()
    details = read_run_details(report.details)
    listed = _find_listed(report, details)
    run = Run(job, digest, make_storable(source, secrets), report.verdict, listed)
    if (started := parse_time(details.started)) is not None:
        run.time, run.time_from = started, "content"
    for name, seconds in _list_steps(report, details):
        if seconds is not None:
            name = normalise_subject(make_storable(name, secrets))
            run.steps[name] = run.steps.get(name, 0) + seconds
    for name, seconds in details.passed_tests:
        run.results[make_storable(name, secrets)] = Result("passed", seconds)
    if (versions := versions_from_json(details.versions)) and versions.values:
        masked = versions_to_json(versions, lambda text: make_storable(text, secrets))
        run.versions = json.dumps(masked, separators=(",", ":"))
    causes, positions = extract_causes(report)
    run.causes = [
        Cause(*(make_storable(v, secrets) if isinstance(v, str) else v for v in cause))  # type: ignore[arg-type]
        for cause in causes
    ]
    for test in report.tests:
        result = Result(test.status, read_seconds(test.seconds), positions.get(test.name))
        _keep_worse(run, make_storable(test.name, secrets), result)
    if run.listed == "failures" and run.broke_in_the_build:
        run.listed = "some"  # with --keep-going, only the tests that were built have run
    return run


def merge_runs(parts: Sequence[Run], digest: str, source: str) -> Run:
    """Merge the log, shards and test reports of one run."""
    # A part that does not show a result must not hide one that does.
    parts = sorted(parts, key=lambda p: (p.verdict == "unknown", WORST_FIRST.index(p.verdict)))
    earliest = min(parts, key=lambda part: (part.time_from != "content", part.time))
    source = make_storable(source, read_secret_variables())
    run = replace(earliest, digest=digest, source=source, causes=[], results={}, steps={})
    run.verdict = parts[0].verdict
    run.versions = max((part.versions for part in parts), key=len)
    order: tuple[Listed, ...] = ("all", "failures", "some")
    run.listed = min((part.listed for part in parts), key=order.index)
    positions: dict[str, int] = {}
    for part in parts:
        for cause in part.causes:
            if positions.setdefault(cause.key, len(run.causes)) == len(run.causes):
                run.causes.append(cause)
        for name, result in part.results.items():
            moved = None if result.cause is None else positions[part.causes[result.cause].key]
            _keep_worse(run, name, result._replace(cause=moved))
        for name, seconds in part.steps.items():
            run.steps[name] = max(run.steps.get(name, 0), seconds)
    return run


def _keep_worse(run: Run, name: str, result: Result) -> None:
    old = run.results.setdefault(name, result)
    if _WORST_STATUS_FIRST.index(result.status) < _WORST_STATUS_FIRST.index(old.status):
        run.results[name] = result
    elif old.seconds is None:
        run.results[name] = old._replace(seconds=result.seconds)


def _find_listed(report: Report, details: RunDetails) -> Listed:
    if details.passed_tests or any(t.status == "passed" for t in report.tests):
        return "all"
    if has_gap(report.gaps, GapKind.HIDDEN_FAILURES):
        return "some"
    return "failures" if report.tests or report.verdict in ("passed", "suspect") else "some"


def _list_steps(report: Report, details: RunDetails) -> tuple[Timing, ...]:
    if report.command == "run" and not details.steps:
        return (Timing(WHOLE_RUN, details.seconds), *details.build_steps)
    return (*details.steps, *details.build_steps)
