"""A month of a nightly job, and a matrix of 40 jobs, from end to end."""

import json
import os
import random
import subprocess
import sys

import pytest

from buildmedic import explain, history_add, history_show
from buildmedic.render import FORMATS, render
from support import nights
from support.nights import BROKEN, BROKEN_FROM, FLAKY, FLAKY_NIGHTS, SLOW_FROM, day, github_log
from support.schema import valid_report
from support.tools import buildmedic

SUITE = f"""
import os, random, pytest
NIGHT = int(os.environ["NIGHT"])

def test_download():
    assert NIGHT not in {FLAKY_NIGHTS}, f"no answer on port {{random.randint(30000, 60000)}}"

def test_overlap():
    assert (NIGHT if NIGHT >= {BROKEN_FROM} else 0) == 0

def test_training():
    pass

@pytest.mark.parametrize("size", range(10))
def test_scale(size):
    pass
"""
# The times are planted, since sleeping through them would take an hour.
CLOCK = f"""
import os, random, pytest
NIGHT = int(os.environ["NIGHT"])

@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    usual = 25 if item.name == "test_training" and NIGHT >= {SLOW_FROM} else 10
    noise = random.Random(f"{{NIGHT}} {{item.name}}").uniform(0.85, 1.15)
    report.duration = usual * noise if call.when == "call" else 0
"""


def test_thirty_nights_give_exactly_the_three_planted_faults(db, save):
    logs = [save(f"{n * 7919 % 101:x}.log", github_log(n)) for n in range(1, 31)]
    random.Random(1).shuffle(logs)
    assert buildmedic("history", "add", "--db", db, "--job", "nightly", *logs).returncode == 0
    done = buildmedic("history", "show", "--db", db, "--json")
    details = valid_report(done.stdout)["details"]
    (failure,), (flaky,), (slower,) = details["failures"], details["flaky"], details["slower"]
    assert (failure["test"], failure["state"], failure["runs"]) == (BROKEN, "recurring", 9)
    assert failure["since"]["time"].startswith(day(BROKEN_FROM))
    assert failure["last_good"]["time"].startswith(day(BROKEN_FROM - 1))
    assert (flaky["test"], flaky["failures"], flaky["runs"]) == (FLAKY, 5, 30)
    assert "pip install -v ." in slower["name"]
    assert slower["since"]["time"].startswith(day(SLOW_FROM))
    assert len(details["causes"]) == 1
    assert done.returncode == 1
    report = history_show(db=db)
    assert report.headline == "Job nightly, 30 runs: 1 recurring failure, 1 flaky test, 1 slowdown."
    assert "A test is flaky if" in render(report, "text")
    assert all(render(report, format).strip() for format in FORMATS)


def test_thirty_noisy_nights_with_nothing_planted_give_nothing(db, save):
    history_add(*(save(f"{n}.log", github_log(n, planted=False)) for n in range(1, 31)), db=db)
    report = history_show(db=db)
    assert (report.verdict, report.findings, report.blocks) == ("passed", (), ())


@pytest.fixture(scope="module")
def real_nights(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pytest")
    (folder / "test_boxes.py").write_text(SUITE)
    (folder / "conftest.py").write_text(CLOCK)
    for night in range(1, 31):
        env = {**os.environ, "NIGHT": str(night), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        words = ["-m", "pytest", "-v", "--durations=0", f"--junitxml=night-{night}.xml"]
        with (folder / f"night-{night}.log").open("w") as log:
            subprocess.run([sys.executable, *words], cwd=folder, env=env, stdout=log)
    return folder


@pytest.mark.full
@pytest.mark.parametrize("kind", ["xml", "log"])
def test_thirty_runs_of_real_pytest_give_exactly_the_three(db, real_nights, kind):
    details = nights.shown(db, sorted(real_nights.glob(f"*.{kind}")))
    (failure,), (flaky,), (slower,) = details["failures"], details["flaky"], details["slower"]
    assert failure["test"].endswith("test_overlap")
    assert failure["since"]["source"].endswith(f"night-{BROKEN_FROM}.{kind}")
    assert flaky["test"].endswith("test_download")
    assert slower["name"].endswith("test_training")
    assert slower["since"]["source"].endswith(f"night-{SLOW_FROM}.{kind}")


@pytest.fixture
def matrix(save):
    reports = [explain(text=nights.NO_HEADER), explain(text=nights.NO_LIBRARY)]
    return [
        save(f"artifacts/py3{n}/report.json", render(reports[n >= 28], "json")) for n in range(40)
    ]


def test_forty_red_jobs_read_as_two_causes(db, matrix):
    history_add(*matrix, db=db, job="{folder}")
    report = history_show(db=db)
    assert report.headline.startswith("40 of 40 jobs are red, from 2 causes")
    assert [len(cause["jobs"]) for cause in report.details["causes"]] == [28, 12]
    assert [finding.subject for finding in report.findings] == ["zlib.h", "ssl"]
    assert all(finding.fixes and finding.evidence for finding in report.findings)
    assert len(render(report, "text").splitlines()) < 40
    assert len(history_show(db=db, job="py31*").details["jobs"]) == 11


def test_reports_that_name_their_job_need_no_option_and_the_logs_beside_them_are_left(db, matrix):
    for path in matrix:
        saved = json.loads(path.read_text())
        path.write_text(json.dumps({**saved, "details": {"job": path.parent.name}}))
        path.with_name("build.log").write_text(nights.NO_HEADER)
    added = history_add(matrix[0].parents[1], db=db)
    assert (added.details["added"], added.gaps) == (40, ())
    assert len(history_show(db=db).details["jobs"]) == 40


def test_reports_of_a_matrix_added_as_one_job_say_how_to_part_them(db, matrix):
    assert "--job '{stem}'" in history_add(*matrix, db=db).gaps[0]
    assert len(history_show(db=db).details["causes"]) == 2


def test_one_fault_is_one_cause_under_every_python(db, save):
    log = "build/temp.linux-x86_64-cpython-{}/ops.c:7:3: error: too many arguments to function {}\n"
    for version, name in (("310", "'scale'"), ("312", "‘scale’")):
        history_add(save("build.log", log.format(version, name)), db=db, job=version)
    (cause,) = history_show(db=db).details["causes"]
    assert cause["jobs"] == ("310", "312")
