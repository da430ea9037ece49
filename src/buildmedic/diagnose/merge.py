"""`buildmedic report` with several saved reports: one report for the jobs of a CI matrix."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from buildmedic.checks.logs.ranking.shared_causes import (
    add_cause_table,
    group_causes,
    shorten_paths,
)
from buildmedic.formats.quantities import format_list
from buildmedic.formats.run_details import read_run_details
from buildmedic.formats.saved_report import load_report, looks_like_report
from buildmedic.model import InputError, Report, StrPath, Table, UsageError
from buildmedic.model.report import worst_verdict
from buildmedic.model.results import add_counts

_HEAD_BYTES = 4096
_MOST_NAMES = 6
_COMMAND = "report"


def merge_reports(*saved: StrPath | Report) -> Report:
    """Merge the reports of several jobs. Each cause appears once, with the jobs that it hit.

    Each argument is a report, a file that `--json` saved, or a directory of such files. A job is
    named as its report names it, or else by its path. `details["causes"]` lists the causes with
    their `jobs`. Raises `InputError` for a file that is not a report, or a directory with none.
    """
    if not saved:
        raise UsageError("give at least one saved report")
    jobs = _name_jobs(list(_load_all(saved)))
    findings = (
        replace(finding, attempt=_format_jobs(names)) for finding, names in group_causes(jobs)
    )
    gaps: dict[str, list[str]] = {}
    for name, report in jobs.items():
        for gap in report.gaps:
            gaps.setdefault(gap, []).append(name)
    rows = tuple((name, report.verdict, report.command) for name, report in jobs.items())
    merged = Report(
        _COMMAND,
        worst_verdict(report.verdict for report in jobs.values()),
        tuple(findings),
        tests=tuple(
            replace(test, name=f"{test.name} ({name})")
            for name, report in jobs.items()
            for test in report.tests
        ),
        test_counts=add_counts(report.test_counts for report in jobs.values()),
        gaps=tuple(f"{gap} ({_format_jobs(names)})" for gap, names in gaps.items()),
        blocks=(Table("Jobs", ("job", "verdict", "command"), rows),),
    )
    return add_cause_table(merged, jobs, "job")


def _format_jobs(names: Sequence[str]) -> str:
    return f"{'jobs' if names[1:] else 'job'} {format_list(names, _MOST_NAMES)}"


def _load_all(saved: Sequence[StrPath | Report]) -> Iterator[tuple[str, Report]]:
    """Yield each report once, with its path, or with "" if it has none."""
    seen = set()
    for given in saved:
        if isinstance(given, Report):
            yield "", given
            continue
        found = _load_directory(given) if os.path.isdir(given) else {given: load_report(given)}
        for path, report in found.items():
            if (real := os.path.realpath(path)) not in seen:
                seen.add(real)
                yield os.path.abspath(path), report


def _load_directory(directory: StrPath) -> Mapping[StrPath, Report]:
    """Skip other JSON files, and the result of an earlier merge, which would count twice."""
    reports: dict[StrPath, Report] = {}
    for path in sorted(filter(Path.is_file, Path(directory).rglob("*.json"))):
        try:
            with path.open("rb") as file:
                head = file.read(_HEAD_BYTES)
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None
        # An empty file is what a job that was killed leaves, and must not pass for no job.
        if (looks_like_report(head) or not head) and (
            report := load_report(path)
        ).command != _COMMAND:
            reports[path] = report
    if not reports:
        raise InputError(f"{directory}: holds no buildmedic report (save one with --json)")
    return reports


def _name_jobs(loaded: Sequence[tuple[str, Report]]) -> dict[str, Report]:
    paths = [path.removesuffix(".json") for path, _ in loaded if path]
    # Downloaded artifacts are directories that each hold a file of the same name.
    if len(paths) > 1 and len(set(map(os.path.basename, paths))) == 1:
        paths = list(map(os.path.dirname, paths))
    short, times = iter(shorten_paths(paths)), Counter[str]()
    jobs = {}
    for number, (path, report) in enumerate(loaded, 1):
        name = (next(short) if path else "") or str(number)
        name = read_run_details(report.details).job or name
        times[name] += 1
        jobs[f"{name} #{times[name]}" if name in jobs else name] = report
    return jobs
