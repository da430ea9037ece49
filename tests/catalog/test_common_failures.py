"""The failures that users report most get their own problem, and the known remedy first."""

import re
from pathlib import Path

import pytest

from buildmedic import explain

TEXT = Path(__file__).with_name("common_failures.txt").read_text("utf-8")
PARTS = re.split(r"^== (.*)\n", TEXT, flags=re.MULTILINE)[1:]
FAILURES = [
    pytest.param(heading, log, id=heading.split()[0])
    for heading, log in zip(PARTS[::2], PARTS[1::2], strict=True)
]


@pytest.mark.parametrize(("heading", "log"), FAILURES)
def test_is_named_and_gets_its_remedy_first(heading, log):
    problem, remedy, *bad_advice = heading.split(" | ")
    finding = explain(text=log).findings[0]
    fixes = [f"{fix.summary} {fix.command or ''}" for fix in finding.fixes]
    assert finding.problem == problem
    assert remedy in fixes[0]
    assert [fix for fix in fixes for words in bad_advice if words.lower() in fix.lower()] == []
