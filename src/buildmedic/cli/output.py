"""The report options of every command, and writing the report."""

import functools
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import click

from buildmedic.cli import PIPE_CLOSED, completion
from buildmedic.formats.files import write_atomically
from buildmedic.model import Report, UsageError
from buildmedic.render import FORMATS, Style, render

_DEFAULT_WIDTH = 100


class Output(NamedTuple):
    """Where a report goes, and in which format."""

    format: str
    file: Path | None
    show_all: bool
    show_why: bool

    def protect(self, *inputs: str | Path | None) -> None:
        """Raise `UsageError` if the report would overwrite one of these files."""
        for given in filter(None, inputs):
            if self.file and not _is_stream(self.file) and _same_file(self.file, given):
                raise UsageError(f"--output would overwrite {given}")

    def write(self, report: Report) -> int:
        """Write the report, and return the exit code."""
        # JSON has no style, and a script may start us for many small logs.
        text = render(report, self.format, None if self.format == "json" else self.style())
        if self.file:
            _write_file(self.file, text)
            return report.exit_status
        try:
            encoding = sys.stdout.encoding if self.format == "text" else "utf-8"
            sys.stdout.flush()
            sys.stdout.buffer.write(text.encode(encoding, "replace"))
            sys.stdout.buffer.flush()
        except OSError as error:
            # Python flushes again on exit, and would print a second error.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            if isinstance(error, BrokenPipeError):
                return PIPE_CLOSED
            raise UsageError(f"cannot write the report: {error.strerror}") from None
        return report.exit_status

    def style(self) -> Style:
        terminal = not self.file and sys.stdout.isatty()
        has_width = terminal or "COLUMNS" in os.environ
        return Style(
            width=_read_width() if has_width else _DEFAULT_WIDTH,
            colour=terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb",
            unicode=bool(self.file) or sys.stdout.encoding.lower().startswith("utf"),
            show_all=self.show_all,
            show_why=self.show_why,
            wrap_titles=has_width,
        )


def _read_width() -> int:
    import shutil  # slow to import

    return max(40, shutil.get_terminal_size((_DEFAULT_WIDTH, 24)).columns)


def _same_file(one: Path, other: str | Path) -> bool:
    return os.path.realpath(one) == os.path.realpath(other)


def _is_stream(path: Path) -> bool:
    """Return whether this is a device, a pipe, or a descriptor that the shell opened."""
    by_descriptor = str(path).startswith(("/dev/std", "/dev/fd/", "/proc/self/fd/"))
    return by_descriptor or (os.path.exists(path) and not os.path.isfile(path))


def _check_report_file(name: str | None) -> Path | None:
    """Validate --output before the work starts, so that a mistake does not waste a build."""
    if name is None or name == "-":
        return None
    path, directory = Path(name), os.path.dirname(os.path.realpath(name))
    if os.path.isdir(path) or name.endswith(os.sep):
        raise UsageError(f"cannot write {path}: it is a directory")
    if not _is_stream(path):
        if not os.path.isdir(directory):
            raise UsageError(f"cannot write {path}: its directory does not exist")
        if not os.access(directory, os.W_OK | os.X_OK):
            raise UsageError(f"cannot write {path}: its directory is not writable")
    return path


def _write_file(path: Path, text: str) -> None:
    try:
        if _is_stream(path):
            with path.open("ab") as stream:
                stream.write(text.encode())
        else:
            write_atomically(path.resolve(), text.encode())
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None


def report_options(function: Callable[..., int]) -> Callable[..., int]:
    """Add the shared options, which reach the command as `output: Output`."""

    @click.option("--json", "as_json", is_flag=True, help="Short for --format json.")
    @click.option(
        "--format",
        metavar="FORMAT",
        type=click.Choice(list(FORMATS)),
        help=f"One of {', '.join(FORMATS)} [text].",
    )
    @click.option(
        "--output",
        metavar="FILE",
        shell_complete=completion.files,
        help="Write the report here [standard output].",
    )
    @click.option(
        "--all", "show_all", is_flag=True, help="Show everything, including follow-on errors."
    )
    @click.option("--why", "show_why", is_flag=True, help="Show the reason for each decision.")
    @functools.wraps(function)
    def command(
        as_json: bool,
        format: str | None,
        output: str | None,
        show_all: bool,
        show_why: bool,
        **options: Any,
    ) -> int:
        if as_json and format not in (None, "json"):
            raise UsageError(f"--json and --format {format} cannot be used together")
        chosen = format or "text"
        if as_json:
            chosen = "json"
        return function(
            output=Output(chosen, _check_report_file(output), show_all, show_why), **options
        )

    return command
