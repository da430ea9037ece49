"""`buildmedic run`."""

import contextlib
import sys
from typing import Any

import click

from buildmedic.cli import completion, say
from buildmedic.cli.build_console import handle_termination, make_console
from buildmedic.cli.history_options import Recording, job_options
from buildmedic.cli.options import (
    expect_option,
    fix_options,
    ignore_option,
    python_option,
    rules_option,
    time_option,
)
from buildmedic.cli.output import Output, report_options
from buildmedic.formats.run_details import read_run_details
from buildmedic.model import UsageError
from buildmedic.repair.run import MAX_ATTEMPTS, STALL_SECONDS, run


@click.command(
    "run",
    short_help="Build under watch; repair and retry.",
    context_settings={"allow_interspersed_args": False},
)
@click.argument(
    "words",
    metavar="-- COMMAND...",
    nargs=-1,
    type=click.UNPROCESSED,
    shell_complete=completion.files,
)
@fix_options(default=False)
@click.option(
    "--allow-user-install",
    is_flag=True,
    help="Like --allow-install, but only into your environment and directories, never the system.",
)
@click.option("--dry-run", is_flag=True, help="Build once, and show what --fix would try.")
@click.option("--check", metavar="CMD", help="Shell command that must pass after the build.")
@expect_option
@click.option(
    "--verify/--no-verify",
    default=True,
    help="Check what was built or installed, which imports it [on].",
)
@python_option("the command's own")
@click.option(
    "--max-attempts",
    metavar="N",
    default=MAX_ATTEMPTS,
    help=f"Maximum number of builds [{MAX_ATTEMPTS}].",
)
@time_option("--timeout", "Stop an attempt after this long")
@time_option("--stall-after", "Show what is running after this long without output", STALL_SECONDS)
@click.option("--quiet", "-q", is_flag=True, help="Show a progress bar instead of the output.")
@click.option(
    "--log", metavar="FILE", shell_complete=completion.files, help="Save the build's output here."
)
@click.option(
    "--strict", is_flag=True, help="Exit with 1 if the build passes but its result is wrong."
)
@rules_option
@ignore_option
@report_options
@job_options
def command(
    output: Output, recording: Recording, words: tuple[str, ...], strict: bool, **options: Any
) -> int:
    """Run a build and diagnose it; with --fix, repair it and retry.

    The command keeps its output, input, signals and exit code. The diagnosis follows its output,
    or one line if nothing is wrong.

    \b
    Examples:
      buildmedic run -- make -j8
      buildmedic run --quiet --timeout 2h -- bazel build //...
      buildmedic run --fix --expect pkg._C -- pip install .
      buildmedic run --fix --yes --allow-install -- pip install psycopg2
    """
    if not words:
        raise UsageError("give the build command after two dashes: buildmedic run -- make")
    output.protect(options["log"])
    for flag in ("--yes", "--allow-install", "--allow-user-install", "--allow-patch"):
        # `build` rejects this, but here the wrapped command must still run.
        if options[flag[2:].replace("-", "_")] and not (options["fix"] or options["dry_run"]):
            say(f"{flag} has no effect without --fix")
    # A machine-readable report must be the only thing on standard output.
    shared = output.format == "text" or output.file is not None
    shown = make_console(
        output_to=sys.stdout if shared else sys.stderr, quiet=options["quiet"], foreground=True
    )
    # A signal between attempts must also stop probes and restore modification times.
    handle_termination(lambda number, _: sys.exit(128 + number))
    report = recording.store(run(words, console=shown, **options))
    details = read_run_details(report.details)
    status = details.exit_status
    if details.open_line and output.format == "text" and not output.file:
        with contextlib.suppress(OSError):
            click.echo()
    try:
        output.write(report)
    except UsageError as error:  # the build's exit code matters more
        say(str(error))
    if status >= 1 << 31:  # a crash on Windows, where Python's own exit code must be signed
        return status - (1 << 32)
    return status or int(strict and report.verdict == "suspect")
