"""What `explain` adds on request: times and passed tests.

Each of these needs more of a long log than its excerpt, so each watches the bytes go by.
"""

from collections.abc import Sequence
from dataclasses import replace

from buildmedic.catalog import Catalog
from buildmedic.diagnose.explain import each_log, judge_log, merged
from buildmedic.diagnose.timing import with_timing
from buildmedic.logs.lines import Lines
from buildmedic.logs.skim import Skim, decoded
from buildmedic.logs.sources import Input, Progress
from buildmedic.logs.test_output import read_tests
from buildmedic.logs.timing.stopwatch import Stopwatch
from buildmedic.model import Facts, Report


def explain_closely(
    inputs: Sequence[Input],
    catalog: Catalog,
    facts: Facts | None,
    exit_status: int | None,
    progress: Progress | None,
    *,
    timing: bool,
    passed_tests: bool,
) -> Report:
    def fresh() -> tuple[Stopwatch, Skim]:
        return Stopwatch(), Skim(("PASSED", " Passed ", " OK ]", "FAILED", "RERUN", "***"))

    def watch(data: bytes) -> None:
        for watcher in watchers:
            watcher.feed(data)

    watchers, reports, times, tests = fresh(), [], [], []
    for log in each_log(inputs, catalog, progress, watch):
        reports.append(judge_log(log, catalog, facts, exit_status))
        times += watchers[0].times(log)
        lines = Lines(decoded(watchers[1].rows())) if log.excerpt else log.lines
        tests += [entry.result for entry in read_tests(lines).entries]
        watchers = fresh()
    report = merged(reports)
    if passed_tests:
        passed = [{"name": t.name, "seconds": t.seconds} for t in tests if t.status == "passed"]
        report = replace(report, details={**report.details, "passed_tests": passed})
    return with_timing(report, times, tests) if timing else report
