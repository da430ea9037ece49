"""What else a package's sources need and this machine lacks, so that one fix covers it all."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from buildmedic.catalog.tables.system_packages import find_link_names, find_provider
from buildmedic.checks.machine.outcome import add_machine_evidence
from buildmedic.checks.machine.path_steps import find_first_file
from buildmedic.checks.machine.python_setup import find_requested_compiler
from buildmedic.findings.fix_templates import MOST_FIXES, make_fix
from buildmedic.findings.providers import find_system_package
from buildmedic.formats.quantities import format_list
from buildmedic.host import compilers, file_search
from buildmedic.host.machine import Machine
from buildmedic.host.source_survey import SourceSurvey
from buildmedic.model import Finding, Fix, Situation, Step
from buildmedic.model.parts import Parts

# A package that lacks more than this is likelier to have many optional features.
_MOST_LIBRARIES = 5
_HELPER = re.compile(r"[\w.-]+[-_]config|swig|make")
_PREPARING = ("provide", "install-python", "constrain-build", "pip", "CC", "CXX", "CPATH", "PATH")
# The package that has gcc brings these along on every distribution.
_WITH_GCC = ("g++", "make", "stdio.h")


class _Parts(Parts):
    source: str


class _MissingItem(NamedTuple):
    kind: str
    name: str
    source: str = ""

    @property
    def step(self) -> Step:
        return Step("provide", self.kind, self.name)

    def __str__(self) -> str:
        return f"{self.name} ({self.source})" if self.source else self.name


def only_supplies(finding: Finding) -> bool:
    """Its first fix only provides something, as any release on any Python would need."""
    steps = finding.fixes[0].steps if finding.fixes else ()
    return bool(steps) and all(s.action == "provide" or s.name in ("CC", "CXX") for s in steps)


def add_further_needs(
    finding: Finding, sources: SourceSurvey, machine: Machine, behind: Finding | None = None
) -> Finding:
    """The first fix, with the other installs added. `behind` is a fault that would come next."""
    if not finding.fixes:
        return finding
    first, needed = finding.fixes[0], []
    if behind:
        finding = add_machine_evidence(
            finding, f"{_Parts(behind.values).source} would fail next. {behind.summary}"
        )
        if behind.fixes and behind.fixes[0].command:
            # Whether Python's headers are needed depends on the Python, and is decided below.
            provided = (step for step in first.steps if step.action == "provide")
            needed = [
                _MissingItem(step.name, step.value) for step in provided if step.value != "Python.h"
            ]
            first = behind.fixes[0]
    if _comes_before_the_compile(first):
        first, seen = _widen(first, [*needed, *_list_lacking(first, sources, machine)], machine)
        finding = add_machine_evidence(finding, seen) if seen else finding
    # `run --fix` applies the plain one, so it stays if it has steps.
    others = finding.fixes[0 if finding.fixes[0].steps else 1 :]
    fixes = tuple(dict.fromkeys([first, *others]))
    return replace(finding, fixes=fixes[: max(MOST_FIXES, len(finding.fixes))])


def _widen(fix: Fix, wanted: list[_MissingItem], machine: Machine) -> tuple[Fix, str]:
    """Return the wider fix, and the evidence for it."""
    situation = machine.situation
    if machine.python:
        situation = situation._replace(python=machine.python.short_version)
    covered = {_name_package(step, situation) for step in fix.steps if step.action == "provide"}
    lacks: dict[str, _MissingItem] = {}
    for lack in wanted:
        if (package := _name_package(lack.step, situation)) and package not in covered:
            lacks.setdefault(package, lack)
    if not lacks:
        return fix, ""
    seen = f"the sources call for {format_list(map(str, lacks.values()), 6)}, not found here"
    further = [lack.step for lack in lacks.values()]
    summary = f"{fix.summary}; also install {format_list(lacks, 8)}, likely to be missed next"
    if fix.steps and all(step.action == "provide" for step in fix.steps):
        return make_fix(summary, [*fix.steps, *further], situation), seen
    install = make_fix(summary, further, situation._replace(retry="")).command
    command = install and fix.command and f"{install} && {fix.command}"
    steps = [*further, *fix.steps] if fix.steps else []
    return replace(make_fix(summary, steps, situation), command=command, kind=fix.kind), seen


def _comes_before_the_compile(fix: Fix) -> bool:
    """A build that ran out of memory or failed to link has shown by then what it includes."""
    if not fix.steps:
        return fix.kind in ("newer-release", "older-python") and bool(fix.command)
    return any(step.action in _PREPARING or step.name in _PREPARING for step in fix.steps)


def _name_package(step: Step, situation: Situation) -> str:
    package = find_system_package(step.name, step.value, situation)
    return " ".join(package.names) if package else ""


def _list_lacking(first: Fix, sources: SourceSurvey, machine: Machine) -> list[_MissingItem]:
    searched = _include_path(machine)
    basics = list(_basics(first, sources, searched, machine))
    libraries = [*_libraries(sources, searched, machine), *_asked_of_pkg_config(sources, machine)]
    lacks = [*basics, *_programs(sources, machine)]
    lacks += libraries if len(libraries) <= _MOST_LIBRARIES else []
    gcc = find_provider("program", "gcc")
    steps = (*first.steps, *(lack.step for lack in lacks))
    if any(
        step.action == "provide" and find_provider(step.name, step.value) == gcc for step in steps
    ):
        return [lack for lack in lacks if lack.name not in _WITH_GCC]
    return lacks


def _include_path(machine: Machine) -> list[Path]:
    working = (c for c in (machine.compiler("c"), *machine.installed_compilers("c")) if c.family)
    compiler = next(working, None)
    directories = (
        compilers.read_include_path(compiler, machine.env, machine.cwd) if compiler else []
    )
    return directories or [Path("/usr/local/include"), Path("/usr/include")]


def _basics(
    first: Fix, sources: SourceSurvey, searched: list[Path], machine: Machine
) -> Iterator[_MissingItem]:
    declared = {need.name for need in sources.project.needing("language") if need.certain}
    languages = declared | sources.languages
    if not (languages & {"c", "c++"} or any(i.header == "Python.h" for i in sources.includes)):
        return
    chosen = {step.name for step in first.steps if step.action == "set"}
    if "CC" not in chosen and _is_absent(find_requested_compiler("c", machine)):
        yield _MissingItem("program", "gcc")
    if (
        "c++" in languages
        and "CXX" not in chosen
        and _is_absent(find_requested_compiler("c++", machine))
    ):
        yield _MissingItem("program", "g++")
    if not find_first_file(searched, "stdio.h"):
        yield _MissingItem("header", "stdio.h")
    python = machine.python if first.kind != "older-python" else None
    if python and python.base_prefix == "/usr" and not Path(python.include, "Python.h").exists():
        yield _MissingItem("header", "Python.h")


def _is_absent(compiler: compilers.Compiler) -> bool:
    """No package supplies a compiler that CC or CXX names wrongly."""
    return not compiler.path and not compiler.from_variable


def _programs(sources: SourceSurvey, machine: Machine) -> Iterator[_MissingItem]:
    project = sources.project
    fetched = {*project.fetched_tools, *(re.split(r"[^\w.-]", r)[0] for r in project.requires)}
    names = {word for word in sources.words if _HELPER.fullmatch(word)}
    names |= {need.name for need in project.needing("program") if need.certain}
    if any(word.endswith(".i") for word in sources.words) and "wrap" not in " ".join(sources.words):
        names.add("swig")
    if {"mysql_config", "mariadb_config"} <= names:  # either will do
        names.remove("mysql_config" if machine.which("mariadb_config") else "mariadb_config")
    yield from (
        _MissingItem("program", name) for name in sorted(names - fetched) if not machine.which(name)
    )


def _libraries(
    sources: SourceSurvey, searched: list[Path], machine: Machine
) -> Iterator[_MissingItem]:
    """A source that may not be compiled counts only if a build script names its library too."""
    named = {re.sub(r"^-l|^lib", "", word) for word in sources.words}
    named |= {need.name.lower().removeprefix("lib") for need in sources.project.needs}
    of_the_toolchain = [
        find_provider("header", name) for name in ("stdio.h", "iostream", "Python.h")
    ]
    seen = [*of_the_toolchain, find_provider("header", "omp.h"), None]
    for include in sources.includes:
        header = include.header
        if (package := find_provider("header", header, rare=True)) in seen:
            continue
        if not include.compiled and not named & find_link_names(header):
            continue
        seen.append(package)
        if not find_first_file(searched, header) and not file_search.find_headers(
            header, machine.prefixes.members
        ):
            yield _MissingItem("header", header, include.source)


def _asked_of_pkg_config(sources: SourceSurvey, machine: Machine) -> Iterator[_MissingItem]:
    """Names that a build script quotes beside pkg-config, and that an included header bears."""
    uses_it = any("pkg-config" in word or "pkgconfig" in word for word in sources.words)
    for word in sorted(sources.words) if uses_it else ():
        stem = word.removeprefix("lib").rstrip("0123456789.-")
        if len(stem) < 4 or not find_provider("pkg-config", word, rare=True):
            continue
        bearer = next((each for each in sources.includes if stem in each.header.lower()), None)
        if bearer and not file_search.find_pkg_config_files(word, machine.prefixes.members):
            yield _MissingItem("pkg-config", word, bearer.source)
