"""buildmedic problems"""

from pathlib import Path

import click

from buildmedic.cli.reporting import Output, report_options
from buildmedic.diagnose.problems import problems


@click.command("problems")
@click.argument("words", nargs=-1, metavar="[ID | WORDS...]")
@click.option(
    "--rules",
    multiple=True,
    type=click.Path(path_type=Path),
    help="Add this TOML rule file, or folder of them. May be repeated.",
)
@report_options
def command(words: tuple[str, ...], rules: tuple[Path, ...], output: Output) -> int:
    """List or search the known problems, or explain one.

    \b
    Examples:
      buildmedic problems                          list them all, by topic
      buildmedic problems cuda-arch-unsupported    explain one
      buildmedic problems cudnn version            those that mention both words
      buildmedic problems "cannot find -lcuda"     look up a message
      buildmedic problems --rules team.toml        check a rule file, and list it too
    """
    return output.write(problems(" ".join(words), rules=rules))
