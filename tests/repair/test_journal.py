"""No repair loses, changes or redates a file of the user's, however the run ends."""

import os
import random
import signal
import subprocess
import sys
import time

import pytest

from buildmedic.repair.journal import Journal
from support.builds import COMMON, outcomes, shown

MAKEFILE = "app: main.o count.o vendor.o\n\t@sleep 0.1\n\t$(CC) $^ -o $@\n"


def describe(path):
    status = path.stat()
    return path.read_bytes(), status.st_mode, status.st_mtime_ns


@pytest.fixture
def tree(project):
    """A build that needs -fcommon, among files that only look like its products."""
    project.write({**COMMON, "Makefile": MAKEFILE, "data/main.obj": "v 0 0 0\n", "spare.c": ""})
    project.shell(
        "echo 'int v;' | cc -xc -c - -o vendor.o && cc -c spare.c && cp vendor.o data/scan.o"
        " && ar rc data/libspare.a spare.o && cc -shared spare.o -o data/libspare.so"
        " && chmod 640 spare.o && touch -d 2020-05-05 vendor.o spare.o data/*"
    )
    project.mine = {path: describe(path) for path in project.root.rglob("*") if path.is_file()}
    return project


def assert_untouched(tree):
    assert {path: describe(path) for path in tree.mine} == tree.mine
    assert not list(tree.root.glob(".buildmedic*"))


def test_a_repair_leaves_what_the_build_does_not_make(tree):
    report = tree.fix("make")
    assert_untouched(tree)
    assert report.details["command"].startswith("rm -f count.o main.o && ")


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(seed, marks=pytest.mark.full) for seed in range(4, 40))]
)
def test_a_killed_run_is_undone_by_the_next(tree, seed):
    chance = random.Random(seed)
    argv = [sys.executable, "-m", "buildmedic", "run", "--fix", "--", "make"]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "start_new_session": True}

    def save_a_file():
        path = tree / f"data/{len(tree.mine)}{chance.choice(['.o', '.obj', '.so', '.a', ''])}"
        path.write_bytes(chance.choice([b"v 1 2 3\n", b"", tree.mine[tree / "vendor.o"][0]]))
        tree.mine[path] = describe(path)

    with subprocess.Popen(argv, cwd=tree.root, env=tree.env, **pipes) as process:
        for line in process.stderr:
            save_a_file()
            if line.startswith(b"buildmedic: "):  # A change is announced just before it is made.
                break
        for _ in range(3):
            time.sleep(chance.random() * chance.choice([0.001, 0.01, 0.1]))
            save_a_file()
        os.killpg(process.pid, signal.SIGKILL)
    assert tree.run("make", fix=True).verdict == "passed"
    tree.shell("./app")
    assert_untouched(tree)


@pytest.mark.parametrize("size", [0, 4096])
def test_a_program_that_a_killed_linker_left_is_made_again(project, size):
    kill = f"head -c {size} /dev/zero > app; rm armed; kill -9 0"
    script = f'case "$*" in *-fcommon*"-o app") [ -e armed ] && {{ {kill}; }};; esac\nexec cc "$@"'
    rules = "app: main.o count.o\n\t./link $(CFLAGS) $^ -o $@\n"
    project.write({**COMMON, "Makefile": rules, "link": f"#!/bin/sh\n{script}", "armed": ""})
    project.write({"empty.o": ""})
    argv = [sys.executable, "-m", "buildmedic", "run", "--fix", "--", "make"]
    options = {"cwd": project.root, "env": project.env, "capture_output": True}
    subprocess.run(argv, start_new_session=True, **options)
    assert (project / "app").stat().st_size == size and (project / ".buildmedic-undo").exists()
    assert project.run("make", fix=True).verdict == "passed"
    project.shell("./app && test -e empty.o")
    assert [file.stat().st_size for file in project.root.glob("app.stale*")] == (
        [size] if size else []
    )


def test_a_prebuilt_library_that_has_no_rule_is_put_back_for_the_build(project):
    makefile = "app: main.o count.o\n\t$(CC) $^ lib/libspare.a -o $@\n"
    project.write({**COMMON, "Makefile": makefile, "lib/spare.c": ""})
    project.shell("cd lib && cc -c spare.c && ar rc libspare.a spare.o")
    before = describe(project / "lib/libspare.a")
    report = project.repair("make", product="./app")
    assert outcomes(report) == ["fixed"], shown(report)
    assert describe(project / "lib/libspare.a") == before


def test_recovery_keeps_what_the_user_changed_since(tmp_path):
    for name in ("edited", "untouched", "rebuilt.o", "absent.o"):
        (tmp_path / name).write_text("old")
    killed = f"""
import os, pathlib
from buildmedic.repair.journal import Journal
tree = pathlib.Path({str(tmp_path)!r})
journal = Journal(tree)
journal.write(tree / "edited", b"ours")
journal.write(tree / "untouched", b"ours")
journal.set_aside([tree / "rebuilt.o", tree / "absent.o"])
os._exit(0)
"""
    subprocess.run([sys.executable, "-c", killed], check=True)
    (tmp_path / "edited").write_text("theirs")
    (tmp_path / "rebuilt.o").write_text("theirs")
    moved = tmp_path.rename(tmp_path.with_name(f"{tmp_path.name}-moved"))
    assert Journal.recover(moved) == 4
    texts = {path.name: path.read_text() for path in moved.iterdir()}
    assert texts == {
        "edited": "theirs",
        "untouched": "old",
        "rebuilt.o": "theirs",
        "absent.o": "old",
    }


def test_the_journal_of_a_living_run_is_left_alone(tmp_path):
    (tmp_path / "a.o").write_text("old")
    journal = Journal(tmp_path)
    journal.set_aside([tmp_path / "a.o"])
    assert Journal.recover(tmp_path) == 0
    assert not (tmp_path / "a.o").exists()
    journal.commit()
    assert os.listdir(tmp_path) == ["a.o"]
