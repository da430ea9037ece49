"""`--job` of `run` and `build`: store a build that has just finished."""

import time
import uuid
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from buildmedic.formats.run_details import read_run_details
from buildmedic.history import database
from buildmedic.history.add import history_add
from buildmedic.history.inputs import explain_log
from buildmedic.history.job_names import make_job_name
from buildmedic.model import BuildmedicError, InputError, Report, StrPath


def check_recording(job: str, db: StrPath | None) -> Path:
    """Validate the job and the history before the build starts. Return the history's path."""
    make_job_name(job)
    path = database.locate(db)
    database.check_writable(path)
    return path


def history_record(report: Report, job: str, db: StrPath | None = None) -> Report:
    """Store a report of `run` or `build` as a run of `job`, and return it marked as such.

    Its `details` gain `job`, `run_id`, `started`, and the `steps`, `passed_tests` and `versions` of
    its log, so that the saved JSON can be added to another history. If the history cannot be
    written, the report gets a gap. An interrupted build is not stored.
    """
    details = read_run_details(report.details)
    if details.interrupted:
        return replace(report, gaps=(*report.gaps, "An interrupted run is not stored in history."))
    if details.run_id is None:
        started = time.time() - (details.seconds or 0)
        moment = datetime.fromtimestamp(started, timezone.utc).isoformat(timespec="milliseconds")
        marks = {"run_id": uuid.uuid4().hex, "started": moment}
        report = _add_log_details(report, details.log)
        report = replace(report, details={**report.details, **marks})
    report = replace(report, details={**report.details, "job": make_job_name(job)})
    try:
        history_add(report, db=db)
    except BuildmedicError as error:
        return replace(report, gaps=(*report.gaps, f"This run is not stored in history: {error}"))
    return report


def _add_log_details(report: Report, log: str) -> Report:
    if not Path(log).is_file():
        return report
    try:
        seen = explain_log(Path(log)).details
    except InputError:  # a command may print nothing
        return report
    wanted = ("steps", "passed_tests", "versions")
    found: dict[str, Any] = {key: seen[key] for key in wanted if seen.get(key)}
    return replace(report, details={**found, **report.details})
