"""`buildmedic build`."""

import contextlib
import os
import signal
import sys
from collections.abc import Callable
from typing import Any

import click

from buildmedic.cli import INTERRUPTED
from buildmedic.cli.configured import Configured
from buildmedic.cli.recording import Record, job_options
from buildmedic.cli.reporting import Output, report_options
from buildmedic.cli.rules import ignore_option, rules_option
from buildmedic.model.scrubbing import scrub
from buildmedic.pipeline.command import Interrupted, build
from buildmedic.render.progress import ProgressBar
from buildmedic.repair.console import Console

_ANY_GPU = "any"


def _flag(*names: str, help: str) -> Callable[[Any], Any]:
    """None while it is not given, so that `[tool.buildmedic]` can set it."""
    return click.option(*names, is_flag=True, default=None, help=help)


def _many(*names: str, metavar: str, help: str) -> Callable[[Any], Any]:
    return click.option(*names, metavar=metavar, multiple=True, help=help)


@click.command(
    "build", cls=Configured, short_help="Wheels for these interpreters, verified and tested."
)
@click.argument("source", required=False)
@_many("--python", "-p", metavar="P", help="A path or a version; repeat it [python on PATH].")
@click.option("--out", "-o", metavar="DIR", help="Where verified wheels go [dist].")
@_many("--expect", metavar="MODULE[:NAME]", help="It must import from the installed wheel.")
@click.option(
    "--expect-cuda",
    metavar="[ARCHS]",
    is_flag=False,
    flag_value=_ANY_GPU,
    help="The wheel must hold GPU code, which runs on each of ARCHS (8.0,9.0).",
)
@_many("--optional", metavar="MODULE", help="A declared extension that may be absent.")
@click.option("--test", metavar="CMD", help="A shell command that tests the installed wheel.")
@_many("--test-requires", metavar="REQ", help="Install this for the tests.")
@click.option("--retries", metavar="N", type=int, help="Run failing tests up to N more times [0].")
@_flag("--fix", help="Apply fixes to a failing build, as `run --fix` does.")
@_flag("--yes", "-y", help="Grant the fixes that need consent.")
@_flag("--allow-install", help="Let a fix install a package from our tables.")
@_flag(
    "--no-isolation",
    "--no-build-isolation",
    help="Build with the interpreter's own packages, such as its torch.",
)
@_many("--config-setting", "-C", metavar="KEY=VALUE", help="Pass this to the build backend.")
@click.option("--build-command", metavar="CMD", help="A shell command that leaves a wheel.")
@_many("--build-requires", metavar="REQ", help="Install this for --build-command.")
@click.option("--wheel-dir", metavar="DIR", help="Where --build-command leaves its wheel.")
@click.option("--jobs", "-j", metavar="N", type=int, help="Parallel compiles [what memory allows].")
@click.option("--timeout", metavar="TIME", help="Stop any one command after 90s, 45m, 2h.")
@_flag("--no-repair", help="Do not run auditwheel.")
@_many("--exclude-library", metavar="NAME", help="Never bundle this library.")
@_many("--bundle-library", metavar="NAME", help="Bundle this library from the build tree.")
@click.option("--installer", metavar="[auto|uv|pip]", help="auto takes uv if it is there.")
@click.option("--wheelhouse", metavar="DIR", help="Keep the dependencies' wheels here.")
@click.option("--work-dir", metavar="DIR", help="Keep builds and logs here [the user's cache].")
@_flag("--fresh", help="Run every step, even if its inputs are unchanged.")
@_flag("--verbose", "-v", help="Show the output of builds and tests as it comes.")
@rules_option
@ignore_option
@report_options
@job_options
def command(
    output: Output, record: Record, source: str | None, expect_cuda: str | None, **options: Any
) -> int:
    """Build wheels, and show that they work.

    SOURCE is a folder (the current one by default), an sdist, a git URL or a requirement. For each
    interpreter: check the machine, provide the dependencies, build a copy of the source, audit the
    wheel, import it in a clean environment, and test it. Only wheels that pass reach the output
    folder. Each option can also stand in [tool.buildmedic].

    \b
    Examples:
      buildmedic build --python 3.11 --python 3.12 --test "pytest tests" --retries 2
      buildmedic build psutil==7.0.0 --out wheels
      buildmedic build --no-isolation --expect pkg._C --expect-cuda 8.0,9.0
      buildmedic build --build-command "bazel build //:wheel" --wheel-dir bazel-bin
    """
    if source is None and expect_cuda and expect_cuda != _ANY_GPU and os.path.exists(expect_cuda):
        source, expect_cuda = expect_cuda, _ANY_GPU  # --expect-cuda SOURCE
    bar = ProgressBar(sys.stderr)

    def notify(line: str) -> None:
        bar.show(None)
        with contextlib.suppress(OSError):  # losing the progress lines must not stop the build
            click.echo(f"buildmedic: {scrub(line)[:1000]}", err=True)

    def ask(question: str) -> bool:
        return click.confirm(f"buildmedic: {scrub(question)}", err=True)

    console = Console(
        stdout=sys.stderr.buffer,
        stderr=sys.stderr.buffer,
        notify=notify,
        progress=None if options["verbose"] else bar.show,
        ask=ask if sys.stdin and sys.stdin.isatty() and sys.stderr.isatty() else None,
    )
    _interrupt_on_termination()
    cuda = True if expect_cuda == _ANY_GPU else expect_cuda
    try:
        return output.write(record(build(source, expect_cuda=cuda, console=console, **options)))
    except Interrupted as interrupted:
        output.write(interrupted.report)
        return INTERRUPTED


def _interrupt_on_termination() -> None:
    """A cancelled CI job then gets its report, as Ctrl-C does. nohup stays in force."""
    for name in ("SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
