"""Check for a module, the headers or the compiler that a Python build did not find."""

import os
import re
import shlex
from dataclasses import replace
from pathlib import Path

from packaging.version import InvalidVersion, Version

from buildmedic.checks.machine import missing_files
from buildmedic.checks.machine.outcome import (
    FailureContext,
    MachineOutcome,
    make_contradiction,
    quote_log,
)
from buildmedic.findings.fix_templates import make_fix
from buildmedic.findings.plan.context import BuildContext
from buildmedic.host import compilers
from buildmedic.host.compilers import CompilerLanguage
from buildmedic.host.distributions import find_module
from buildmedic.host.machine import Machine
from buildmedic.model import Finding, Fix, Step
from buildmedic.model.parts import Parts
from buildmedic.tools.shell import split_words

_NO_ISOLATION = Step("add-argument", "pip", "--no-build-isolation")
# From this release on, setuptools builds wheels without the `wheel` package.
_SETUPTOOLS_WITH_WHEEL = Version("70.1")


class _Parts(Parts):
    program: str
    part: bool


def check_module(name: str, finding: Finding, machine: Machine) -> MachineOutcome | None:
    python = machine.python
    if not python or not all(part.isidentifier() for part in name.split(".")):
        return None
    found = find_module(python, name)
    if not found:
        seen = f"{python.executable} has no {name}"
        if not _is_isolated(finding, machine):
            installs = [fix for fix in finding.fixes if fix.steps]
            return MachineOutcome(
                "confirmed", seen, fixes=(*installs[:2], suggest_imports_command(name, machine))
            )
        # Turning isolation off cannot help by itself, so only fixes that also install it stay.
        useful = (fix for fix in finding.fixes if fix.steps != (_NO_ISOLATION,))
        return MachineOutcome("confirmed", f"{seen} either", fixes=tuple(useful), settles=("pip",))
    seen = f"{python.executable} has {name} in {found.parent}"
    if not _is_isolated(finding, machine):
        fixes = (suggest_imports_command(name, machine),)
        return MachineOutcome("noted", f"{seen}; another interpreter may have run", fixes=fixes)
    return MachineOutcome(
        "narrowed",
        seen,
        f"{name} is installed, but the isolated build cannot see it",
        (suggest_no_isolation(name, machine),),
        ("provide",),
        why="pip and uv build in a fresh environment that holds only what the package declares.",
        confidence="confirmed" if machine.situation.isolated else None,
    )


def _is_isolated(finding: Finding, machine: Machine) -> bool:
    context = BuildContext(machine.situation)
    isolated = context.is_isolated(context.plan)
    return finding.problem == "build-dependency-missing" if isolated is None else isolated


def suggest_no_isolation(name: str, machine: Machine) -> Fix:
    """Return a fix that turns off build isolation, and installs the build backend if needed."""
    lacking = []
    if _uses_setuptools(machine):
        installed = machine.distributions
        if "setuptools" not in installed:
            lacking = ["setuptools", "wheel"]
        elif "wheel" not in installed and _needs_wheel_package(installed["setuptools"]):
            lacking = ["wheel"]
    steps = [*(Step("install-python", "", tool) for tool in lacking), _NO_ISOLATION]
    first = f", after installing {' and '.join(lacking)} there" if lacking else ""
    return make_fix(f"Build in the environment that has {name}{first}", steps, machine.situation)


def _uses_setuptools(machine: Machine) -> bool:
    """Guess whether the backend is setuptools. Make and Ninja run under any backend."""
    own_backend = machine.situation.builder in ("cmake", "meson", "cargo")
    return not own_backend or os.path.isfile(machine.cwd / "setup.py")


def _needs_wheel_package(setuptools: str) -> bool:
    try:
        return Version(setuptools) < _SETUPTOOLS_WITH_WHEEL
    except InvalidVersion:
        return False


def suggest_imports_command(target: str, machine: Machine) -> Fix:
    """Return advice to run `buildmedic imports`. Importing runs code, so the user must start it."""
    words = ["buildmedic", "imports", target]
    if machine.python_request and machine.python:
        words += ["--python", machine.python.executable]
    return Fix("Diagnose the import, from the directory where it fails", shlex.join(words))


def check_python_headers(finding: Finding, machine: Machine) -> MachineOutcome | None:
    python = machine.python
    if not python:
        return None
    logged = machine.situation.python or python.short_version
    if logged != python.short_version:
        seen = f"the log is from Python {logged}, and {python.executable} is {python.short_version}"
        return MachineOutcome("noted", f"{seen}; name the right one with --python")
    header = Path(python.include, "Python.h")
    if not os.path.isfile(header):
        summary = f"Python {python.short_version} is installed without its headers"
        return MachineOutcome(
            "confirmed", f"there is no {header}", summary, (suggest_python_headers(machine),)
        )
    if python.include in finding.command or (
        "-I" in finding.command and "python" in finding.command
    ):
        return make_contradiction(f"{header} exists", situation=machine.situation)
    steps = [Step("prepend-path", "CPATH", python.include)]
    return MachineOutcome(
        "narrowed",
        f"{header} exists, for {python.executable}",
        f"Python.h is in {python.include}, where this compile did not look",
        (make_fix(f"Put {python.include} on the include path", steps, machine.situation),),
        ("provide",),
    )


def suggest_python_headers(machine: Machine) -> Fix:
    assert machine.python
    if machine.python.base_prefix != "/usr":
        return Fix(f"Reinstall the Python in {machine.python.base_prefix}; its headers are gone")
    situation = machine.situation._replace(python=machine.python.short_version)
    summary = f"Install the development package of Python {machine.python.short_version}"
    return make_fix(summary, [Step("provide", "header", "Python.h")], situation)


def check_missing_compiler(finding: Finding, machine: Machine) -> MachineOutcome | None:
    """Check the compiler that this environment selects. One that the log names is never run."""
    parts = _Parts(finding.values)
    said = quote_log(finding)
    named = missing_files.locate_program(parts.program, FailureContext(), machine)
    other_language = re.search(r"(?i)fortran|cuda|nvcc|visual c", said)
    if other_language or (named and named.verdict == "narrowed"):
        return named
    wants_cxx = any(word in said for word in ("++", "CXX", "cc1plus"))
    languages: tuple[CompilerLanguage, ...] = ("c++", "c") if wants_cxx else ("c", "c++")
    for language in languages:
        variable = compilers.VARIABLES[language][0]
        asked = find_requested_compiler(language, machine)
        if asked.family or (language != languages[0] and not asked.from_variable):
            continue
        default_works = not asked.from_variable and machine.compiler(language).family
        if default_works and asked.argv[0] not in said:
            continue
        origin = f"{variable} names" if asked.from_variable else "the build asks for"
        state = "does not run" if asked.path else "is not installed"
        seen = f"{origin} {asked.argv[0]}, which {state}"
        if fix := suggest_other_compiler(language, machine):
            return MachineOutcome("narrowed", seen, seen[0].upper() + seen[1:], (fix,))
        return MachineOutcome(
            "confirmed", f"{seen}, and there is no other {language.upper()} compiler"
        )
    if named and not parts.part:
        fix = (
            suggest_other_compiler(languages[0], machine) if named.verdict == "confirmed" else None
        )
        return replace(named, fixes=(fix,)) if fix else named
    working = machine.compiler(languages[0])
    return MachineOutcome("noted", f"{working.argv[0]} is {working.title}, at {working.path}")


def find_requested_compiler(language: CompilerLanguage, machine: Machine) -> compilers.Compiler:
    """Return the compiler that setuptools runs. Without CC, it is the one that built Python."""
    chosen = machine.compiler(language)
    variable = compilers.VARIABLES[language][0]
    recorded = split_words(machine.python.config.get(variable, "")) if machine.python else []
    if chosen.from_variable or not recorded or machine.which(recorded[0]):
        return chosen
    return compilers.Compiler(language, tuple(recorded), None)


def suggest_other_compiler(language: CompilerLanguage, machine: Machine) -> Fix | None:
    other = next(iter(machine.installed_compilers(language)), None)
    if not other or not other.path:
        return None
    variable = compilers.VARIABLES[language][0]
    steps = [Step("set", variable, str(other.path))]
    sibling: CompilerLanguage = "c++" if language == "c" else "c"
    if not find_requested_compiler(sibling, machine).family:
        twins = (c for c in machine.installed_compilers(sibling) if c.title == other.title)
        steps += [Step("set", compilers.VARIABLES[sibling][0], str(c.path)) for c in twins][:1]
    # The distutils of these Pythons links with the compiler that built them, whatever CC says.
    if language == "c" and machine.situation.python in ("2.7", "3.6"):
        steps.append(Step("set", "LDSHARED", f"{other.path} -shared"))
    return make_fix(f"Use {other.title}, which is installed", steps, machine.situation)
