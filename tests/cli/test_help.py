"""The commands describe themselves alike, and as the README does."""

from pathlib import Path

import pytest
from click.testing import CliRunner

from buildmedic.cli import COMMANDS, group
from support.tools import buildmedic

README = (Path(__file__).parents[2] / "README.md").read_text(encoding="utf-8")


def help_of(*words):
    return CliRunner().invoke(group, [*words, "--help"], terminal_width=78).output


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_is_listed_on_one_line_in_the_readmes_words(name):
    line = next(line for line in help_of().splitlines() if line.startswith(f"  {name} "))
    purpose = line.split(maxsplit=1)[1]
    assert purpose == group.get_command(None, name).short_help
    assert f"| {purpose}" in README


@pytest.mark.parametrize("name", [*COMMANDS, "history add", "history show"])
def test_a_command_gives_examples(name):
    assert f"buildmedic {name}" in help_of(*name.split()).partition("Examples:")[2]


def test_imports_takes_a_time_as_run_does():
    assert buildmedic("imports", "json", "--timeout", "2m").returncode == 0
