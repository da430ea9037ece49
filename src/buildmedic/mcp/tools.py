"""The server's tools. A docstring is the description that the agent reads."""

from dataclasses import replace
from typing import Annotated

from pydantic import Field

import buildmedic
from buildmedic.checks.sources.patch import write_patch
from buildmedic.diagnose.port import report_scan, scan_project
from buildmedic.formats.text import decode
from buildmedic.host.project import find_project_directory
from buildmedic.logs.line_window import read_window
from buildmedic.mcp.answers import SHORT_CHARS, Detail, write_answer
from buildmedic.model import InputError, UsageError

_LINE_CHARS = 400
_COLUMNS_BEFORE = 100
_WINDOW_CHARS = 20_000

HowMuch = Annotated[
    Detail, Field(description="short: under 2,000 tokens. full: every finding. json: the report.")
]
Python = Annotated[
    str | None,
    Field(description="The user's interpreter or environment directory. Default: python on PATH."),
]
LineCount = Annotated[int, Field(ge=0, le=100)]


def explain(
    path: Annotated[str | None, Field(description="A log, an archive or a directory.")] = None,
    text: Annotated[str | None, Field(description="The output itself, in place of path.")] = None,
    baseline: Annotated[str | None, Field(description="A log of a run that passed.")] = None,
    here: Annotated[bool, Field(description="Check the findings against this machine.")] = False,
    detail: HowMuch = "short",
) -> str:
    """Find the root cause of a failed build, install, import or test run, with evidence and fixes.

    For output of pip, uv, conda, CMake, Meson, Bazel, compilers, nvcc, linkers, pytest or CI. Save
    long output to a file and give its path: a log of any size gets a short answer.
    """
    if (path is None) == (text is None):
        raise UsageError("give either path or text")
    logs = [] if path is None else [path]
    return write_answer(buildmedic.explain(*logs, text=text, baseline=baseline, here=here), detail)


def log_lines(
    path: Annotated[str, Field(description="As explain names it: a file, or ARCHIVE:MEMBER.")],
    line: Annotated[int, Field(ge=1)],
    before: LineCount = 10,
    after: LineCount = 10,
    column: Annotated[int, Field(ge=1, le=10**8, description="For a very long line.")] = 1,
) -> str:
    """Show the lines around a piece of evidence in a log, numbered and with secrets masked."""
    start = max(1, column - _COLUMNS_BEFORE)
    if start > 1:
        window = read_window(path, line, line, start, SHORT_CHARS // 2)
    else:
        window = read_window(path, line - before, line + after, 1, _LINE_CHARS)
    if line not in window:
        raise InputError(f"{path}: has no line {line}")
    rows = {n: f"{n}{'>' if n == line else '|'} {text}" for n, text in window.items()}
    # Drop the farthest lines first, so that the one asked for is always shown.
    while sum(map(len, rows.values())) > _WINDOW_CHARS:
        del rows[max(rows, key=lambda number: abs(number - line))]
    return "\n".join(rows.values())


def inspect(
    files: list[str],
    gpu: Annotated[str | None, Field(description="Such as sm_90: does it run there?")] = None,
    detail: HowMuch = "short",
) -> str:
    """Say what is in shared libraries, extension modules, archives or wheels, and if they load.

    The files are only read, never loaded.
    """
    return write_answer(buildmedic.inspect(files, gpu=gpu), detail)


def doctor(
    project: Annotated[str | None, Field(description="The directory of a project.")] = None,
    python: Python = None,
    cuda: Annotated[bool, Field(description="Require a CUDA toolchain.")] = False,
    detail: HowMuch = "short",
) -> str:
    """Check whether this machine can build a project, or C, C++ and CUDA extensions in general.

    It starts the interpreter, and compiles small programs of its own in a temporary directory.
    The project's code is not run.
    """
    return write_answer(buildmedic.doctor(project, python=python, cuda=cuda), detail)


def imports(
    modules: Annotated[list[str], Field(description="Each is MODULE or MODULE:NAME.")],
    python: Python = None,
    cwd: Annotated[str | None, Field(description="The directory to import from.")] = None,
    detail: HowMuch = "short",
) -> str:
    """Find why an import fails, crashes, or lacks its compiled part.

    This runs the user's code: it imports the modules in a child process, perhaps several times.
    """
    return write_answer(buildmedic.imports(modules, python=python, cwd=cwd), detail)


def env_check(
    code: Annotated[
        str | None, Field(description="A script or directory: check only what it imports.")
    ] = None,
    python: Python = None,
    detail: HowMuch = "short",
) -> str:
    """List everything that is broken in an installed environment, with a command that fixes it.

    This runs the user's code: it imports installed packages in a child process.
    """
    return write_answer(buildmedic.env_check(code, python=python), detail)


def env_plan(
    source: Annotated[
        str, Field(description="requirements.txt, environment.yml, or a project's directory.")
    ],
    python: Annotated[str | None, Field(description="A version to use, such as 3.8.")] = None,
    before: Annotated[str | None, Field(description="Use releases before YYYY-MM-DD.")] = None,
    detail: HowMuch = "short",
) -> str:
    """Work out which Python, releases and toolchain fit a list of requirements, such as old pins.

    It asks the package index over the network. It installs nothing and runs no package's code.
    """
    return write_answer(buildmedic.env_plan(source, python=python, before=before), detail)


def port(project: str, python: Python = None, detail: HowMuch = "short") -> list[str]:
    """Find what in a project's sources cannot build with the installed torch, CUDA and Python.

    The mechanical edits come as a second block: a whole unified diff, for `patch -p1` in the
    project. No file is changed, and the project's code is not run.
    """
    scan = scan_project(find_project_directory(project), python, None)
    report = report_scan(scan)
    patch = "" if detail == "json" else decode(write_patch(scan.blockers))
    if patch:
        findings = [
            replace(each, fixes=tuple(replace(fix, diff="") for fix in each.fixes))
            for each in report.findings
        ]
        report = replace(report, findings=tuple(findings))
    return [write_answer(report, detail), *filter(None, [patch])]


def problems(
    query: Annotated[str, Field(description="A problem id, some words, or an error message.")],
    detail: HowMuch = "short",
) -> str:
    """Look up a known build problem: what it means, what it looks like, and its fixes."""
    answer = write_answer(buildmedic.problems(query), detail)
    return answer.removeprefix("verdict: unknown").lstrip("\n")
