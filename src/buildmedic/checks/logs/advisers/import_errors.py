"""Why a module, or a name in one, is missing: removed, never built, or never installed."""

import re
from typing import Literal

from buildmedic.catalog.tables import python_modules
from buildmedic.catalog.tables.removed_apis import Removal, find_removal
from buildmedic.catalog.tables.table_format import parse_version
from buildmedic.checks.logs.advisers import Case, traceback_frames
from buildmedic.model.parts import Parts
from buildmedic.tools.module_names import looks_compiled

# CPython leaves these out, with only a note, when the library's header is absent.
_OPTIONAL_MODULES = {
    "_ssl": "openssl/ssl.h",
    "_hashlib": "openssl/ssl.h",
    "_bz2": "bzlib.h",
    "_lzma": "lzma.h",
    "zlib": "zlib.h",
    "_sqlite3": "sqlite3.h",
    "_ctypes": "ffi.h",
    "_curses": "curses.h",
    "_tkinter": "tk.h",
    "tkinter": "tk.h",
}
_ADDED_IN = {
    "dataclasses": "3.7",
    "importlib.metadata": "3.8",
    "typing.Literal": "3.8",
    "typing.Protocol": "3.8",
    "functools.cached_property": "3.8",
    "functools.cache": "3.9",
    "typing.Annotated": "3.9",
    "zoneinfo": "3.9",
    "graphlib": "3.9",
    "typing.ParamSpec": "3.10",
    "typing.TypeAlias": "3.10",
    "itertools.pairwise": "3.10",
    "tomllib": "3.11",
    "typing.Self": "3.11",
    "enum.StrEnum": "3.11",
    "datetime.UTC": "3.11",
    "typing.override": "3.12",
    "itertools.batched": "3.12",
}
_UNIX_ONLY = frozenset({"fcntl", "termios", "pwd", "grp"})
_WINDOWS_ONLY = frozenset({"msvcrt", "winreg", "_winapi", "winsound"})
_REPLACEMENTS = {"distutils": "setuptools", "cgi": "legacy-cgi", "audioop": "audioop-lts"}
# A project's own module may well have one of these names.
_COMMON_NAMES = frozenset({"parser", "symbol", "formatter", "chunk", "commands", "exceptions"})
# An AttributeError names a class without its module.
_OWNERS = {
    "ConfigParser": "configparser",
    "RawConfigParser": "configparser",
    "HTMLParser": "html.parser",
    "FileFinder": "importlib.machinery",
    "Thread": "threading",
    "Constant": "ast",
    "DataFrame": "pandas",
    "Series": "pandas",
    "FreeTypeFont": "PIL.ImageFont",
    "ImageDraw": "PIL.ImageDraw",
}
_LAUNCHER = re.compile(r"[/\\](?:bin|Scripts)[/\\](\w+)(?:\.exe[/\\]__main__\.py)?$")


class _Parts(Parts):
    module: str
    name: str
    owner: str
    parent: str
    release: str


def advise_missing_module(case: Case) -> Case:
    module = _qualify(case, _Parts(case.values).module)
    # Python 2 uses no quotes, and its name starts at the first part that it cannot find.
    top_is_absent = f"ImportError: No module named {module}" in case.message
    case = case.with_values(module=module)
    parent, _, last = module.rpartition(".")
    if systems := _find_systems(module, case.situation.os):
        return case.as_problem("module-of-other-system", systems=systems)
    if module in _OPTIONAL_MODULES:
        return case.as_problem("python-built-without", header=_OPTIONAL_MODULES[module])
    if dated := _check_release(case, module):
        return dated
    if program := _find_hidden_launcher(case):
        return case.as_problem("launcher-hidden-by-isolation", program=program)
    distribution = python_modules.find_distribution(module)
    # Python 3 names the first part that it cannot find, so the parent is there.
    parent_is_there = bool(parent) and distribution == python_modules.find_distribution(parent)
    if looks_compiled(module) and "Unable to import module" in case.nearby:
        return case.as_problem("lambda-package-for-other-platform")
    if looks_compiled(module) and (parent_is_there or not distribution):
        return advise_compiled_module(case.as_problem("compiled-module-missing"))
    if parent and last.endswith("_pb2") and _find_own_file(case, module) == "checkout":
        return case.as_problem("checkout-shadows-install")
    if top_is_absent and parent_is_there and distribution:
        case, parent_is_there = case.with_values(module=module.partition(".")[0]), False
    if traceback_frames.in_build_script(case) and not parent_is_there:
        return _classify_build_dependency(case)
    if parent_is_there and distribution:
        return case.as_problem("name-missing", module=parent, name=last)
    if _was_just_installed(case, distribution or module):
        return case.as_problem("wrong-interpreter")
    if not distribution:
        return case
    pinned = re.search(rf"pip:({re.escape(distribution)}(?:==|<=?)[\w.]+)", case.situation.tried)
    if pinned:
        case = case.with_values(pinned=pinned[1], distribution=distribution)
    return case.with_values(listed="yes")


def _qualify(case: Case, module: str) -> str:
    """Python 2 omits the packages that it did find. The import statement above has them."""
    statement = rf"(?m)^(?:from|import) ([a-zA-Z][\w.]*\.{re.escape(module)})(?: .*)?\nImportError"
    found = re.search(statement, case.nearby)
    return found[1] if found else module


def _find_systems(module: str, system: str | None) -> str | None:
    """Return the systems that have a standard module, if this system does not."""
    if module in _WINDOWS_ONLY and system != "windows":
        return "Windows"
    if module in _UNIX_ONLY or (module in ("_curses", "resource") and system == "windows"):
        return "Linux (WSL on Windows) and macOS"
    return None


def advise_missing_name(case: Case) -> Case:
    parts = _Parts(case.values)
    name, module = parts.name, parts.module
    if owner := parts.owner:
        module = f"{_OWNERS[owner]}.{owner}" if owner in _OWNERS else owner
    if dated := _check_release(case, f"{module}.{name}"):
        return dated
    if module == "numpy" and (release := parts.release):
        return _describe_removal(case, Removal(f"numpy.{name}", "NumPy", release, None))
    if owner:
        return case.as_problem("python-exception", message=case.messages[0])
    if not module and (
        source := re.search(rf"(?m)^from ([\w.]+) import .*\b{name}\b", case.nearby)
    ):
        # Before 3.7, Python does not say from where.
        return advise_missing_name(case.with_values(module=source[1]))
    if name in ("_C", "_ext", "_cext", "_imaging", "_speedups") and module:
        return advise_compiled_module(
            case.as_problem("compiled-module-missing", module=f"{module}.{name}")
        )
    top, raised_in = module.partition(".")[0], "".join(traceback_frames.read_frames(case)[-1:])
    if top != module and looks_compiled(module) and top in re.split(r"[/\\]", raised_in):
        return case.with_values(stale=top)
    return case


def advise_compiled_module(case: Case) -> Case:
    """Tell a package that was installed without its extension from a checkout that hides one."""
    parts = _Parts(case.values)
    module = parts.module or f"{parts.parent}.{parts.name}"
    case = case.with_values(module=module)
    place = _find_own_file(case, module) if "." in module else None
    if place == "checkout":
        return case.as_problem("checkout-shadows-install")
    return case.with_values(installed="yes" if place else None)


def _find_own_file(case: Case, module: str) -> Literal["installed", "checkout"] | None:
    """Return where the last frame from the module's own package is, if there is one."""
    directory = re.compile(rf"(?:^|[/\\]){re.escape(module.partition('.')[0])}[/\\]")
    own = [path for path in traceback_frames.read_frames(case) if directory.search(path)]
    if not own:
        return None
    return "installed" if "-packages" in own[-1] else "checkout"


def _check_release(case: Case, name: str) -> Case | None:
    """Recognise a name that exists only in another release of Python or of a library."""
    if name in _ADDED_IN:
        return case.as_problem("python-too-old", feature=name, release=_ADDED_IN[name])
    removed = find_removal(name)
    # A name missing from a module that did import says nothing about that module's removal.
    if removed is None or (_Parts(case.values).name and removed.name != name):
        return None
    if removed.project != "Python":
        return _describe_removal(case, removed)
    python = parse_version(case.situation.python)
    if python and python < parse_version(removed.release):
        return case.as_problem("distutils-not-installed") if removed.name == "distutils" else None
    if removed.name in _COMMON_NAMES and not traceback_frames.in_build_script(case):
        return None
    if removed.release == "3.0":
        return case.as_problem("python2-only")
    if removed.name == "distutils" and name != "distutils":
        return case.as_problem("distutils-not-installed")
    return _describe_removal(case, removed)


def _describe_removal(case: Case, removed: Removal) -> Case:
    top = removed.name.partition(".")[0]
    building = traceback_frames.in_build_script(case)
    culprit = traceback_frames.find_raising_package(case, besides=top)
    isolated = building and case.situation.isolated
    if isolated or (building and not culprit):
        culprit = case.situation.package
    fetched = case.situation.audience == "user"
    own = (
        not fetched
        and not traceback_frames.find_raising_package(case, besides=top)
        and traceback_frames.read_frames(case)
    )
    case = case.blame(culprit).with_values(
        name=removed.name,
        project=removed.project,
        release=removed.release,
        replacement=removed.replacement,
        own="yes" if own and not (building and not case.situation.audience) else None,
        building="yes" if building else None,
        isolated="yes" if isolated else "no",
    )
    if removed.project == "Python":
        older = f"3.{parse_version(removed.release)[1] - 1}"
        return case.as_problem(
            "stdlib-removed", older_python=older, stand_in=_REPLACEMENTS.get(top)
        )
    if removed.name == "numpy.distutils":
        return case.as_problem("numpy-distutils-removed")
    distribution = (
        "setuptools" if removed.project == "setuptools" else python_modules.find_distribution(top)
    )
    pin = f"{distribution or removed.project.lower()}<{removed.release.removesuffix('.0')}"
    problem = "setuptools-api-removed" if removed.project == "setuptools" else "api-removed"
    return case.as_problem(problem, pin=pin)


def _classify_build_dependency(case: Case) -> Case:
    # Only a pip from before PEP 517 says this. It knows neither today's wheels nor build-system.
    ancient = "Complete output from command" in case.nearby
    if ancient and _Parts(case.values).module in ("setuptools_rust", "skbuild", "Cython"):
        return case.as_problem("pip-too-old")
    if case.situation.isolated:
        return case.as_problem("build-dependency-missing")
    return case.as_problem("build-tool-missing")


def _find_hidden_launcher(case: Case) -> str | None:
    """Return a console script of the outer environment, which failed to import its own package."""
    frames = traceback_frames.read_frames(case)
    script = _LAUNCHER.search(frames[-1]) if frames else None
    if not script or "build-env" in frames[-1] or not case.situation.isolated:
        return None
    return script[1] if _Parts(case.values).module.lower().startswith(script[1]) else None


def _was_just_installed(case: Case, distribution: str) -> bool:
    name = "[-_.]".join(map(re.escape, re.split(r"[-_.]", distribution)))
    before = case.log.partition(case.messages[0])[0] if case.messages else ""
    # People answer the error with another install, and are told that the package is there.
    found = re.search(rf"(?i)already satisfied: {name}(?:[<>=]\S*)? in ", case.log)
    return bool(found or re.search(rf"(?i)Successfully installed .*(?<!\S){name}-\d", before))
