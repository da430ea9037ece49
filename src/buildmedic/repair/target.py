"""Find what a build command works on: its interpreter and its source directories."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from buildmedic.host.files import read_text_file
from buildmedic.host.native_sources import UNIT_SUFFIXES
from buildmedic.process import capture
from buildmedic.process.programs import which
from buildmedic.tools.command_line import CommandLine
from buildmedic.tools.front_ends import FRONT_ENDS
from buildmedic.tools.front_ends.base import FrontEnd

_DIRECTORY_OPTIONS = ("-C", "-B", "-S", "--build", "--directory")
_BUILD_FILES = ("setup.py", "pyproject.toml", "CMakeLists.txt", "meson.build", "Makefile")
# A launcher in a directory with a space or a long name is a shell script around Python.
_LAUNCHER = r"#!(\S*python\S*)|#!/bin/sh\n'''exec' ['\"]?(/.*?python[\d.]*)['\" ]"


def list_build_directories(line: CommandLine, cwd: Path) -> list[Path]:
    """Return where an earlier build may have left files: nowhere, for a package from an index."""
    named = [line.option(name) for name in _DIRECTORY_OPTIONS]
    in_cwd = True
    if front_end := FRONT_ENDS.get(line.tool):
        words = (word.partition("[")[0] for word in line.arguments)
        paths = [word for word in words if "/" in word or os.sep in word or word in (".", "..")]
        named = [path for path in paths if _is_project(cwd / path)]
        in_cwd = front_end.builds_directory or line.has("build")
    directories = [cwd] if in_cwd else []
    directories += [cwd / name for name in named if name]
    return list(dict.fromkeys(each.resolve() for each in directories if os.path.isdir(each)))


def find_target_python(front_end: FrontEnd, cwd: Path, env: Mapping[str, str]) -> str | None:
    """Return the interpreter that the command builds for, or None for the shell's default."""
    line = front_end.line
    if not front_end.direct:
        return line.interpreter
    for name in front_end.pythons:
        if not name.startswith("./"):
            return name
        # A project's environment is also found from its subdirectories.
        if found := next(filter(Path.exists, (top / name for top in (cwd, *cwd.parents))), None):
            return str(found)
    if front_end.runner:
        argv = [*front_end.runner, "python", "-c", "import sys; print(sys.executable)"]
        printed = capture(argv, cwd=cwd, env=env).stdout.splitlines()
        return next(filter(os.path.isfile, printed), None)
    if front_end.owns_environment:
        return None
    launcher = which(line.program[0], env, cwd)
    if launcher and launcher.suffix == ".exe" and not line.interpreter:
        # Windows' launchers are in Scripts, which is in the environment or beside its Python.
        beside = (top / "python.exe" for top in launcher.parents[:2])
        return next((str(each) for each in beside if each.exists()), None)
    shebang = re.match(_LAUNCHER, read_text_file(launcher, 4096)) if launcher else None
    return line.interpreter or (shebang and (shebang[1] or shebang[2])) or None


def has_build_file(directory: Path) -> bool:
    """A shell script counts if there are sources beside it or one level down."""
    sources = (f for pattern in ("*.c*", "*/*.c*") for f in directory.glob(pattern))
    has_script = directory != Path.home() and any(directory.glob("*.sh"))
    is_scripted = has_script and any(file.suffix in UNIT_SUFFIXES for file in sources)
    return is_scripted or any(os.path.isfile(directory / name) for name in _BUILD_FILES)


def _is_project(directory: Path) -> bool:
    return any(os.path.isfile(directory / name) for name in ("setup.py", "pyproject.toml"))
