"""`buildmedic imports`."""

import click

from buildmedic.cli.reporting import Output, report_options
from buildmedic.cli.times import as_seconds


@click.command("imports", short_help="Why does this import fail, or lack its compiled part?")
@click.argument("targets", metavar="MODULE[:NAME]...", nargs=-1, required=True)
@click.option(
    "--python",
    metavar="P",
    help="The interpreter: a path, an environment's folder or a version [the python on PATH].",
)
@click.option(
    "--timeout",
    metavar="TIME",
    default="60s",
    callback=as_seconds,
    help="Stop an import after 90s, 5m [60s].",
)
@report_options
def command(targets: tuple[str, ...], python: str | None, timeout: float, output: Output) -> int:
    """Say why an import fails, or succeeds without its compiled part.

    It imports MODULE in a child of your Python, from the current directory, so it runs the
    module's code. With :NAME it also asks for that name. Changes of environment or directory are
    tried before they are recommended.

    \b
    Examples:
      buildmedic imports torch
      buildmedic imports roi_align:crop_gpu_forward
      buildmedic imports cupy --python .venv/bin/python
      buildmedic imports numpy scipy.linalg --python 3.12 --json
    """
    from buildmedic.diagnose.importing.command import imports

    return output.write(imports(targets, python=python, timeout=timeout))
