from dataclasses import replace
from xml.etree import ElementTree

import pytest
from junitparser import JUnitXml

from buildmedic.model import Report
from buildmedic.render import render
from support.reports import CAUSE, FULL, HOSTILE, MESSAGE, PASSED, WARNING, filled_with


def cases(report):
    suites = JUnitXml.fromstring(render(report, "junit").encode())
    return {case.name: case for suite in suites for case in suite}


def tree(report):
    return ElementTree.fromstring(render(report, "junit").encode())


def test_the_cause_and_the_failed_tests_are_failures():
    found = cases(FULL)
    failed = [name for name, case in found.items() if not case.is_passed]
    assert failed == ["header-missing:zstd.h", "//ops:scale_test", "tests/test_io.py::test_stream"]
    assert found[failed[0]].result[0].message == "The header zstd.h is missing"
    assert MESSAGE in found[failed[0]].result[0].text
    assert (tree(FULL).get("tests"), tree(FULL).get("failures")) == ("6", "3")


def test_a_flaky_test_passes_and_is_marked():
    assert tree(FULL).find(".//testcase[flakyFailure]").get("name") == "//ops:copy_test"


@pytest.mark.parametrize("findings", [(), (WARNING,), (CAUSE,)], ids=["none", "warning", "error"])
@pytest.mark.parametrize("verdict", ["failed", "suspect", "passed", "unknown"])
def test_there_is_a_failure_exactly_when_the_exit_status_is_1(verdict, findings):
    report = Report("explain", verdict, findings)
    assert int(tree(report).get("failures")) == report.exit_status
    assert cases(report), "Jenkins fails a build whose results hold no test"


def test_an_unknown_verdict_is_skipped_not_passed():
    assert cases(replace(PASSED, verdict="unknown"))["verdict"].is_skipped


def test_findings_with_one_identity_get_different_names():
    assert len(cases(Report("explain", "failed", (CAUSE, CAUSE)))) == 2


@pytest.mark.parametrize("hostile", HOSTILE)
def test_hostile_text_adds_no_element_or_attachment(hostile):
    def shape(text):
        return [(element.tag, element.keys()) for element in tree(filled_with(text)).iter()]

    assert shape(hostile) == shape("plain")
    assert "[[ATTACHMENT|" not in "".join(tree(filled_with(hostile)).itertext())
