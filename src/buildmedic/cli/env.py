"""`buildmedic env`."""

import sys
from typing import Any

import click

import buildmedic
from buildmedic.cli.options import ignore_option, python_option
from buildmedic.cli.output import Output, report_options


@click.group("env", short_help="Check an environment, or plan and create one for old pins.")
def command() -> None:
    """Check an installed environment, or plan and create one that fits a list of requirements.

    \b
    Examples:
      buildmedic env check
      buildmedic env plan requirements.txt
    """


source_argument = click.argument("source", required=False, type=click.Path(readable=False))
version_option = click.option(
    "--python", "-p", metavar="VERSION", help="Python to use, such as 3.8 [the newest that fits]."
)
before_option = click.option(
    "--before", metavar="DATE", help="Take no release after this day [that of the newest pin]."
)
pin_option = click.option(
    "--pin",
    metavar="REQUIREMENT",
    multiple=True,
    help="Use this in place of the list's own requirement (repeatable).",
)
without_option = click.option(
    "--without", metavar="NAME", multiple=True, help="Leave this out of the list (repeatable)."
)


@command.command("check", short_help="What is broken in this environment?")
@click.argument(
    "code", metavar="[SCRIPT or DIRECTORY]", required=False, type=click.Path(readable=False)
)
@python_option()
@ignore_option
@report_options
def check(code: str | None, python: str | None, ignore: tuple[str, ...], output: Output) -> int:
    """Find everything that is broken in an installed environment, grouped by cause.

    Given a script, a notebook or a directory, check only what it imports. That code is read, never
    run. Installed packages are imported in a subprocess.

    \b
    Examples:
      buildmedic env check --python .venv
      buildmedic env check train.py
    """
    output.protect(code)
    return output.write(buildmedic.env_check(code, python=python, ignore=ignore))


@command.command("plan", short_help="Which Python, releases and toolchain fit these requirements?")
@source_argument
@version_option
@before_option
@pin_option
@without_option
@report_options
def plan(source: str | None, output: Output, **options: Any) -> int:
    """Say which Python, added pins, date bound and toolchain fit some requirements, and why.

    SOURCE is a requirements file, environment.yml, pyproject.toml, setup.py or a directory. Nothing
    is installed, and no package's code is run.

    \b
    Examples:
      buildmedic env plan requirements.txt
    """
    output.protect(source)
    return output.write(buildmedic.env_plan(source, **options))


@command.command("create", short_help="Make that environment, and prove that it imports.")
@source_argument
@click.option(
    "--prefix", metavar="DIR", required=True, help="New or empty directory to make it in."
)
@click.option("--yes", "-y", is_flag=True, help="Create it without asking.")
@version_option
@before_option
@pin_option
@without_option
@click.option("--max-attempts", metavar="N", default=4, help="Maximum number of plans to try [4].")
@report_options
def create(source: str | None, output: Output, **options: Any) -> int:
    """Make the environment that `env plan` describes, without root, and import what was asked for.

    It brings the Python, compilers, libraries and CUDA toolkit that this machine lacks. After a
    failure it tightens the plan and tries again. It leaves a lock file and an activation script.

    \b
    Examples:
      buildmedic env create requirements.txt --prefix venv-old --yes
    """
    from buildmedic.cli.build_console import handle_termination, make_console

    output.protect(source)
    handle_termination(lambda number, _: sys.exit(128 + number))
    console = make_console(output_to=sys.stderr, quiet=True)
    return output.write(buildmedic.env_create(source, console=console, **options))
