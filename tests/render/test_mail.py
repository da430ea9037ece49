import email
import email.policy
from dataclasses import replace

import pytest

from buildmedic import UsageError
from buildmedic.render import render
from support.reports import CAUSE, FULL, HOSTILE, MESSAGE, PASSED, filled_with


def received(report):
    return email.message_from_bytes(
        render(report, "email").encode("ascii"), policy=email.policy.strict
    )


@pytest.fixture(autouse=True)
def no_addresses(monkeypatch):
    for name in ("BUILDMEDIC_MAIL_TO", "BUILDMEDIC_MAIL_FROM", "MAILTO", "MAILFROM"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("LOGNAME", "nightly")


def test_the_message_is_whole_and_its_subject_is_the_cause():
    message = received(FULL)
    assert message["Subject"] == "The header zstd.h is missing"
    assert message["To"] == "nightly"
    assert message["From"].addresses[0].username == "nightly"
    assert message["Date"].datetime
    assert MESSAGE in message.get_content()


def test_a_passing_build_says_so():
    message = received(PASSED)
    assert message["Subject"] == message.get_content().strip() == "Nothing wrong found"


def test_a_long_subject_in_any_script_reads_back():
    summary = "L’en-tête 日本語.h est introuvable" + " partout" * 12
    report = replace(FULL, findings=(replace(CAUSE, summary=summary),))
    assert received(report)["Subject"] == summary


def test_our_variable_beats_that_of_cron(monkeypatch):
    monkeypatch.setenv("MAILTO", "cron@example.org")
    assert received(FULL)["To"] == "cron@example.org"
    monkeypatch.setenv("BUILDMEDIC_MAIL_TO", "Zoë <z@example.org>, ci@example.org")
    assert [a.addr_spec for a in received(FULL)["To"].addresses] == [
        "z@example.org",
        "ci@example.org",
    ]


@pytest.mark.parametrize(
    "value", ["a@example.org\nBcc: b@example.org", "a@", "<>", "two words", ",", "a@é.org"]
)
def test_a_bad_address_is_refused_by_name(monkeypatch, value):
    monkeypatch.setenv("BUILDMEDIC_MAIL_TO", value)
    with pytest.raises(UsageError, match="BUILDMEDIC_MAIL_TO"):
        render(FULL, "email")


@pytest.mark.parametrize("hostile", HOSTILE)
def test_hostile_text_adds_no_header_and_does_not_end_the_message(hostile):
    report = filled_with(hostile)
    assert received(report).keys() == received(FULL).keys()
    assert "\n" not in received(report)["Subject"]
    lines = render(report, "email").split("\n")
    assert not [
        line for line in lines if line == "." or line.startswith("From ") or len(line) > 998
    ]


def test_a_lone_dot_reaches_the_reader():
    report = replace(PASSED, headline="a\n.\nFrom b")
    assert received(report).get_content() == "a\n.\nFrom b\n"
