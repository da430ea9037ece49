"""The GitHub Action's steps, run as the runner runs them."""

import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from support.schema import valid_report
from support.tools import ROOT, need

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())


@pytest.fixture
def workspace(tmp_path):
    """A checkout with the log of a real failed compile."""
    folder = tmp_path / "my checkout"
    (folder / "logs").mkdir(parents=True)
    (folder / "a.c").write_text("int a;\n#include <absent_header.h>\n")
    with (folder / "logs" / "build 1.log").open("w") as log:
        subprocess.run([need("gcc"), "-c", "a.c"], cwd=folder, stderr=log)
    return folder


def run_action(workspace, *, install=False, **given):
    temp = workspace.parent / "runner temp"
    temp.mkdir()
    if not install:
        (temp / "buildmedic-venv").symlink_to(sys.prefix)
    inputs = {name: spec.get("default") for name, spec in ACTION["inputs"].items()} | given
    files = {name: temp / name for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")}
    for path in files.values():
        path.touch()
    runner = {
        **os.environ,
        **files,
        "RUNNER_TEMP": temp,
        "GITHUB_ACTION_PATH": ROOT,
        "GITHUB_WORKSPACE": workspace,
    }
    for step in ACTION["runs"]["steps"]:
        assert "${{" not in step["run"]
        env = {
            name: inputs[re.fullmatch(r"\$\{\{ inputs\.(\w+) \}\}", value)[1]]
            for name, value in step["env"].items()
        }
        shell = [need("bash"), "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
        done = subprocess.run(
            shell, cwd=workspace, env=runner | env, capture_output=True, text=True
        )
        if done.returncode:
            break
    outputs = dict(line.split("=", 1) for line in files["GITHUB_OUTPUT"].read_text().splitlines())
    summary = files["GITHUB_STEP_SUMMARY"].read_text()
    return SimpleNamespace(
        status=done.returncode, log=done.stdout + done.stderr, outputs=outputs, summary=summary
    )


def test_a_failed_build_is_annotated_summed_up_and_saved(workspace):
    job = run_action(workspace, log="logs/*.log\n\n")
    assert job.status == 0, job.log
    assert job.log.startswith("::error file=a.c,line=2,")
    assert "absent_header.h" in job.summary.splitlines()[0]
    assert job.outputs.keys() == ACTION["outputs"].keys()
    assert (job.outputs["verdict"], job.outputs["problem"]) == ("failed", "header-missing")
    reports = Path(job.outputs["reports"])
    assert {path.suffix for path in reports.iterdir()} == {
        ".json",
        ".md",
        ".html",
        ".sarif",
        ".xml",
    }
    valid_report((reports / "report.json").read_text())


def test_the_step_fails_when_asked_to_and_still_reports(workspace):
    job = run_action(workspace, log="logs/build 1.log", fail="true")
    assert (job.status, job.outputs["verdict"]) == (1, "failed")


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"log": "$(touch ran); touch ran"}, "touch ran"),
        ({"log": "--help"}, "--help"),
        ({"log": "\n"}, "names no file"),
        ({"log": "logs/*", "fail": "yes"}, "true or false"),
        ({"log": "logs/*", "python": "no-such-python", "install": True}, "Python 3.10 or later"),
    ],
)
def test_a_bad_input_fails_the_step_and_is_not_run(workspace, inputs, message):
    job = run_action(workspace, **inputs)
    assert job.status == 2
    assert message in job.log
    assert not (workspace / "ran").exists()


@pytest.mark.full
def test_the_action_installs_itself(workspace):
    (workspace / "venv.py").write_text("raise SystemExit('the checkout was imported')")
    job = run_action(workspace, install=True, python=sys.executable, log="logs/*.log")
    assert job.status == 0, job.log
    assert job.outputs["verdict"] == "failed"
    (installed,) = workspace.parent.glob(
        "runner temp/buildmedic-venv/lib/*/site-packages/buildmedic"
    )
    assert (installed / "report.schema.json").is_file()
