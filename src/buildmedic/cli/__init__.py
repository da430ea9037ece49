"""Arguments and exit statuses: a module a command, and no logic."""

import contextlib
import os
import sys
from importlib import import_module
from typing import NoReturn

import click

from buildmedic import __version__
from buildmedic.model import BuildmedicError
from buildmedic.model.scrubbing import scrub

# Each names a module here that has a click `command`. Only the one that runs is imported.
COMMANDS = [
    "explain",
    "doctor",
    "imports",
    "inspect",
    "link",
    "run",
    "build",
    "history",
    "report",
    "problems",
]

WRONG_USAGE = 2
OUR_BUG = 3
INTERRUPTED = 130
PIPE_CLOSED = 141


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"{__name__}.{cmd_name}").command
        return command


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="buildmedic")
def group() -> None:
    """Find why a native package fails to build or import, and what fixes it.

    \b
    Exit status: 0 nothing wrong found, 1 a problem found,
    2 wrong usage or unreadable input, 3 a bug in buildmedic.
    """


def main() -> NoReturn:
    _replace_closed_streams()
    try:
        status = group.main(prog_name="buildmedic", standalone_mode=False)
    except click.ClickException as error:
        with contextlib.suppress(OSError):
            error.show()
        status = WRONG_USAGE
    except (click.Abort, KeyboardInterrupt):
        status = INTERRUPTED
    except BuildmedicError as error:
        status = _refuse(str(error), WRONG_USAGE)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        status = _refuse(f"{place}{error.strerror or error}", WRONG_USAGE)
    except MemoryError:
        status = _refuse("ran out of memory", WRONG_USAGE)
    except Exception as error:
        # Before 3.12, Ctrl-C while a class is being defined arrives wrapped in a RuntimeError.
        if isinstance(error.__cause__, KeyboardInterrupt):
            sys.exit(INTERRUPTED)
        if os.environ.get("BUILDMEDIC_DEBUG"):
            raise
        hint = "this is our bug; BUILDMEDIC_DEBUG=1 shows the traceback to report"
        status = _refuse(f"{type(error).__name__}: {error} ({hint})", OUR_BUG)
    _drop_unwritable_output()
    sys.exit(status or 0)


def _replace_closed_streams() -> None:
    """Under `>&-`, as some daemons start their jobs, Python sets the stream to None."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115


def _drop_unwritable_output() -> None:
    """Python flushes again on exit, and would then print an error and change the exit status."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _refuse(message: str, status: int) -> int:
    with contextlib.suppress(OSError):
        click.echo(f"buildmedic: {' '.join(scrub(message).split())[:1000]}", err=True)
    return status
