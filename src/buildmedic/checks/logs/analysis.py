"""Read the logs of some inputs, and analyse each one separately."""

import io
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from buildmedic.catalog import Catalog
from buildmedic.checks.logs.ranking.hits import Build
from buildmedic.checks.logs.ranking.merging import LogReport, merge_logs, merge_reports
from buildmedic.checks.logs.ranking.verdict import analyze_build
from buildmedic.logs import outline
from buildmedic.logs.excerpt import Watch
from buildmedic.logs.input_streams import Input, Progress
from buildmedic.logs.log import Log
from buildmedic.logs.log_reader import read_logs
from buildmedic.model import Report, Situation
from buildmedic.model.gaps import Gap, GapKind
from buildmedic.model.situation import UNKNOWN


def analyze(
    inputs: Sequence[Input],
    catalog: Catalog,
    situation: Situation = UNKNOWN,
    exit_status: int | None = None,
    progress: Progress | None = None,
) -> Report:
    """Return one report for all the logs. Raises `InputError` for an input that is not a log."""
    logs = iter_logs(inputs, catalog, progress)
    reports = [
        LogReport(log.name, bool(log.tests), analyze_log(log, catalog, situation, exit_status))
        for log in logs
    ]
    report = merge_logs(reports, from_directory=has_directory(inputs))
    return with_rerun_commands(report)


def with_rerun_commands(report: Report) -> Report:
    if not report.tests:
        return report
    from buildmedic.checks.logs.ranking.reruns import add_rerun_commands

    return add_rerun_commands(report)


def has_directory(inputs: Sequence[Input]) -> bool:
    return any(isinstance(given, str | os.PathLike) and os.path.isdir(given) for given in inputs)


def analyze_failure(text: str, catalog: Catalog, situation: Situation = UNKNOWN) -> Report:
    """Return the report for the output of a command that failed."""
    return analyze([text_stream(text)], catalog, situation, exit_status=1)


def text_stream(text: str) -> io.BytesIO:
    class Text(io.BytesIO):
        name = "text"

    return Text(text.encode(errors="replace"))


def iter_logs(
    inputs: Sequence[Input],
    catalog: Catalog,
    progress: Progress | None = None,
    watch: Watch | None = None,
) -> Iterator[Log]:
    for given in inputs:
        for log in read_logs(given, lambda: collect_triggers(catalog), progress, watch):
            if not log.tests and "/testlogs/" in log.lines.joined:
                from buildmedic.logs.results.shard_logs import insert_shard_logs

                log = insert_shard_logs(log, inputs)
            yield log
            if log.interrupted:
                return


def collect_triggers(catalog: Catalog) -> list[bytes]:
    from buildmedic.logs.triggers import make_triggers

    return make_triggers(catalog.literals, catalog.custom_literals)


def split_builds(log: Log, catalog: Catalog, situation: Situation = UNKNOWN) -> list[Build]:
    attempts = (
        [outline.BuildAttempt(log.lines, "")] if log.tests else outline.split_attempts(log.lines)
    )
    return [Build(attempt, log.name, catalog, situation, log.tests) for attempt in attempts]


def analyze_log(
    log: Log,
    catalog: Catalog,
    situation: Situation = UNKNOWN,
    exit_status: int | None = None,
    prepare: Callable[[Build], None] | None = None,
) -> Report:
    builds = split_builds(log, catalog, situation)
    if prepare:
        for build in builds:
            prepare(build)
    if log.tests and exit_status is None:
        exit_status = log.tests.exit_status
    report = merge_reports(
        [analyze_build(b, exit_status if b is builds[-1] else None) for b in builds]
    )
    report = replace(report, gaps=(*report.gaps, *log.gaps))
    if log.interrupted:
        text = f"Reading was interrupted at line {log.lines[-1].number:,}; what follows is unknown."
        report = replace(report, gaps=(*report.gaps, Gap(GapKind.INTERRUPTED, text)))
    return report
