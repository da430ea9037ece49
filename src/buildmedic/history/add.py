"""`history add`: store logs, saved reports and test results as runs."""

import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from itertools import groupby
from pathlib import Path
from typing import IO

from buildmedic.formats.quantities import format_count
from buildmedic.history import database, store
from buildmedic.history.input_search import InputItem, find_items
from buildmedic.history.inputs import ReadResult, combine_digests, make_report_run, read_item
from buildmedic.history.job_names import DEFAULT_JOB, make_job_name
from buildmedic.history.run_summary import merge_runs
from buildmedic.history.run_times import find_time_in_name, parse_time, sort_runs
from buildmedic.history.runs import Run
from buildmedic.host.resources import count_usable_cpus
from buildmedic.model import InputError, Report, StrPath, UsageError
from buildmedic.model.scrubbing import scrub_record
from buildmedic.process.second_core import can_fork
from buildmedic.process.workers import map_in_workers

_MOST_ERRORS = 3
_BY_MATRIX = "If they come from the jobs of a matrix, add them with --job '{stem}' or '{folder}'."


def history_add(
    *inputs: StrPath | IO[bytes] | Report,
    db: StrPath | None = None,
    job: str | None = None,
    time: str | None = None,
    one_run: bool = False,
    workers: int | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Report:
    """Store each log, saved report, file of test results or `Report` as a run of a job.

    An input that the job already has changes nothing. `time` (ISO 8601) dates the runs, and
    `one_run` stores all inputs as one. `workers` processes read the files: by default one for each
    core, or none where Python cannot fork. `progress` is called with the files read and their
    total. `InputError` for an unreadable input is raised after the others are stored.
    """
    if not inputs:
        raise UsageError("give at least one log, saved report or file of test results")
    if job is not None:
        make_job_name(job)
    when = parse_time(time)
    if time is not None and when is None:
        raise UsageError(f"--time takes a date or time such as 2026-03-01T02:00Z, not {time!r}")
    if workers is None:
        workers = count_usable_cpus() if can_fork() else 1
    path = database.locate(db)
    database.check_writable(path)
    readings = _read_inputs(inputs, job, workers, progress)
    errors = [reading.error for reading in readings if reading.error]
    runs = [run for reading in readings for run in reading.runs]
    if errors and (one_run or not runs):
        raise InputError(_format_errors(errors))
    if one_run:
        runs = [
            _join_runs(list(parts)) for _, parts in groupby(sort_runs(runs), lambda run: run.job)
        ]
    for run in runs:
        _set_time(run, when)
    runs = sort_runs(runs)
    with database.open_for_writing(path) as connection:
        new = store.insert(connection, runs)
    if errors:
        raise InputError(f"{_format_errors(errors)} (the other inputs are stored)")
    return scrub_record(_make_report(path, runs, new, _list_gaps(readings, runs, job)))


def _read_inputs(
    inputs: Sequence[StrPath | IO[bytes] | Report],
    job: str | None,
    workers: int,
    progress: Callable[[int, int], None] | None,
) -> list[ReadResult]:
    with ExitStack() as stack:
        plan = [step for given in inputs for step in _list_items(given, job, stack)]
        items = [step for step in plan if isinstance(step, InputItem)]
        done: list[ReadResult] = []
        for reading in map_in_workers(read_item, items, workers):
            done.append(reading)
            if progress:
                progress(len(done), len(items))
    results = iter(done)
    found = [(s.directory, next(results)) if isinstance(s, InputItem) else ("", s) for s in plan]
    readings = []
    for directory, group in groupby(found, lambda pair: pair[0]):
        own = [reading for _, reading in group]
        readings += _group_directory(directory, own) if directory else own
    return readings


def _list_items(
    given: StrPath | IO[bytes] | Report, job: str | None, stack: ExitStack
) -> Iterator[InputItem | ReadResult]:
    try:
        if isinstance(given, Report):
            yield ReadResult([make_report_run(given, job, given.command)])
        elif not isinstance(given, str | os.PathLike):
            yield InputItem(_copy_to_file(given, stack), "standard input", job)
        elif os.path.isfile(given) or os.path.isdir(given):
            yield from find_items(Path(given), job)
        else:
            with open(given, "rb") as pipe:
                yield InputItem(_copy_to_file(pipe, stack), os.fspath(given), job)
    except InputError as error:
        yield ReadResult([], error=str(error))
    except OSError as error:
        yield ReadResult([], error=f"{error.filename or 'standard input'}: {error.strerror}")


def _copy_to_file(stream: IO[bytes], stack: ExitStack) -> Path:
    """Copy a stream to a temporary file. It is read twice: for its digest, and to explain it."""
    path = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="buildmedic-")), "input")
    with path.open("wb") as file:
        shutil.copyfileobj(stream, file)
    return path


def _group_directory(directory: str, readings: list[ReadResult]) -> list[ReadResult]:
    """Make each file a run, unless the files are clearly shards of one run."""
    if any(reading.saved for reading in readings):
        return [reading for reading in readings if reading.saved or reading.error]
    runs = [run for reading in readings for run in reading.runs]
    errors = [reading for reading in readings if reading.error]
    if not runs:
        return errors or [ReadResult([], error=f"{directory}: holds no log")]
    names = [name for run in runs for name in run.results]
    are_shards = (
        len({run.job for run in runs}) == 1
        and all(run.source.endswith(".xml") and run.results for run in runs)
        and len(names) == len(set(names))
    )
    if are_shards and len(runs) > 1:
        return errors or [ReadResult([_join_runs(runs, directory)])]
    return readings


def _join_runs(parts: list[Run], source: str = "") -> Run:
    digest = combine_digests({part.digest for part in parts})
    return merge_runs(parts, digest, source or parts[0].source)


def _set_time(run: Run, given: float | None) -> None:
    if given is not None:
        # Two nights can print the very same log. Their times tell them apart.
        run.time, run.time_from, run.digest = given, "given", f"{run.digest}@{given:.0f}"
    elif run.time_from == "added" and (named := find_time_in_name(run.source)) is not None:
        run.time, run.time_from = named, "name"


def _format_errors(errors: Sequence[str]) -> str:
    more = len(errors) - _MOST_ERRORS
    return "; ".join(errors[:_MOST_ERRORS]) + (f"; and {more:,} more" if more > 0 else "")


def _list_gaps(
    readings: Sequence[ReadResult], runs: Sequence[Run], job: str | None
) -> Iterator[str]:
    saved = [run for r in readings if r.saved for run in r.runs if run.job == DEFAULT_JOB]
    distinct = {(run.job, run.digest) for run in runs}
    copies = len({(run.job, run.digest, run.source) for run in runs}) - len(distinct)
    if job is None and len(saved) > 1:
        yield (
            f"{len(saved):,} saved reports name no job, so they count as successive runs of one. "
            + _BY_MATRIX
        )
    elif copies:
        yield (
            f"{format_count(copies, 'input')} had the same content as"
            " another, and counts once. If they "
            f"come from different days, add each with its --time. {_BY_MATRIX}"
        )
    if blank := [r for r in runs if r.verdict == "unknown" and not r.results]:
        others = f" and {len(blank) - 1:,} more" if len(blank) > 1 else ""
        yield f"Whether the build passed cannot be told from {blank[0].source}{others}."


def _make_report(
    path: Path, runs: Sequence[Run], new: Sequence[bool], gaps: Iterator[str]
) -> Report:
    added = [run for run, is_new in zip(runs, new, strict=True) if is_new]
    jobs, known = {run.job for run in added or runs}, len(runs) - len(added)
    where = f"job {min(jobs)}" if len(jobs) == 1 else format_count(len(jobs), "job")
    if added:
        verdicts = Counter(run.verdict for run in added).most_common()
        tally = ", ".join(f"{count:,} {verdict}" for verdict, count in verdicts)
        headline = f"Added {format_count(len(added), 'run')} to {where} ({tally})"
        if known:
            headline += f"; {known:,} already stored"
    else:
        headline = f"Nothing added: {format_count(known, 'run')} already stored in {where}"
    listing = [
        {"job": run.job, **run.to_json(), "verdict": run.verdict, "added": is_new}
        for run, is_new in zip(runs, new, strict=True)
    ]
    return Report(
        "history add",
        "passed",
        gaps=tuple(gaps),
        headline=f"{headline}.\nhistory: {path}",
        details={"db": str(path), "added": len(added), "already_stored": known, "runs": listing},
    )
