"""Tell a missing compiler from any other missing program."""

import re

from buildmedic.catalog.tables import system_packages
from buildmedic.checks.logs.advisers import Case
from buildmedic.model.parts import Parts
from buildmedic.tools.compilers import identify_compiler, program_name

_SYSTEM_COMPILERS = ("gcc", "cc", "g++", "c++", "clang", "clang++", "gfortran", "f77", "f95")
_ON_PYPI = {name: name for name in ("cmake", "ninja", "meson", "swig", "patchelf", "cython")}
_LANGUAGE_TOOLS = {"C": "gcc", "CXX": "g++", "Fortran": "gfortran"}
_PART_TOOLS = {"cc1": "gcc", "cc1plus": "g++", "f951": "gfortran"}
_NOT_TO_INSTALL = ("apt-get", "apt", "yum", "dnf", "apk", "sudo", "docker-credential-desktop")


class _Parts(Parts):
    program: str
    tried: str
    part: str
    language: str


def is_system_compiler(program: str) -> bool:
    """Whether this is GCC or Clang itself. A vendor's compiler or a wrapper has its own package."""
    found = identify_compiler(program)
    return found is not None and found.name in _SYSTEM_COMPILERS


def advise_missing_program(case: Case) -> Case:
    program = _Parts(case.values).program
    name = program_name(program)
    if name in ("cl", "nmake", "msbuild", "MSBuild"):
        return case.as_problem("msvc-missing")
    if name == "nvcc":
        return case.as_problem("cuda-toolkit-missing")
    if name in ("cargo", "rustc"):
        return case.as_problem("rust-missing")
    if name.endswith("-NOTFOUND"):
        return case.with_values(variable=name.removesuffix("-NOTFOUND"))
    if is_system_compiler(name):
        return case.as_problem("compiler-missing")
    if name in _NOT_TO_INSTALL:
        return case.as_problem("command-not-for-this-system")
    known = system_packages.find_provider("program", name) is not None
    return case.with_values(
        packaged="yes" if known else None,
        pypi=_ON_PYPI.get(name),
        located="yes" if name != program and not known else None,
        regenerate="yes" if re.match(r"(?:aclocal|automake)-1", name) else None,
    )


def advise_missing_compiler(case: Case) -> Case:
    parts = _Parts(case.values)
    name = program_name(parts.program or parts.tried)
    if name in ("cl", "icl") or (case.situation.os == "windows" and not name):
        return case.as_problem("msvc-missing")
    compiler = identify_compiler(name) if is_system_compiler(name) else None
    tool = _PART_TOOLS.get(parts.part) or _LANGUAGE_TOOLS.get(parts.language)
    if compiler:
        tool = name if system_packages.find_provider("program", name) else compiler.name
    # A build that lacks g++ usually lacks make and the C library's headers too.
    if tool in ("g++", "c++") and not parts.part and "identification is GNU" not in case.log:
        tool = "gcc"
    unusual = compiler and (compiler.version or (compiler.triplet and tool != name))
    language = {"CXX": "C++"}.get(parts.language)
    language = language or {"g++": "C++", "gfortran": "Fortran"}.get(tool or "")
    if "MPI wrapper compiler" in case.message:
        case = case.with_values(wrapper="yes")
    if unusual:
        case = case.with_values(program=parts.program or name)
    return case.with_values(tool=tool, language=language, named="yes" if unusual else None)
