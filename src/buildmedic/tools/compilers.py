"""Recognise a compiler by the name of its program."""

import re
from typing import Literal, NamedTuple

# Which options the driver takes. icx and hipcc are built on Clang; MPI wrappers usually call GCC.
Family = Literal["gcc", "clang", "nvcc", "msvc", "other"]
Language = Literal["c", "c++", "fortran", "cuda", "hip"]

LAUNCHERS = frozenset({"ccache", "sccache", "distcc", "icecc"})

_NAMES: dict[tuple[Family, Language], str] = {
    ("gcc", "c"): "gcc cc mpicc",
    ("gcc", "c++"): "g++ c++ mpicxx mpic++ mpiCC",
    ("gcc", "fortran"): "gfortran f77 f95 mpifort mpif77 mpif90",
    ("clang", "c"): "clang amdclang icx",
    ("clang", "c++"): "clang++ amdclang++ icpx",
    ("clang", "fortran"): "flang flang-new",
    ("clang", "hip"): "hipcc",
    ("nvcc", "cuda"): "nvcc",
    ("msvc", "c++"): "cl clang-cl icl",
    ("other", "c"): "icc",
    ("other", "c++"): "icpc nvc++",
    ("other", "fortran"): "ifort ifx nvfortran",
}
_DRIVERS = {name: kind for kind, names in _NAMES.items() for name in names.split()}
_NAME = "|".join(re.escape(name) for name in sorted(_DRIVERS, key=len, reverse=True))
_PROGRAM = rf"(?P<triplet>[\w.-]+?-)??(?P<name>{_NAME})(?P<version>-\d[\d.]*|\d+)?"
_IN_COMMAND = rf"(?:^|[\s/\\\"-])({_NAME})(?:-\d[\d.]*|\d+)?(?:\.exe|\.EXE)?\"? "


class CompilerName(NamedTuple):
    """The parts of a name such as `aarch64-linux-gnu-g++-12`."""

    name: str
    family: Family
    language: Language
    triplet: str = ""
    version: str = ""


def program_name(path: str) -> str:
    """Return the file name of a POSIX or Windows path, without `.exe`."""
    return re.sub(r"(?i)\.exe$", "", re.split(r"[/\\]", path)[-1])


def identify_compiler(program: str) -> CompilerName | None:
    """Return the compiler that this name or path stands for, or None for any other program."""
    found = re.fullmatch(_PROGRAM, program_name(program))
    if not found:
        return None
    name, triplet, version = found["name"], found["triplet"] or "", found["version"] or ""
    return CompilerName(name, *_DRIVERS[name], triplet.rstrip("-"), version.lstrip("-"))


def find_compiler(command: str) -> CompilerName | None:
    """Return the first compiler that a line of a log runs, without its triplet and version."""
    found = re.search(_IN_COMMAND, command)
    return CompilerName(found[1], *_DRIVERS[found[1]]) if found else None
