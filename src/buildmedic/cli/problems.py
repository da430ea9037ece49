"""buildmedic problems"""

import click

from buildmedic.cli.reporting import Output, report_options
from buildmedic.cli.rules import rules_option
from buildmedic.diagnose.problems import problems


@click.command("problems", short_help="What does buildmedic know, and what does this id mean?")
@click.argument("words", nargs=-1, metavar="[ID | WORDS...]")
@rules_option
@report_options
def command(words: tuple[str, ...], rules: tuple[str, ...], output: Output) -> int:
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
