"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
import shutil
import subprocess
import sys

import click
import pytest

from buildmedic import explain
from buildmedic.cli import group
from support.tools import ROOT

PAGES = [
    ROOT / "README.md",
    *sorted((ROOT / "docs").glob("*.md")),
    *sorted(ROOT.glob("examples/*/README.md")),
]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page, language=r"\w*"):
    found = re.findall(r"(?ms)^```(\w*)\n(.*?)^```$", page.read_text(encoding="utf-8"))
    return [text for kind, text in found if re.fullmatch(language, kind)]


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.+)", page.read_text(encoding="utf-8"))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(
        r"\]\((?!\w+:)([\w./-]*)(?:#([\w-]+))?\)", page.read_text(encoding="utf-8")
    ):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_every_command_shown_uses_options_that_exist():
    text = "\n".join(block for page in PAGES for block in blocks(page)).replace("\\\n", " ")
    lines = re.findall(r"(?m)(?:^ *(?:\$ )?|\| )buildmedic (?=[a-z])(.*)", text)
    assert len(lines) > 30
    for line in lines:
        words = shlex.split(re.split(r" (?:--|\||\|\||&&|>) ", line)[0], comments=True)
        command = group
        while isinstance(command, click.Group):
            command = command.get_command(None, words.pop(0))
            assert command, line
        known = {
            name for option in command.params for name in (*option.opts, *option.secondary_opts)
        }
        assert {word.split("=")[0] for word in words if word.startswith("--")} <= {
            *known,
            "--help",
        }, line


def test_the_python_examples_run(tmp_path):
    shutil.copy(ROOT / "examples/logs/torch-extension.log", tmp_path / "build.log")
    printed = ""
    for code in blocks(ROOT / "docs/api.md", "python"):
        done = subprocess.run(
            [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
        )
        assert (done.returncode, done.stderr) == (0, "")
        printed += done.stdout
    assert "torch-api-removed THC/THC.h was removed" in printed


@pytest.mark.parametrize("page", ["catalog-guide.md", "configuration.md"])
def test_the_example_rule_does_what_the_page_says(tmp_path, page):
    (rule,) = [text for text in blocks(ROOT / "docs" / page, "toml") if "[[problem]]" in text]
    (tmp_path / "team.toml").write_text(rule)
    log = "acmecc: error: cannot reach the licence server at lic1.example.org"
    (finding,) = explain(text=log, rules=[tmp_path / "team.toml"]).findings
    assert finding.summary == "The licence server on lic1.example.org does not answer"


def test_the_picture_shows_what_is_printed_today():
    assert (
        subprocess.run([sys.executable, ROOT / "scripts/write_picture.py", "--check"]).returncode
        == 0
    )
