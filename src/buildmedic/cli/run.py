"""`buildmedic run`."""

import contextlib
import signal
import sys
from pathlib import Path
from typing import Any

import click

from buildmedic.cli.recording import Record, job_options
from buildmedic.cli.reporting import Output, report_options
from buildmedic.cli.rules import ignore_option, rules_option
from buildmedic.cli.times import as_seconds
from buildmedic.model import UsageError
from buildmedic.model.scrubbing import scrub
from buildmedic.render.progress import ProgressBar
from buildmedic.repair.console import Console
from buildmedic.repair.running import MAX_ATTEMPTS, STALL_SECONDS, run


def _notify(line: str) -> None:
    with contextlib.suppress(OSError):
        click.echo(f"buildmedic: {scrub(line)[:1000]}", file=sys.stderr)


def _ask(question: str) -> bool:
    return click.confirm(f"buildmedic: {scrub(question)}", err=True)


@click.command(
    "run",
    short_help="Build under watch; repair and retry.",
    context_settings={"allow_interspersed_args": False},
)
@click.argument("words", metavar="-- COMMAND...", nargs=-1, type=click.UNPROCESSED)
@click.option("--fix", is_flag=True, help="Apply fixes and build again, until it works.")
@click.option("--yes", "-y", is_flag=True, help="Grant the fixes that need consent.")
@click.option("--allow-install", is_flag=True, help="Let a fix install a package from our tables.")
@click.option("--dry-run", is_flag=True, help="Build once, and show what --fix would try.")
@click.option("--check", metavar="CMD", help="A shell command that must pass after the build.")
@click.option("--expect", metavar="MODULE[:NAME]", multiple=True, help="It must import afterwards.")
@click.option("--python", metavar="P", help="The interpreter built for [the command's own].")
@click.option(
    "--max-attempts",
    metavar="N",
    default=MAX_ATTEMPTS,
    show_default=True,
    help="Most builds to run.",
)
@click.option(
    "--timeout", metavar="TIME", callback=as_seconds, help="Stop an attempt after 90s, 45m, 2h."
)
@click.option(
    "--stall-after",
    metavar="TIME",
    default=f"{STALL_SECONDS:.0f}s",
    show_default=True,
    callback=as_seconds,
    help="Say what is running after this much silence.",
)
@click.option("--quiet", "-q", is_flag=True, help="Show a progress bar in place of the output.")
@click.option(
    "--log", type=click.Path(dir_okay=False, path_type=Path), help="Save the output here."
)
@click.option(
    "--strict", is_flag=True, help="Exit with 1 if the build passes with a wrong product."
)
@rules_option
@ignore_option
@report_options
@job_options
def command(
    output: Output, record: Record, words: tuple[str, ...], strict: bool, **options: Any
) -> int:
    """Build under watch; with --fix, repair and retry.

    The command keeps its output, input, signals and exit status. After it comes the diagnosis, or
    one line if all is well.

    \b
    Examples:
      buildmedic run -- make -j8
      buildmedic run --quiet --timeout 2h -- bazel build //...
      buildmedic run --fix --expect pkg._C -- pip install .
      buildmedic run --fix --yes --allow-install -- pip install psycopg2
    """
    if not words:
        raise UsageError("give the build command after two dashes: buildmedic run -- make")
    # A report for a program must have standard output to itself.
    shared = output.format == "text" or output.file is not None
    bar = ProgressBar(sys.stderr) if options["quiet"] else None
    console = Console(
        stdout=(sys.stdout if shared else sys.stderr).buffer,
        stderr=sys.stderr.buffer,
        notify=_notify,
        progress=bar.show if bar else None,
        ask=_ask if sys.stdin and sys.stdin.isatty() and sys.stderr.isatty() else None,
        foreground=True,
    )
    # Between attempts too, SIGTERM must let probes be ended and files get their dates back.
    if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    report = record(run(words, console=console, **options))
    status: int = report.details["exit_status"]
    if report.details["open_line"] and output.format == "text" and not output.file:
        with contextlib.suppress(OSError):
            click.echo()
    try:
        output.write(report)
    except UsageError as error:  # the build's own status matters more
        _notify(str(error))
    return status or int(strict and report.verdict == "suspect")
