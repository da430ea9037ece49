"""Diagnose a module that is not installed: search other interpreters and directories for it."""

import glob
import os
import re
import shlex
from concurrent.futures import ThreadPoolExecutor
from difflib import get_close_matches
from pathlib import Path

from buildmedic.catalog.tables import python_modules
from buildmedic.catalog.tables.removed_apis import find_removal
from buildmedic.checks.imports.exceptions import match_catalog
from buildmedic.checks.imports.rebuild_advice import (
    format_error,
    format_pip_command,
    make_import_finding,
    quote_source,
)
from buildmedic.checks.imports.traced_import import TracedImport
from buildmedic.findings.fix_templates import make_fix
from buildmedic.host.file_trees import is_shared_directory, is_site_directory, is_trusted
from buildmedic.host.import_trace import ImportStep
from buildmedic.host.interpreters import Interpreter, describe_python, list_pythons
from buildmedic.host.search_path import ModuleCopy, SearchPath
from buildmedic.model import Finding, Fix, Step, UsageError
from buildmedic.model.debug import debug
from buildmedic.process.programs import which

_MOST_TRIALS = 2
_ABOUT_BUILDS_OR_GUESSED = ("module-missing", "compiled-module-missing", "build-dependency-missing")


def diagnose_missing_module(traced: TracedImport, load: ImportStep) -> Finding:
    evidence = [format_error(load.error or traced.trace.error), quote_source(load.place)]
    # An older environment on this machine still has a module that a release has dropped.
    if "." not in load.module and not find_removal(load.module):
        for search in (
            _check_moved_editable,
            _check_unlisted_directories,
            _check_other_interpreters,
            _check_other_site_directories,
        ):
            if found := search(traced, load, evidence):
                return found
    # Such as a module that Python or a well-known package has dropped.
    known = match_catalog(traced, load.error, evidence[1]) if load.error else None
    if known and known.problem not in _ABOUT_BUILDS_OR_GUESSED:
        return known
    tail = load.module.rpartition(".")[2]
    names = {name.partition(".")[0] for f in load.search for name in traced.installs.listing(f)}
    close = get_close_matches(tail, names - {tail}, n=1, cutoff=0.8)
    hint = Fix(f"Check the spelling: there is a module called {close[0]}") if close else None
    if "." in load.module:
        owner = traced.distribution(load.top)
        package = f"{load.top} {owner.version}" if owner else load.top
        return make_import_finding(
            "module-missing",
            f"{package} has no module {load.module}",
            [*evidence, f"searched in {', '.join(load.search)}" if load.search else ""],
            [hint, Fix(f"Install a version of {load.top} that has it")],
            why="It may belong to another version of the package, or to a part that was not built.",
            subject=load.module,
            module=load.module,
        )
    return make_import_finding(
        "module-missing",
        f"{load.module} is not installed for {_describe_python(traced)}",
        evidence,
        [hint, _make_install_fix(traced, load)],
        why=(f"{load.parent.module} imports it. " if load.parent else "")
        + "It is not on this interpreter's path, and no other Python that was found has it.",
        subject=load.module,
        module=load.module,
    )


def _describe_python(traced: TracedImport) -> str:
    return f"Python {traced.python.short_version} ({traced.python.executable})"


def _make_install_fix(traced: TracedImport, load: ImportStep) -> Fix:
    summary = f"Install the package that provides {load.module} with this interpreter's own pip"
    name = python_modules.find_distribution(load.module)
    return Fix(summary, format_pip_command(traced, "install", name) if name else None)


def _check_moved_editable(
    traced: TracedImport, load: ImportStep, evidence: list[str]
) -> Finding | None:
    links = list(traced.installs.redirections(load.module))
    links += [
        (directory, file)
        for directory, file in traced.installs.links.items()
        if load.module.lower() in f"{directory} {os.path.basename(file)}".lower().replace("-", "_")
    ]
    for target, file in links:
        if not (os.path.exists(target) or os.path.exists(f"{target}.py")):
            return make_import_finding(
                "module-missing",
                f"{load.module} is an editable install of {target}, which no longer exists",
                [*evidence, f"{file} points to {target}"],
                [Fix("Run `pip install -e .` again from where the sources are now")],
                why="An editable install only points to a source tree, which was moved or deleted.",
                subject=load.module,
                module=load.module,
            )
    return None


def _check_unlisted_directories(
    traced: TracedImport, load: ImportStep, evidence: list[str]
) -> Finding | None:
    cwd = traced.setting.cwd
    places = ("", "src", "python", "build", "build/lib*", "build/python")
    directories = [
        f.rstrip("/") for p in places for f in glob.glob(os.path.join(glob.escape(cwd), p))
    ]
    if os.path.basename(cwd) == load.module:
        directories.append(os.path.dirname(cwd))
    for directory in directories:
        if directory in traced.python.path or not (
            copy := _find_copy(traced, directory, load.module)
        ):
            continue
        path = os.pathsep.join([directory, *traced.directories_in("PYTHONPATH")])
        if traced.works_with(
            load, f"with {directory} on PYTHONPATH", env=traced.env_with(PYTHONPATH=path)
        ):
            step = Step("prepend-path", "PYTHONPATH", directory)
            return make_import_finding(
                "module-missing",
                f"{load.module} is not installed: it is in {directory}, which is not on the path",
                [*evidence, f"found {copy.path}"],
                [
                    make_fix("Put that directory on PYTHONPATH", [step], confirmed=True),
                    Fix(
                        "Install the project",
                        format_pip_command(traced, "install", "."),
                    ),
                ],
                why="Python searches the current directory, but no directory below or above it.",
                subject=load.module,
                module=load.module,
            )
    return None


def _find_copy(traced: TracedImport, directory: str, module: str) -> ModuleCopy | None:
    return next((copy for copy in traced.installs.copies_in(directory, module) if copy.file), None)


def _check_other_interpreters(
    traced: TracedImport, load: ImportStep, evidence: list[str]
) -> Finding | None:
    env, cwd = traced.setting.env, traced.setting.cwd
    programs = [
        *list_pythons(env, cwd),
        *_find_nearby_pythons(traced, load.module),
        *_find_python_of_pip(traced),
    ]

    debug(__name__, "searching for %s in %s", load.module, programs)

    def holder(program: str) -> tuple[Interpreter, ModuleCopy] | None:
        try:
            other = describe_python(program, env=env, cwd=cwd)
        except UsageError:
            return None
        copies = SearchPath(other.path, other.extension_suffixes).copies(load.module)
        # Ignore the standard library of another version, such as Python 2's modules or distutils.
        kept = (c for c in copies if c.file and os.path.basename(c.directory) != "lib-dynload")
        return next(((other, c) for c in kept if c.directory != other.stdlib), None)

    with ThreadPoolExecutor(4) as pool:
        found = list(filter(None, pool.map(holder, filter(is_trusted, dict.fromkeys(programs)))))
    holders = list({copy.path: (other, copy) for other, copy in reversed(found)}.values())[::-1]
    if not holders:
        return None
    working = (
        pair
        for pair in holders[:_MOST_TRIALS]
        if traced.works_with(load, f"with {pair[0].executable}", python=pair[0].executable)
    )
    best = next(working, None)
    other, _ = best or holders[0]
    command = shlex.join([other.executable, "-c", f"import {traced.trace.module}"])
    return make_import_finding(
        "installed-for-other-python",
        f"{load.module} is installed for another interpreter, {other.executable}, not for this one",
        [
            *evidence,
            f"this is {_describe_python(traced)}",
            *(f"Python {o.short_version} ({o.executable}) has {c.path}" for o, c in holders[:3]),
        ],
        [
            _make_install_fix(traced, load),
            Fix(f"Use {other.executable} instead", command, confirmed=True) if best else None,
        ],
        subject=load.module,
        module=load.module,
    )


def _find_nearby_pythons(traced: TracedImport, module: str) -> list[str]:
    """Return the Pythons of nearby environments that have files of this module."""
    around = {os.path.dirname(traced.python.prefix), traced.setting.cwd}
    if (home := traced.setting.env.get("HOME")) and os.path.isdir(home):
        around.add(home)
    prefixes = (
        os.path.dirname(marker)
        for directory in sorted(around)
        if not is_shared_directory(directory)
        for pattern in ("*/pyvenv.cfg", ".*/pyvenv.cfg", "*/*/pyvenv.cfg", "*/conda-meta")
        for marker in sorted(glob.glob(os.path.join(glob.escape(directory), pattern)))
    )
    return [
        os.path.join(prefix, "bin/python")
        for prefix in prefixes
        if glob.glob(os.path.join(glob.escape(prefix), f"lib/*/site-packages/{module}*"))
    ]


def _find_python_of_pip(traced: TracedImport) -> list[str]:
    """Return the interpreter that `pip` on PATH installs for."""
    pip = which("pip", traced.setting.env, Path(traced.setting.cwd))
    try:
        with open(pip or os.devnull, "rb") as script:
            line = re.match(rb"#!(/\S*python\S*)", script.readline(1000))
    except OSError:
        return []
    return [os.fsdecode(line[1])] if line else []


def _check_other_site_directories(
    traced: TracedImport, load: ImportStep, evidence: list[str]
) -> Finding | None:
    """Search the site-packages of an earlier Python, and a user site that is turned off."""
    home = traced.setting.env.get("HOME", "")
    bases = [traced.python.prefix, traced.setting.env.get("PYTHONUSERBASE") or f"{home}/.local"]
    for prefix in bases:
        for directory in sorted(glob.glob(os.path.join(glob.escape(prefix), "lib*/python*/*"))):
            if is_site_directory(directory) and (
                copy := _find_copy(traced, directory, load.module)
            ):
                version = os.path.basename(os.path.dirname(directory)).removeprefix("python")
                where = f"for another interpreter, Python {version}"
                why = "Each minor version of Python has its own site-packages."
                if version == traced.python.short_version:
                    where = "in the user site, which this Python does not read"
                    why = "A virtual environment and PYTHONNOUSERSITE both turn the user site off."
                return make_import_finding(
                    "installed-for-other-python",
                    f"{load.module} is installed {where}",
                    [*evidence, f"this is {_describe_python(traced)}", f"found {copy.path}"],
                    [_make_install_fix(traced, load)],
                    why=why,
                    subject=load.module,
                    module=load.module,
                )
    return None
