"""A progress bar on standard error, shown on a terminal once reading takes a while."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from buildmedic.logs.sources import Progress

if TYPE_CHECKING:
    import rich.progress

_PATIENCE = 0.5


class _ReadingBar:
    def __init__(self) -> None:
        self._due = time.monotonic() + _PATIENCE
        self._bar: rich.progress.Progress | None = None

    def __call__(self, done: int, total: int | None) -> None:
        if not self._bar and time.monotonic() >= self._due:
            from rich import progress
            from rich.console import Console

            columns = ("reading", progress.BarColumn(), progress.DownloadColumn())
            self._bar = progress.Progress(*columns, console=Console(stderr=True), transient=True)
            self._bar.add_task("", total=total)
            self._bar.start()
        if self._bar:
            self._bar.update(self._bar.task_ids[0], completed=done, total=total)

    def close(self) -> None:
        if self._bar:
            self._bar.stop()


@contextmanager
def reading_progress() -> Iterator[Progress | None]:
    bar = _ReadingBar()
    try:
        yield bar if sys.stderr and sys.stderr.isatty() else None
    finally:
        bar.close()
