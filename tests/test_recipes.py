"""The Jenkins, GitLab and Python recipes, taken from the manual and run."""

import os
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

from support.tools import ROOT, need

MANUAL = (ROOT / "docs" / "reports.md").read_text("utf-8")


def recipe(heading):
    return re.search(rf"(?s)## {heading}\n.*?```\w+\n(.*?)```", MANUAL)[1]


def jenkins():
    return re.findall(r"\bsh '(.*?)'", recipe("Jenkins"))


def gitlab():
    job = yaml.safe_load(recipe("GitLab"))["build"]
    return job["script"] + job["after_script"]


@pytest.mark.parametrize("lines", [jenkins, gitlab])
def test_a_failed_build_fails_its_step_and_leaves_its_reports(tmp_path, lines):
    (tmp_path / "a.c").write_text("#include <absent_header.h>\n")
    path = os.pathsep.join([str(Path(need("buildmedic")).parent), os.environ["PATH"]])
    statuses = [
        subprocess.run(
            ["sh", "-ec", line.replace("pip install -v .", f"{need('gcc')} -c a.c")],
            cwd=tmp_path,
            env={**os.environ, "PATH": path},
        ).returncode
        for line in lines()
    ]
    assert statuses == [1, 0, 0]
    failure = ElementTree.parse(tmp_path / "report.xml").find(".//failure")
    assert failure.get("type") == "header-missing"
    assert "absent_header.h" in (tmp_path / "report.html").read_text("utf-8")


def test_the_python_examples_run(tmp_path):
    (tmp_path / "build.log").write_text("a.c:1:10: fatal error: z.h: No such file or directory\n")
    examples = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs" / "api.md").read_text("utf-8"))
    printed = subprocess.check_output([sys.executable, "-c", "\n".join(examples)], cwd=tmp_path)
    assert printed.startswith(b"header-missing ")
    assert b"\n## " in printed
