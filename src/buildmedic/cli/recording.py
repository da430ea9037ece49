"""The options by which `run` and `build` store themselves in history."""

import functools
from collections.abc import Callable
from typing import Any

import click

from buildmedic.cli.reporting import Output
from buildmedic.model import Report, UsageError

Record = Callable[[Report], Report]


def job_options(function: Callable[..., int]) -> Callable[..., int]:
    """Add --job and --db, which reach the command as `record: Record`."""

    @click.option("--job", metavar="NAME", help="Store this run in history, as one of this job.")
    @click.option("--db", metavar="FILE", help="The history for --job [in your data folder].")
    @functools.wraps(function)
    def command(output: Output, job: str | None, db: str | None, **options: Any) -> int:
        if job is None:
            if db is not None:
                raise UsageError("--db says where --job records; give the job a name too")
            return function(output=output, record=lambda report: report, **options)
        from buildmedic.history.recording import check_recording, history_record

        spare_history(db, output)
        check_recording(job, db)
        record = functools.partial(history_record, job=job, db=db)
        return function(output=output, record=record, **options)

    return command


def spare_history(db: str | None, output: Output) -> None:
    from buildmedic.history.database import locate

    if output.file and output.file.resolve() == locate(db).resolve():
        raise UsageError(f"--output would overwrite the history {output.file}")
