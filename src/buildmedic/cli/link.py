"""`buildmedic link`"""

from pathlib import Path

import click

from buildmedic.cli.reporting import Output, report_options
from buildmedic.diagnose.linking import link


@click.command("link", short_help="Will this link work, and if not, whose fault is it?")
@click.option(
    "--build-dir",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Take the line from this Ninja or CMake build.",
)
@click.argument("words", nargs=-1, metavar="-- COMMAND | [TARGET]")
@report_options
def command(build_dir: Path | None, words: tuple[str, ...], output: Output) -> int:
    """Say whether a link will work, and whose fault it is if not.

    The command is read, never run. It may be gcc, g++, clang, nvcc or ld.
    With --build-dir and no TARGET, the links that have yet to succeed are examined.

    \b
    Examples:
      buildmedic link -- g++ -shared -o libops.so ops.o -L. -lpool
      buildmedic link -- gcc @link.rsp
      buildmedic link --build-dir build torch_cpu
    """
    if build_dir and len(words) == 1:
        return output.write(link(build_dir=build_dir, target=words[0]))
    return output.write(link(words, build_dir=build_dir))
