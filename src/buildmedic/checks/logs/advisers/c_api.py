"""Extensions that were written, generated or compiled for another Python or NumPy."""

import re

from buildmedic.catalog.tables import python_modules
from buildmedic.catalog.tables.removed_apis import Removal, find_removal
from buildmedic.catalog.tables.table_format import parse_version
from buildmedic.checks.logs.advisers import Case, traceback_frames
from buildmedic.model.parts import Parts

# Compilers name a struct by its tag as often as by its typedef.
_TYPEDEFS = {
    "_ts": "PyThreadState",
    "_frame": "PyFrameObject",
    "_typeobject": "PyTypeObject",
    "_longobject": "PyLongObject",
    "_err_stackitem": "_PyErr_StackItem",
}
# Still there, but with more parameters.
_CHANGED_IN = {"_PyLong_AsByteArray": "3.13", "PyCode_New": "3.11"}
_FROM_CYTHON = re.compile(r"__[Pp]yx_|__PYX_|CYTHON_")
# Cython's preamble includes it near line 200. People put their includes at the top.
_CYTHONS_INCLUDE = r"[:(]\d{3}\b.*longintrepr\.h"
_NOTEBOOK = re.compile(r"<ipython-input|Cell In ?\[|ipykernel_\d|/content/|/kaggle/")


class _Parts(Parts):
    name: str
    owner: str
    member: str
    release: str
    replacement: str


def advise_python_api(case: Case) -> Case:
    parts = _Parts(case.values)
    changes = [_find_python_change(_Parts(each)) for each in case.all_values or (case.values,)]
    # Only a Python from before the earliest of the changes compiles all of it.
    known = [change for change in changes if change]
    earliest = min(known, key=lambda change: parse_version(change.release), default=None)
    name = _get_c_name(parts)
    if earliest and earliest.release == "3.0":
        return case.as_problem("python2-only")
    if earliest:
        case = case.with_values(
            name=earliest.name,
            first=name if earliest is not changes[0] else None,
            release=earliest.release,
            replacement=earliest.replacement,
            older_python=f"3.{parse_version(earliest.release)[1] - 1}",
        )
    else:
        case = case.with_values(name=name)
    if _FROM_CYTHON.search(case.nearby) or re.search(_CYTHONS_INCLUDE, " ".join(case.messages)):
        return case.as_problem("cython-output-outdated")
    if earliest and "pybind11/" in case.message:
        return case.as_problem("pybind11-too-old")
    if earliest or parts.member:
        return case
    return case.as_problem("python-c-api-unavailable")


def advise_numpy_api(case: Case) -> Case:
    parts = _Parts(case.values)
    name = _get_c_name(parts, "PyArray_Descr")
    removed = find_removal(name, "NumPy")
    release = removed.release if removed else (parts.release or "2.0")
    case = case.with_values(name=name, pin=f"numpy<{release.removesuffix('.0')}")
    if removed:
        return case.with_values(release=removed.release, replacement=removed.replacement)
    return case if parts.release else case.with_confidence("possible")


def advise_numpy_abi(case: Case) -> Case:
    # On 64-bit systems a dtype has 96 bytes in NumPy 1 and 88 in NumPy 2.
    sizes = re.search(r"dtype size changed.*Expected (\d\d)\b\D+(\d\d)", " ".join(case.messages))
    if sizes and sizes.groups() != ("96", "88"):
        case = case.with_confidence("possible")
    if case.problem == "numpy-abi-mismatch" and "failed to import" in case.message:
        case = _find_numpy_direction(case)
    culprit = _find_importer(case) or traceback_frames.find_raising_package(case, besides="numpy")
    return case.blame(culprit).with_values(
        notebook="yes" if _NOTEBOOK.search(case.nearby) and "install" in case.log else None,
    )


def _find_numpy_direction(case: Case) -> Case:
    """This message is the same whether NumPy is too new or too old for the module."""
    numpy, python = (parse_version(each) for each in (case.situation.numpy, case.situation.python))
    if numpy >= (2,) or re.search(r"NumPy 1\.x|_ARRAY_API|ABI version|numpy[/\\]_core", case.log):
        return case
    # NumPy 2 needs Python 3.9.
    if numpy or () < python < (3, 9):
        return case.as_problem("numpy-older-than-build").with_confidence("likely")
    return case.with_values(undecided="yes").with_confidence("possible")


def _find_importer(case: Case) -> str | None:
    """Return the importing package, from the stack that NumPy 2 prints after its warning."""
    below = case.nearby.partition("compiled using NumPy 1.x")[2].partition("Error:")[0]
    packages = re.findall(r"-packages[/\\](?!numpy)(\w+)", below)
    return python_modules.find_distribution(packages[-1]) or packages[-1] if packages else None


def _get_c_name(parts: _Parts, default_owner: str = "") -> str:
    if parts.member:
        owner = parts.owner or default_owner
        return f"{_TYPEDEFS.get(owner, owner)}.{parts.member}"
    return parts.name


def _find_python_change(parts: _Parts) -> Removal | None:
    name = _get_c_name(parts)
    if release := parts.release or _CHANGED_IN.get(name):
        return Removal(name, "Python", release, parts.replacement or None)
    return find_removal(name, "Python")
