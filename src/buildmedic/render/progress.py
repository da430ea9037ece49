"""A build's progress: a bar on a terminal, and an occasional line anywhere else."""

import contextlib
import time
from typing import TYPE_CHECKING, TextIO

from buildmedic.model.amounts import rough_duration
from buildmedic.render.terminal import clip
from buildmedic.repair.progress import Progress

if TYPE_CHECKING:
    import rich.progress

_SECONDS_BETWEEN_LINES = 30
_WIDEST_ACTIVITY = 70


def progress_text(progress: Progress) -> str:
    count = ""
    if progress.total:
        count = (
            f"{progress.done}%" if progress.total == 100 else f"{progress.done}/{progress.total}"
        )
    left = progress.seconds_left
    time_left = f"about {rough_duration(max(1, round(left)))} left" if left else ""
    activity = clip(progress.activity, _WIDEST_ACTIVITY)
    return ", ".join(filter(None, [count, time_left, activity])) or "still running"


class ProgressBar:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._bar: rich.progress.Progress | None = None
        self._written = time.monotonic()

    def show(self, progress: Progress | None) -> None:
        """None takes the bar away."""
        if progress is None:
            if self._bar:
                self._bar.stop()
            self._bar = None
        elif self._stream.isatty():
            self._draw(progress)
        elif time.monotonic() - self._written >= _SECONDS_BETWEEN_LINES:
            self._written = time.monotonic()
            with contextlib.suppress(OSError):
                print(f"buildmedic: {progress_text(progress)}", file=self._stream, flush=True)

    def _draw(self, progress: Progress) -> None:
        if self._bar is None:
            self._bar = self._start()
        task = self._bar.tasks[0]
        task.total = progress.total  # `update` cannot take a total away again
        text = progress_text(progress)
        self._bar.update(task.id, completed=progress.done or 0, description=text, refresh=True)

    def _start(self) -> "rich.progress.Progress":
        from rich import console, progress, table

        text = table.Column(no_wrap=True, overflow="ellipsis", ratio=1)
        bar = progress.Progress(
            progress.BarColumn(24),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.description}", markup=False, table_column=text),
            console=console.Console(file=self._stream, markup=False, highlight=False),
            auto_refresh=False,
            transient=True,
            expand=True,
        )
        bar.add_task("", total=None)
        bar.start()
        return bar
