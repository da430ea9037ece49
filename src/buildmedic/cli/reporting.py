"""The options that every command shares, and writing its report."""

import functools
import os
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from buildmedic.cli import PIPE_CLOSED
from buildmedic.model import Report, UsageError
from buildmedic.render import FORMATS, Style, render


@dataclass(frozen=True, slots=True)
class Output:
    format: str
    file: Path | None
    show_all: bool
    show_why: bool

    def write(self, report: Report) -> int:
        """Write the report, and return the exit status that it calls for."""
        text = render(report, self.format, self.style())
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
        return Style(
            width=max(40, shutil.get_terminal_size((100, 24)).columns),
            colour=terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb",
            unicode=bool(self.file) or sys.stdout.encoding.lower().startswith("utf"),
            show_all=self.show_all,
            show_why=self.show_why,
        )


def _write_file(path: Path, text: str) -> None:
    """A report that cannot be written whole leaves the old file as it was."""
    if path.exists() and not path.is_file():
        path.write_text(text, encoding="utf-8")
        return
    target = path.resolve()
    partial = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        partial.write_bytes(text.encode())
        partial.replace(target)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    finally:
        partial.unlink(missing_ok=True)


def report_options(function: Callable[..., int]) -> Callable[..., int]:
    """Add the shared options, which reach the command as `output: Output`."""

    @click.option("--json", "as_json", is_flag=True, help="Short for --format json.")
    @click.option("--format", type=click.Choice(list(FORMATS)), help="Report format [text].")
    @click.option(
        "--output", type=click.Path(dir_okay=False, path_type=Path), help="Write the report here."
    )
    @click.option("--all", "show_all", is_flag=True, help="Show everything that was folded away.")
    @click.option("--why", "show_why", is_flag=True, help="Show the reason for each decision.")
    @functools.wraps(function)
    def command(
        as_json: bool,
        format: str | None,
        output: Path | None,
        show_all: bool,
        show_why: bool,
        **options: Any,
    ) -> int:
        if as_json and format not in (None, "json"):
            raise UsageError(f"--json and --format {format} ask for different things")
        if output and not output.resolve().parent.is_dir():
            raise UsageError(f"cannot write {output}: its folder does not exist")
        chosen = "json" if as_json else format or "text"
        return function(output=Output(chosen, output, show_all, show_why), **options)

    return command
