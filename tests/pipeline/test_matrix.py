"""Several interpreters, reruns, interruptions, and what reaches the output directory."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from buildmedic.model import Table
from buildmedic.pipeline import workspace
from support import projects
from support.projects import build, c_module, published, pure_project, statuses, step, write
from support.tools import buildmedic, need


def version_of(python):
    return subprocess.check_output(
        [python, "-c", "import sys; print(sys.version_info[1])"], text=True
    ).strip()


def test_a_failure_on_one_python_does_not_stop_the_others(tmp_path):
    first, last = projects.other_pythons(2)
    minor = sys.version_info.minor
    broken = f"#if PY_MINOR_VERSION == {minor}\n#include <frobnicate.h>\n#endif"
    source = projects.extension_project(tmp_path / "src", c_module(before=broken))
    report = build(source, tmp_path, python=[first, sys.executable, last], no_repair=True)

    assert report.exit_status == 1
    assert [lane["verified"] for lane in report.details["interpreters"]] == [True, False, True]
    assert {name.split("-")[2] for name in published(tmp_path)} == {
        f"cp3{version_of(p)}" for p in (first, last)
    }
    [finding] = report.findings
    assert (finding.problem, finding.attempt) == ("header-missing", f"Python 3.{minor}: build")
    table = next(block for block in report.blocks if isinstance(block, Table))
    assert table.rows[1][3].startswith("FAILED") and table.rows[1][4:] == ("-", "-")
    assert report.headline.startswith("2 of 3 wheels verified")
    assert step(report, "build", 1)["log"] in report.headline


def test_a_wheel_for_every_python_is_held_back_if_one_fails_it(tmp_path):
    package = f"import sys\nassert sys.version_info.minor == {sys.version_info.minor}\n"
    source = pure_project(tmp_path / "src", package=package)
    report = build(source, tmp_path, python=[sys.executable, *projects.other_pythons(1)])
    assert [statuses(report, n)["verify"] for n in (0, 1)] == ["passed", "failed"]
    assert published(tmp_path) == []
    assert "held back" in report.gaps[0]


def test_a_rerun_repeats_only_what_its_changes_touch(tmp_path):
    source = pure_project(tmp_path / "src")

    def ran(**options):
        report = build(source, tmp_path, out=source / "wheels", **options)
        assert report.verdict == "passed" and Path(report.details["wheels"][0]).exists()
        return [name for name, status in statuses(report).items() if status != "cached"]

    everything = ran()
    assert len(everything) == 5
    (source / "tiny/__init__.py").touch()
    next((source / "wheels").iterdir()).unlink()
    assert ran(variables={"OLDPWD": "/elsewhere"}) == []
    assert ran(expect="tiny") == ["verify"]
    assert ran(expect="tiny", test="true") == ["verify", "test"]
    next(tmp_path.glob("work/builds/*/*/built/*.whl")).write_bytes(b"damaged")
    assert "build" in ran()
    (source / "tiny/__init__.py").write_text("new = 1")
    assert ran() == ["preflight", "build", "audit", "verify"]
    assert ran(variables={"WITH_FEATURE": "1"}) == everything
    assert ran(variables={"WITH_FEATURE": "1"}, fresh=True) == everything


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_build_publishes_nothing_and_resumes(tmp_path, number):
    started, go = tmp_path / "started", tmp_path / "go"
    wait = f"open({str(started)!r}, 'w').write(str(os.getpid())); os.path.exists({str(go)!r}) or __import__('time').sleep(120)"
    source = pure_project(tmp_path / "src", before=wait)
    words = [
        "build",
        source,
        "-p",
        sys.executable,
        "-o",
        tmp_path / "out",
        "--work-dir",
        tmp_path / "work",
        "--json",
    ]
    env = {**os.environ, "BUILDMEDIC_STATE": str(tmp_path / "state")}
    child = subprocess.Popen(
        [sys.executable, "-m", "buildmedic", *map(str, words)],
        env=env,
        stdout=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while not started.exists() and child.poll() is None:
        time.sleep(0.05)
    (os.killpg if number == signal.SIGKILL else os.kill)(child.pid, number)
    output = child.communicate(timeout=60)[0]
    assert published(tmp_path) == []
    if number != signal.SIGKILL:
        assert child.returncode == 130
        assert (
            json.loads(output)["details"]["interpreters"][0]["steps"][-1]["status"] == "interrupted"
        )

    go.touch()
    done = buildmedic(*words, env=env)
    steps = json.loads(done.stdout)["details"]["interpreters"][0]["steps"]
    assert [each["status"] for each in steps] == ["cached", "cached", "passed", "passed", "passed"]
    assert (done.returncode, len(published(tmp_path))) == (0, 1)
    assert "build" in done.stderr and "preflight" not in done.stderr


def test_a_copy_that_fails_midway_leaves_the_older_wheel(tmp_path, monkeypatch):
    write(tmp_path, {"new/a.whl": "new", "out/a.whl": "old"})

    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        workspace.publish(tmp_path / "new/a.whl", tmp_path / "out")
    assert [(p.name, p.read_text()) for p in (tmp_path / "out").iterdir()] == [("a.whl", "old")]


def test_preflight_stops_before_any_environment_is_made(tmp_path):
    source = projects.extension_project(tmp_path / "src")
    report = build(source, tmp_path, variables={"CC": "no-such-compiler"})
    assert statuses(report) == {"preflight": "failed"}
    assert report.findings[0].problem == "compiler-missing"


def test_a_command_of_ones_own_cannot_build_for_an_excluded_python(tmp_path):
    source = projects.extension_project(tmp_path / "src")
    write(source, {"pyproject.toml": '[project]\nname = "tiny"\nrequires-python = "<3"\n'})
    report = build(source, tmp_path, build_command="true")
    assert statuses(report) == {"preflight": "failed"}
    assert report.findings[0].problem == "python-version-unsupported"


@pytest.mark.full
def test_fix_repairs_the_build_and_says_how(tmp_path):
    need("cc")
    source = projects.extension_project(tmp_path / "src", c_module(before="int shared;"), setup="")
    script = (source / "setup.py").read_text().replace('["fast.c"]', '["fast.c", "other.c"]')
    write(source, {"setup.py": script, "other.c": "int shared;"})

    fix = build(source, tmp_path, no_repair=True).findings[0].fixes
    assert any(
        "-fcommon" in (each.command or "") and "buildmedic build" in each.command for each in fix
    )
    report = build(source, tmp_path, fix=True, no_repair=True)
    assert report.verdict == "passed"
    assert "-fcommon" in step(report, "build")["changes"][0]["change"]


@pytest.mark.full
def test_a_dependency_without_a_wheel_is_built_once(tmp_path):
    count = tmp_path / "count"
    pure_project(
        tmp_path / "slowdep-1.0", name="slowdep", before=f"open({str(count)!r}, 'a').write('x')"
    )
    (tmp_path / "links").mkdir()
    subprocess.run(
        ["tar", "czf", "links/slowdep-1.0.tar.gz", "slowdep-1.0"], cwd=tmp_path, check=True
    )
    links = {"PIP_FIND_LINKS": str(tmp_path / "links"), "PIP_NO_CACHE_DIR": "1"}
    # Nothing of this name may be sought on a real index, but pip itself must come from one.
    pip = tmp_path / "links"
    subprocess.run([sys.executable, "-m", "pip", "download", "-q", "-d", pip, "pip"], check=True)
    links["PIP_NO_INDEX"] = "1"

    one = pure_project(tmp_path / "one", package="import slowdep", needs=["slowdep"])
    report = build(one, tmp_path, variables=links)
    assert report.verdict == "passed"
    assert step(report, "dependencies")["built"] == ["slowdep-1.0-py3-none-any.whl"]
    builds = count.read_text()

    two = pure_project(tmp_path / "two", name="other", package="import slowdep", needs=["slowdep"])
    report = build(two, tmp_path, variables=links)
    assert (report.verdict, step(report, "dependencies")["built"]) == ("passed", [])
    assert count.read_text() == builds

    report = build(
        pure_project(tmp_path / "three", needs=["slowdep>=2"]), tmp_path, variables=links
    )
    assert statuses(report)["dependencies"] == "failed" and "slowdep" in report.findings[0].summary
