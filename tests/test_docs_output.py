"""Sample output that needs a fault of its own. test_docs.py compares that under a `$` prompt."""

import re

import pytest

from support.binaries import Workbench
from support.builds import Project
from support.installs import Sandbox
from support.manual import assert_shows, blocks
from support.playground import two_pools
from support.projects import write
from support.tools import ROOT, buildmedic


def assert_on_page(page, opening, printed, root=None):
    """A sample's paragraphs are excerpts, from a machine on which `root` is the top folder."""
    (sample,) = [text for text in blocks(ROOT / "docs" / page) if text.lstrip().startswith(opening)]
    printed = printed.replace(str(root), "") if root else printed
    assert_shows("...".join(["", *sample.split("\n\n"), ""]), printed)


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    project.env["COLUMNS"] = "1000"
    return project


def test_two_copies_of_a_library(project):
    two_pools(Workbench(project.root))
    line = "g++ -shared -o libops.so ops.o pool_impl.o libkernels.a -L. -lpool"
    done = buildmedic("link", "--", *line.split(), cwd=project.root, env=project.env)
    assert_on_page("binaries.md", "error[duplicate-library]", done.stdout)


def test_the_wrong_copy_of_a_library(tmp_path):
    box = Sandbox(tmp_path)
    solve = "int solve_batched(void) { return 42; }"
    good = box.library(box.site / "fastgrid.libs/libsolver.so.1", solve)
    old = box.library(tmp_path / "opt/sdk-2019/lib/libsolver.so.1", "int older;")
    runpath = "-Wl,--enable-new-dtags,-rpath,$ORIGIN/../fastgrid.libs"
    calls = {"code": "int solve_batched(void);", "value": "solve_batched()"}
    box.install(good, runpath, folder=box.site / "fastgrid", **calls)
    env = {**box.env, "LD_LIBRARY_PATH": str(old.parent), "COLUMNS": "1000"}
    done = buildmedic("imports", "fastgrid", "--python", box.python, cwd=box.work, env=env)
    assert_on_page("imports.md", "error[wrong-library-copy]", done.stdout, tmp_path)


def test_a_header_off_the_path(project):
    prefix = write(project.base / "opt/x", {"include/zlib.h": ""})
    # The page's log is of a compiler that has no zlib, which this one may have.
    project.env |= {"ZLIB_ROOT": str(prefix), "CC": "cc -nostdinc"}
    error = "src/pack.c:3:10: fatal error: zlib.h: No such file or directory\n"
    project.write({"build.log": "compiling\n" * 18 + error})
    done = buildmedic("explain", "--here", "build.log", cwd=project.root, env=project.env)
    assert_on_page("doctor.md", "error[header-missing]", done.stdout, project.base)


def test_a_repair(project):
    conda = Workbench(project.base / "opt/conda/envs/ml")
    conda.write("include/tinycodec.h", "int encode(void);")
    conda.archive("lib/libtinycodec.a", {"encode.o": "int encode(void) { return 0; }"})
    project.env["CONDA_PREFIX"] = str(conda.folder)
    main = "#include <tinycodec.h>\nint main(void) { return encode(); }\n"
    project.write({"app.c": main, "Makefile": "LDLIBS = -ltinycodec\napp: app.c\n"})
    done = buildmedic(
        "run", "--fix", "--check", "./app", "--", "make", cwd=project.root, env=project.env
    )
    sample = "".join(blocks(ROOT / "docs/run.md"))
    (log,) = re.findall(r"(?m)^Fixed in .* log: (\S+)", sample)
    printed = re.sub(r"log: \S+", f"log: {log}", done.stdout)
    assert_on_page("run.md", "Changes", printed, project.base)


def test_mistakes_in_a_rule_and_in_the_table(tmp_path):
    (rule,) = [text for text in blocks(ROOT / "docs/configuration.md") if "[[problem]]" in text]
    folder = write(tmp_path / "home/user/proj", {"team.toml": rule.replace("pattern", "patern")})
    printed = buildmedic("problems", "--rules", "team.toml", cwd=folder).stderr
    write(folder, {"pyproject.toml": '[tool.buildmedic]\nrule = "team.toml"\n'})
    printed += buildmedic("problems", cwd=folder).stderr
    assert_on_page("configuration.md", "buildmedic: team.toml", printed, tmp_path)
