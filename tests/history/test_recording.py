"""`run --job` and `build --job`."""

import json
import sys

import pytest

from buildmedic import history_add, history_record, history_show, run
from support.nights import rows
from support.tools import buildmedic, need

BACKEND = """
import zipfile
def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    files = {
        "tiny.py": "",
        "tiny-1.dist-info/METADATA": "Metadata-Version: 2.1\\nName: tiny\\nVersion: 1\\n",
        "tiny-1.dist-info/WHEEL": "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n",
    }
    files["tiny-1.dist-info/RECORD"] = "".join(f"{n},,\\n" for n in [*files, "tiny-1.dist-info/RECORD"])
    with zipfile.ZipFile(wheel_directory + "/tiny-1-py3-none-any.whl", "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)
    return "tiny-1-py3-none-any.whl"
"""


def test_each_run_is_stored_and_its_saved_report_joins_another_history_once(db, save, tmp_path):
    save("a.c", "#include <absent_header.h>\n")
    words = [
        "--job",
        "cc",
        "--db",
        db,
        "--json",
        "--output",
        "r.json",
        "--",
        need("gcc"),
        "-c",
        "a.c",
    ]
    assert [buildmedic("run", *words, cwd=tmp_path).returncode for _ in range(2)] == [1, 1]
    (failure,) = history_show(db=db, job="cc").details["failures"]
    assert (failure["state"], failure["runs"], failure["problem"]) == (
        "recurring",
        2,
        "header-missing",
    )
    assert history_add(tmp_path / "r.json", db=db).details["added"] == 0
    assert history_add(tmp_path / "r.json").details["runs"][0]["job"] == "cc"


def test_a_recorded_run_keeps_the_tests_that_passed(db, save, tmp_path):
    save("test_a.py", "def test_good(): pass\ndef test_bad(): assert 0\n")
    history_record(
        run([sys.executable, "-m", "pytest", "-v", "test_a.py"], cwd=tmp_path), "unit", db
    )
    assert rows(db, "SELECT name, status FROM results JOIN tests ON test = id ORDER BY name") == [
        ("test_a.py::test_bad", "failed"),
        ("test_a.py::test_good", "passed"),
    ]


def test_a_silent_run_keeps_its_time(db):
    history_record(run([sys.executable, "-c", "pass"]), "quiet", db)
    assert rows(db, "SELECT verdict, name FROM runs JOIN steps ON run = id") == [
        ("passed", "the whole run")
    ]


@pytest.mark.parametrize(
    "options", [["--job", "a", "--db", "notes.txt"], ["--db", "h.db"], ["--job", ""]]
)
def test_a_history_that_cannot_be_used_is_refused_before_the_build(save, tmp_path, options):
    save("notes.txt", "mine")
    done = buildmedic("run", *options, "--", "touch", "built", cwd=tmp_path)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert not (tmp_path / "built").exists()


def test_a_history_lost_during_the_build_costs_neither_its_status_nor_its_report(tmp_path):
    words = ["--job", "a", "--db", "h.db", "--json", "--", "sh", "-c", "echo x > h.db; exit 7"]
    done = buildmedic("run", *words, cwd=tmp_path)
    assert done.returncode == 7
    assert "not stored in history" in json.loads(done.stdout)["gaps"][-1]


def test_a_build_is_stored_with_the_steps_that_ran(db, save, tmp_path):
    save("tiny/backend.py", BACKEND)
    save(
        "tiny/pyproject.toml",
        '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n',
    )
    words = [
        "tiny",
        "--python",
        sys.executable,
        "--work-dir",
        "work",
        "--job",
        "wheels",
        "--db",
        db,
    ]
    for _ in range(2):
        done = buildmedic("build", *words, cwd=tmp_path)
        assert done.returncode == 0, done.stdout + done.stderr
    assert history_show(db=db).details["jobs"][0]["runs"] == 2
    assert rows(db, "SELECT run FROM steps WHERE name LIKE 'Python %: build'") == [(1,)]
