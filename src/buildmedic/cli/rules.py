"""The options that change which problems are known."""

import click

rules_option = click.option(
    "--rules",
    metavar="PATH",
    multiple=True,
    type=click.Path(),
    help="A rule file or folder of your own; repeat it.",
)
ignore_option = click.option(
    "--ignore", metavar="ID", multiple=True, help="A problem to pass over; repeat it."
)
