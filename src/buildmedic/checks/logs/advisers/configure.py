"""Find the package behind a name that a configure step did not find."""

import re
from collections.abc import Iterable
from itertools import pairwise

from buildmedic.catalog.tables import system_packages
from buildmedic.catalog.tables.table_format import parse_version
from buildmedic.checks.logs.advisers import Case, traceback_frames
from buildmedic.findings.providers import classify_packaging
from buildmedic.model.parts import Parts

_FAILED_CHECK = re.compile(
    r"^checking for (?:\w+ in -l(?P<library>[\w.+-]+)|(?P<name>[\w./+-]+))[^\n]{0,40}\.\.\. no\n"
    r"(?:checking [^\n]* no\n)*?configure: error",
    re.M,
)
# Words of an error message that are also the names of programs or libraries.
_PLAIN_WORDS = frozenset(
    {"find", "file", "make", "which", "as", "c", "m", "r", "go", "free", "patch", "check", "string"}
)
# How a setup script says, in its own words, that it lacks something.
_MISSING_WORDS = re.compile(
    r"(?i)(?:can(?: ?no|')t|could(?: not|n't)|unable to|failed to) (?:find|locate)|not found"
    r"|(?:need to|must|please) install|(?:must be|not) installed|(?:is|are) (?:required|missing)"
)
_OWN_EXCEPTION = re.compile(
    r"(?:Exception|(?:Runtime|OS|Value|System|\S*(?:Setup|Platform))Error): "
)


class _Parts(Parts):
    name: str
    file: str


def _add_provider(case: Case, candidates: Iterable[tuple[str, str]]) -> Case | None:
    """Return the first (kind, name) that our tables know, for a `provide` step."""
    for kind, key in candidates:
        if key and system_packages.find_provider(kind, key):
            return case.with_values(kind=kind, key=key, packaged="yes")
    return None


def _list_candidates(name: str) -> list[tuple[str, str]]:
    kinds = ("header", "pkg-config", "library", "cmake-package", "program")
    return [(kind, name) for kind in kinds]


def advise_cmake_package(case: Case) -> Case:
    name = _Parts(case.values).name
    if name in ("CUDA", "CUDAToolkit"):
        return case.as_problem("cuda-toolkit-missing")
    if name == "PkgConfig":
        return case.as_problem("program-missing", program="pkg-config")
    if name == "Threads":
        return case.as_problem("cmake-threads-check-failed")
    if re.search(r"missing: Python\d?_NumPy_INCLUDE_DIRS(?: NumPy)?\s*\)", case.nearby):
        return case.as_problem("cmake-python-lacks-numpy")
    file = _Parts(case.values).file
    return (
        _add_provider(case, [("cmake-package", name), ("library", file), *_list_candidates(name)])
        or case
    )


def advise_pkg_config(case: Case) -> Case:
    name = _Parts(case.values).name
    case = case.with_values(packaged=classify_packaging("pkg-config", name, case.situation))
    return (
        _add_provider(case, [("pkg-config", name), ("cmake-package", name), ("library", name)])
        or case
    )


def advise_failed_check(case: Case) -> Case:
    """Look up the failed check above the error, and then the words of the error itself."""
    if name := _Parts(case.values).name:
        return _add_provider(case, _list_candidates(name)) or case
    checked = _FAILED_CHECK.search(case.nearby)
    names = [checked["library"] or checked["name"]] if checked else []
    message = case.message.partition("error: ")[2]
    words = [word.strip(".") for word in re.findall(r"[\w./+-]+", message)]
    for name in names + [word for word in words if word.lower() not in _PLAIN_WORDS]:
        if found := _add_provider(case, _list_candidates(name)):
            return found.with_values(name=name)
    return case.with_values(name=names[0] if names else None)


def advise_error_after_check(case: Case) -> Case:
    """Recognise a missing library by the check that failed just before an unknown message."""
    if checked := _FAILED_CHECK.search(case.nearby):
        name = checked["library"] or checked["name"]
        if found := _add_provider(case, _list_candidates(name)):
            return found.as_problem("configure-library-missing", name=name)
    return case


def advise_script_message(case: Case) -> Case:
    """Recognise a setup script's own message about a missing library."""
    message = case.message
    if not case.situation.installer or not _MISSING_WORDS.search(message):
        return case
    if message[0].islower() and case.problem == "step-failed":  # The sentence began a line above.
        above = case.nearby.partition(message)[0].splitlines()[-1:]
        message = " ".join([*above, message])
    elif case.problem == "python-exception" and not _OWN_EXCEPTION.match(message):
        return case
    if file := re.search(r"\blib([\w+-]+)\.(?:so|a|dylib)\b", message):
        known = classify_packaging("library", file[1], case.situation)
        values = {"kind": "library", "key": file[1], "packaged": "yes"} if known else {}
        return case.as_problem("configure-library-missing", name=f"lib{file[1]}", **values)
    # Libraries are also called "event", "magic" and "archive".
    sure = re.search(r"(?i)\b(?:headers?|librar|lib\w|develop|install)|\.h\b", message)
    words = [word.strip(".") for word in re.findall(r"[\w./+-]+", message)]
    for name in [*words, *map(" ".join, pairwise(words))] if sure else ():
        key = name.replace(" ", "")
        if name.lower() in _PLAIN_WORDS or re.match(r"(?i)python|pip|cython|\w\w?$", key):
            continue
        if found := _add_provider(case, _list_candidates(key)):
            return found.as_problem("configure-library-missing", name=name)
    return case


def advise_exception(case: Case) -> Case:
    """Recognise setuptools failing on an old setup script, or a script's own error message."""
    last = "".join(traceback_frames.read_frames(case)[-1:])
    tripped = re.match(r"(?:Attribute|Type|Key|Index)Error\b", case.message)
    if tripped and re.search(r"-packages[/\\]setuptools[/\\]", last):
        # From 60 on it brings its own distutils, which Python 3.12 cannot do without.
        older = "70" if parse_version(case.situation.python) >= (3, 12) else "60"
        return case.with_values(older_setuptools=older if case.situation.installer else None)
    return advise_script_message(case)
