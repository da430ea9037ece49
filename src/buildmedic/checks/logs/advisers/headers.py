"""Find out why a header or source file is missing. Often no package is missing."""

import re

from buildmedic.catalog.tables import system_packages
from buildmedic.catalog.tables.removed_apis import find_removal
from buildmedic.catalog.tables.toolchain_features import header_notes
from buildmedic.checks.logs.advisers import Case
from buildmedic.findings.providers import classify_packaging
from buildmedic.model.parts import Parts

_SOURCE = re.compile(r"\.(?:c|cc|cpp|cxx|cu|f|f90|S)$")
_VENDORED = re.compile(r"(?:^|/)(?:third[_-]?party|3rd[_-]?party|extern(?:al)?|vendor|deps)/")
_C_SOURCE_AT_FAULT = re.compile(r"\.c(?::\d+)+: fatal error|\.c\(\d+\) ?: fatal error")
_WRAPPER_AT_FAULT = re.compile(r"include/c\+\+/.*/c\w+:\d")
# build and uv pack an sdist first, and build the wheel from that, not from the tree.
_FROM_SDIST = re.compile(r"Building wheel from (?:sdist|source distribution)")
# These projects' removals have problems of their own, with advice on pins.
_PYTHON_SIDE = frozenset({"Python", "NumPy", "torch", "CUDA", "cuDNN"})


class _Parts(Parts):
    header: str
    file: str


def advise_missing_header(case: Case) -> Case:
    header = _Parts(case.values).header.replace("\\", "/")
    notes = header_notes(header)
    if _SOURCE.search(header) and not _VENDORED.search(header):
        return case.as_problem("source-file-missing", file=header)
    if exact := _check_platform(case, header, notes) or _check_project(case, header, notes):
        return exact
    angled = f"<{header}>" in case.nearby
    if _FROM_SDIST.search(case.log) and not (
        angled or notes or system_packages.find_provider("header", header)
    ):
        return case.as_problem("sdist-omits-file", file=header)
    if directory := notes.get("folder"):
        search = f"add its directory with -I or CPATH ({directory} on Debian and Ubuntu)"
        return case.with_values(packaged="yes", search=search)
    return case.with_values(packaged=classify_packaging("header", header, case.situation))


def _check_platform(case: Case, header: str, notes: dict[str, str]) -> Case | None:
    system = _detect_system(case)
    if "x86" in notes and case.situation.arch != "x86_64":
        return case.as_problem("x86-code-on-other-cpu", what=header, target=case.situation.arch)
    if header == "execinfo.h" and system != "macos":
        # musl has no backtrace(); glibc has had it all along.
        return case.as_problem("header-of-other-system", home="a Linux with glibc")
    if header in ("arm_neon.h", "arm_sve.h") and (case.situation.arch or "x86_64") == "x86_64":
        return case.as_problem("header-of-other-system", home="ARM")
    if header == "omp.h":
        return case.as_problem("openmp-unavailable", apple="yes" if system == "macos" else None)
    if "c++" in notes:
        if _C_SOURCE_AT_FAULT.search(case.message):
            return case.as_problem("cxx-compiled-as-c")
        if notes["c++"]:
            return case.as_problem("compiler-too-old", feature=f"<{header}>", gcc=notes["c++"])
    # On macOS the same message means that the SDK is absent.
    if "c" in notes and system != "macos" and _WRAPPER_AT_FAULT.search(case.message):
        return case.as_problem("system-headers-misordered", stage="next")
    if "msvc-part" in notes:
        return case.as_problem("msvc-component-missing", component=notes["msvc-part"])
    standard = "c" in notes or "c++" in notes
    if system == "windows":
        if standard or "windows-sdk" in notes:
            return case.as_problem("windows-sdk-missing")
        if "posix" in notes or "linux" in notes:
            instead = notes.get("posix") or notes.get("linux")
            return case.as_problem("header-of-other-system", home="Unix", instead=instead)
    elif system == "macos":
        if standard or "apple" in notes or "posix" in notes:
            return case.as_problem("macos-sdk-broken")
        if "linux" in notes:
            return case.as_problem("header-of-other-system", home="Linux", instead=notes["linux"])
    elif "c++" in notes:
        return case.as_problem("cxx-headers-missing")
    # Projects have an io.h of their own.
    if system in ("linux", "macos") and "windows" in notes and header != "io.h":
        return case.as_problem("header-of-other-system", home="Windows")
    if system == "linux" and "apple" in notes:
        return case.as_problem("header-of-other-system", home="macOS")
    return None


def _detect_system(case: Case) -> str:
    if "C1083" in case.message:
        return "windows"
    return case.situation.os


def _check_project(case: Case, header: str, notes: dict[str, str]) -> Case | None:
    if (removed := find_removal(header)) and removed.project not in _PYTHON_SIDE:
        return case.as_problem("library-api-changed", symbol=header)
    if _VENDORED.search(header):
        return case.as_problem("submodule-missing").with_confidence("likely")
    if "generated" in notes:
        return case.as_problem("generated-header-missing", generator=notes["generated"])
    if owner := notes.get("python"):
        return case.as_problem("include-path-missing", owner=owner)
    return None


def advise_python_header(case: Case) -> Case:
    """Detect a hand-written compile command that has no -I for Python's headers."""
    compiles = re.findall(r"^\S*(?:cc|g\+\+|c\+\+|clang\S*) (?:.* )?-[co] .*$", case.nearby, re.M)
    unlisted = compiles and not any(re.search(r"(?i)(?:-I|-isystem )\S*py|@", c) for c in compiles)
    by_hand = case.situation.builder != "setuptools" and not case.situation.installer
    return case.with_values(unlisted="yes" if unlisted and by_hand else None)


def advise_missing_source(case: Case) -> Case:
    file = _Parts(case.values).file
    if re.match(r"/(?:usr|opt|lib)\S*\.(?:h|hpp|a|so[.\d]*)$", file):
        return case.with_values(outside="yes")
    if _VENDORED.search(file):
        return case.as_problem("submodule-missing").with_confidence("likely")
    if _FROM_SDIST.search(case.log):
        return case.as_problem("sdist-omits-file")
    wants_cython = re.search(r"(?i)cython|\.pyx\b", case.nearby) and file.endswith((".c", ".cpp"))
    return case.with_values(cython_output="yes" if wants_cython else None)
