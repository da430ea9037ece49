"""Which compilers, CUDA toolkit, libraries and programs do a plan's source builds need?"""

import platform
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from pathlib import Path

from buildmedic.catalog.tables import cuda_releases, torch_releases
from buildmedic.catalog.tables.table_format import parse_version, series
from buildmedic.checks.planning.records import SourceBuild, Tool
from buildmedic.findings.providers import find_conda_packages
from buildmedic.formats.quantities import format_list
from buildmedic.host.compilers import (
    find_c_compiler,
    list_compilers,
    read_include_path,
    select_compiler,
)
from buildmedic.host.cuda_toolkits import find_toolkits
from buildmedic.host.resolver import Release
from buildmedic.process.programs import which

# gcc 13 dropped includes that old C++ relies on, and gcc 14 rejects what old C got warnings for.
_STRICTER_GCC = ((12, date(2023, 4, 26)), (13, date(2024, 5, 7)))
_USUAL_GCC = 14
_OLDEST_GCC = 9
_CONDA_PLATFORMS = {"x86_64": "64", "aarch64": "aarch64", "ppc64le": "ppc64le"}
_FIRST_CONDA_NVCC = (12, 0)
_LANGUAGE_PROGRAMS = {"fortran": "gfortran", "rust": "cargo"}


def choose_tools(
    builds: Sequence[SourceBuild], releases: Mapping[str, Release], env: Mapping[str, str]
) -> tuple[list[Tool], list[str]]:
    """Return the tools, and a gap for each that cannot be supplied."""
    compiled = [build for build in builds if build.languages]
    if not compiled:
        return [], []
    tools, gaps = [], []
    newest_gcc, limit = 99, ""
    oldest = min(compiled, key=lambda build: build.released or date.max)
    for major, day in reversed(_STRICTER_GCC):
        if oldest.released and oldest.released < day:
            newest_gcc, limit = major, f"; {oldest.title} predates gcc {major + 1}"
    uses_cuda = [b for b in compiled if "cuda" in b.languages and "torch" in b.build_requires]
    uses_cuda = uses_cuda or [b for b in compiled if "cuda" in b.languages]
    if uses_cuda and "torch" in releases and (cuda := find_torch_cuda(releases)):
        reason = f"{uses_cuda[0].title} has CUDA sources, and {releases['torch'].title}"
        reason += f" was built with CUDA {cuda}"
        toolkit, release = _choose_toolkit(cuda, reason, env)
        if toolkit:
            tools.append(toolkit)
        else:
            gaps.append(f"{reason}. conda-forge has no nvcc before 12: install that toolkit.")
        if (known := cuda_releases.find_release(release)) and known.newest_gcc < newest_gcc:
            newest_gcc, limit = known.newest_gcc, f"; CUDA {release} takes gcc {known.newest_gcc}"
    names = format_list(build.title for build in compiled)
    tools.insert(0, _choose_compiler(newest_gcc, f"to compile {names}{limit}", env))
    tools += {tool.packages: tool for tool in _list_lacking(compiled, env)}.values()
    return tools, gaps


def find_torch_cuda(releases: Mapping[str, Release]) -> str:
    """Return the CUDA release of the chosen torch, or "" for a CPU or ROCm build."""
    version, _, label = releases["torch"].version.partition("+")
    if label:
        stated = re.match(r"cu(\d+)(\d)", label)
        return f"{stated[1]}.{stated[2]}" if stated else ""
    for name, release in releases.items():
        if re.fullmatch(r"nvidia-cuda-runtime(?:-cu\d+)?", name):
            return series(release.version)
    known = torch_releases.find_release(version)
    return known.default_cuda if known and platform.machine() == "x86_64" else ""


def find_conda_tool(kind: str, name: str, reason: str) -> Tool | None:
    """`name` only selects a row of our tables, so it may come from a log."""
    packages = find_conda_packages(kind, name)
    return Tool(" ".join(packages), reason, packages) if packages else None


def make_conda_compiler(major: int, reason: str) -> Tool:
    machine = _CONDA_PLATFORMS.get(platform.machine(), platform.machine())
    packages = tuple(f"{name}_linux-{machine}={major}" for name in ("gcc", "gxx"))
    return Tool(f"gcc {major}", reason, packages, is_compiler=True)


def _choose_toolkit(cuda: str, reason: str, env: Mapping[str, str]) -> tuple[Tool | None, str]:
    """torch refuses another major release, and only warns of another minor one."""
    wanted = parse_version(cuda)
    here = [each for each in find_toolkits(env, Path.cwd()).found if each.version[0] == wanted[0]]
    here.sort(key=lambda each: abs(each.version[1] - wanted[1]))
    if here and (here[0].release == cuda or wanted < _FIRST_CONDA_NVCC):
        release = here[0].release
        variables = {"CUDA_HOME": str(here[0].home)}
        return Tool(f"CUDA {release}", reason, variables=variables, cuda=release), release
    if wanted < _FIRST_CONDA_NVCC:
        return None, cuda
    packages = ("cuda-nvcc-tools", "cuda-nvcc-impl", "cuda-cudart-dev", "cuda-cccl")
    return Tool(f"CUDA {cuda}", reason, (f"cuda-version={cuda}", *packages), cuda=cuda), cuda


def _choose_compiler(newest: int, reason: str, env: Mapping[str, str]) -> Tool:
    cwd = Path.cwd()
    c, cxx = select_compiler("c", env, cwd), select_compiler("c++", env, cwd)
    majors = range(min(_OLDEST_GCC, newest), newest + 1)
    if c.version and cxx.version and (cxx.from_variable or cxx.version[0] in majors):
        variables = {"CC": " ".join(c.argv), "CXX": " ".join(cxx.argv)}
        return Tool(cxx.title, reason, variables=variables, is_compiler=True)
    for other in list_compilers("c++", env, cwd):
        fits = other.family == "gcc" and other.version[0] in majors
        if fits and other.path and (twin := find_c_compiler(other.path)):
            variables = {"CC": str(twin), "CXX": str(other.path)}
            return Tool(other.title, reason, variables=variables, is_compiler=True)
    return make_conda_compiler(min(newest, _USUAL_GCC), reason)


def _list_lacking(builds: Sequence[SourceBuild], env: Mapping[str, str]) -> Iterator[Tool]:
    """Yield what the sources certainly use. A failed build shows the rest."""
    cwd = Path.cwd()
    search_path = read_include_path(select_compiler("c++", env, cwd), env, cwd)
    for build in builds:
        if not (build.project and (survey := build.project.survey)):
            continue
        needs = [("program", need.name) for need in survey.project.needing("program")]
        needs = [need for need in needs if need[1] not in survey.project.fetched_tools]
        needs += [("program", _LANGUAGE_PROGRAMS[n]) for n in build.languages & {"fortran", "rust"}]
        needs += [("header", each.header) for each in survey.includes if each.compiled]
        for kind, name in dict.fromkeys(needs):
            if kind == "program":
                is_here = name in build.build_requires or bool(which(name, env, cwd))
            else:
                is_here = not search_path or any((d / name).exists() for d in search_path)
            tool = None if is_here else find_conda_tool(kind, name, f"{build.title} needs {name}")
            if tool and not re.match(r"cuda|lib(?:cu|nv)|c-compiler|numpy|pybind", tool.title):
                yield tool
