"""Whether the loader would find a file's libraries, versions and symbols on this machine."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from buildmedic.binaries.architectures import host_architecture
from buildmedic.binaries.elf import read_elf
from buildmedic.binaries.elf_dynamic import Dynamic
from buildmedic.binaries.extension import supplied_by_interpreter
from buildmedic.binaries.loader import Dependency, Library, LoadPlan, MissingVersion, plan_load
from buildmedic.binaries.loader_paths import system_paths
from buildmedic.binaries.lookalikes import Lookalikes
from buildmedic.binaries.survey import Survey
from buildmedic.binaries.versions import newest_defined, split_version
from buildmedic.catalog.tables import glibc
from buildmedic.diagnose.binary_wording import (
    evidence_of,
    exact_finding,
    symbol_text,
    symbols_listed,
)
from buildmedic.diagnose.findings import make_finding
from buildmedic.diagnose.fixes import make_fix
from buildmedic.diagnose.providing import provision
from buildmedic.diagnose.symbol_mismatches import Mismatch, mismatch_finding
from buildmedic.host.system import machine_facts
from buildmedic.model import Finding, Fix, Node, Step
from buildmedic.model.amounts import listed

# Libraries that are missing by design until something else has loaded or installed them.
_SUPPLIED_LATER = (
    (r"lib(?:torch|c10|shm|caffe2)\w*\.so", "`import torch` loads it, if that comes first"),
    (r"libtensorflow_(?:framework|cc)\.so.*", "`import tensorflow` loads it, if that comes first"),
    (r"lib(?:cuda|nvidia-ml)\.so\.1", "it comes with the NVIDIA driver"),
    (r"libpython[0-9.]+[a-z]*\.so.*", "an interpreter that was built shared has it loaded"),
)
# Every CPython on Linux has these loaded, so an extension may use them without naming them.
_IN_INTERPRETER = ("libc.so.6", "libm.so.6", "libpthread.so.0", "libdl.so.2", "libutil.so.1")
_ROUTES = {"cache": "ld.so.cache", "default": "default folder", "path": "named by its path"}
_MOST_COMPARED = 100


@dataclass(frozen=True, slots=True)
class Loading:
    surveyed: Survey
    plan: LoadPlan
    shown: Callable[[str], str]
    """A path as the user knows it; a wheel's members lie in a temporary folder."""

    def name(self, library: Library) -> str:
        return self.surveyed.name if library is self.plan.root else self.shown(library.path)


def is_native(surveyed: Survey) -> bool:
    """Whether this machine's libraries are the ones that it would meet."""
    architecture = surveyed.elf.architecture
    if architecture != host_architecture():
        return False
    musl = system_paths(architecture).musl
    return not (surveyed.floors.get("GLIBC") if musl else surveyed.needs_musl)


def plan(
    surveyed: Survey, library_path: str, shown: Callable[[str], str] = os.path.normpath
) -> Loading:
    return Loading(surveyed, plan_load(surveyed.dynamic, library_path=library_path), shown)


def supplied_later(soname: str) -> str | None:
    return next((how for pattern, how in _SUPPLIED_LATER if re.fullmatch(pattern, soname)), None)


def dependency_nodes(loading: Loading, library: Library | None = None) -> tuple[Node, ...]:
    """Each library appears once, under the first file that needs it."""
    nodes = []
    for need in (library or loading.plan.root).dependencies:
        if need.library is None:
            state = "unusable" if need.unusable else "not found"
            nodes.append(
                Node(f"{need.name}: {state if is_native(loading.surveyed) else 'not sought'}")
            )
        elif not need.repeat:
            how = _ROUTES.get(need.route or "", need.route)
            text = f"{need.name} => {loading.shown(need.library.path)} ({how})"
            nodes.append(Node(text, dependency_nodes(loading, need.library)))
    return tuple(nodes)


def dependency_details(loading: Loading) -> list[dict[str, Any]]:
    return [
        {
            "name": need.name,
            "needed_by": loading.name(library),
            "path": loading.shown(need.library.path) if need.library else None,
            "found_by": need.route,
            "sought": [loading.shown(place.folder) for place in need.sought],
        }
        for library in loading.plan.libraries
        for need in library.dependencies
    ]


def missing_library(loading: Loading, need: Dependency, excuse: str | None) -> Finding:
    """With an `excuse`, which says how it may yet be there, it is only a warning."""
    user = loading.name(need.needed_by)
    if need.unusable:
        values = {"file": loading.shown(need.unusable.name), "reason": need.unusable.reason}
        return make_finding("binary-damaged", values, evidence=evidence_of([f"{user} needs it"]))
    places: dict[str, list[str]] = {}
    for place in need.sought:
        places.setdefault(place.route, []).append(loading.shown(place.folder))
    evidence = [" needs ".join([*map(loading.name, need.needed_by.chain), need.name])]
    evidence += [place.passed_over for place in need.sought if place.passed_over]
    sought = (f"{listed(folders, 4)} ({route})" for route, folders in places.items())
    evidence.append(f"sought in {'; '.join(sought)}")
    why = f"The loader cannot find it by itself, but {excuse}." if excuse else ""
    return exact_finding(
        "shared-library-missing",
        f"{user} needs {need.name}, which the loader cannot find",
        subject=need.name,
        evidence=evidence,
        why=why or _why_not_found(need),
        fixes=() if excuse else _ways_to_find(loading, need),
        severity="warning" if excuse else "error",
        values={"library": need.name},
    )


def _why_not_found(need: Dependency) -> str:
    if any(library.dynamic.has_runpath for library in need.needed_by.chain[:-1]):
        return "A RUNPATH serves only the file that has it, not the libraries that this one needs."
    return (
        "The loader searches the file's RPATH or RUNPATH, LD_LIBRARY_PATH and the system's folders."
    )


def _ways_to_find(loading: Loading, need: Dependency) -> Iterator[Fix]:
    origin = os.path.dirname(need.needed_by.path)
    folders = [os.path.dirname(library.path) for library in loading.plan.libraries]
    folders += [os.path.join(origin, other) for other in ("lib", "../lib", "../lib64", "..")]
    refused = {place.folder for place in need.sought}
    homes = (f for f in folders if f not in refused and os.path.exists(os.path.join(f, need.name)))
    if home := next(homes, None):
        runpath = os.path.join("$ORIGIN", os.path.relpath(home, origin)).removesuffix("/.")
        yield Fix(
            f"It is in {loading.shown(home)}: link {loading.name(need.needed_by)} with"
            " that RUNPATH",
            f"-Wl,-rpath,'{runpath}'" if "'" not in runpath else None,
        )
    facts = machine_facts()
    if provided := provision("runtime-library", need.name, facts):
        steps = [Step("provide", "runtime-library", need.name)]
        yield make_fix(f"Install {provided.text}", steps, facts)
    yield Fix(f"Put the folder that holds {need.name} on LD_LIBRARY_PATH")


def missing_versions(loading: Loading) -> Iterator[Finding]:
    newest: dict[tuple[Library, str], MissingVersion] = {}
    for lack in sorted(loading.plan.missing_versions(), key=lambda m: split_version(m.version)):
        newest[lack.provider, split_version(lack.version)[0]] = lack
    for (provider, family), lack in newest.items():
        path, has = loading.shown(provider.path), newest_defined(provider.dynamic, family)
        origin = glibc.origin(lack.version)
        where = f", as in {listed(origin.distributions)}" if origin and origin.distributions else ""
        newer = f"Use a newer {os.path.basename(path)}{where}"
        rebuild = "Build it on this system, or on one as old"
        yield exact_finding(
            "symbol-version-missing",
            f"{loading.name(lack.needed_by)} needs {lack.version}, which {path} does not have",
            subject=lack.version,
            evidence=[
                f"{lack.version} is needed for"
                f" {symbols_listed(lack.symbols) or 'the file as a whole'}",
                f"{path} goes up to {has}" if has else f"{path} has no {family} versions",
            ],
            why="It was built against a newer library than the one that the loader finds.",
            fixes=[rebuild, newer] if family == "GLIBC" else [newer, rebuild],
        )


def undefined_symbols(
    loading: Loading, *, is_extension: bool, siblings: Sequence[Survey] = ()
) -> Iterator[Finding]:
    """Errors for a program or extension; a plain library may count on the program that loads it."""
    found = loading.plan
    if found.missing or found.missing_versions():
        return
    is_program = loading.surveyed.kind == "program"
    undefined = {
        symbol.name: loading.name(symbol.needed_by)
        for symbol in found.undefined_symbols()
        if is_program or not supplied_by_interpreter(symbol.name)
    }
    others = [each.dynamic for each in siblings if each.elf.extent.path != found.root.path]
    for dynamic in (*others, *_interpreter_libraries(loading) * is_extension) if undefined else ():
        for symbol in dynamic.exports:
            undefined.pop(symbol.name, None)
    for finding in _explained(loading, undefined) if undefined else ():
        if is_program or is_extension:
            yield finding
        else:
            why = f"{finding.why} It loads only into a program that already has these."
            yield replace(finding, severity="warning", why=why)


def _interpreter_libraries(loading: Loading) -> list[Dynamic]:
    architecture = loading.surveyed.elf.architecture
    system = system_paths(architecture)
    paths = (os.path.join(folder, name) for name in _IN_INTERPRETER for folder in system.defaults)
    files = map(read_elf, {os.path.realpath(path) for path in paths if os.path.isfile(path)})
    return [Dynamic(elf) for elf in files if elf.architecture == architecture]


def _explained(loading: Loading, undefined: dict[str, str]) -> Iterator[Finding]:
    owners = {
        s.name: library for library in loading.plan.libraries for s in library.dynamic.exports
    }
    lookalikes = Lookalikes(owners)
    groups: dict[tuple[str, Library], list[Mismatch]] = {}
    for name in list(undefined)[:_MOST_COMPARED]:
        if alike := lookalikes.of(name):
            key = alike.difference, owners[alike.name]
            groups.setdefault(key, []).append(Mismatch(name, [undefined.pop(name)], alike))
    for (_, owner), mismatches in groups.items():
        yield mismatch_finding(loading.name(owner), mismatches)
    if names := list(undefined):
        yield exact_finding(
            "undefined-symbol",
            f"No library that {loading.surveyed.name} loads defines {symbols_listed(names)}",
            subject=names[0],
            evidence=(
                f"{symbol_text(name)} is needed by {user}" for name, user in undefined.items()
            ),
            why="A shared library links even when a library or source file was left off its line.",
            fixes=["Relink with what defines it; `buildmedic link -- COMMAND` looks for that"],
            confidence="confirmed" if loading.surveyed.kind == "program" else "likely",
            count=len(names),
            values={"symbol": names[0]},
        )
