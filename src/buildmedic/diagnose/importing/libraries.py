"""Shared libraries: one that the loader cannot find, the wrong one of two, or one too old."""

import os
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from buildmedic.binaries.elf import read_elf
from buildmedic.binaries.elf_dynamic import Dynamic
from buildmedic.binaries.extent import BinaryError
from buildmedic.binaries.loader import Dependency, Library, LoadPlan, MissingVersion
from buildmedic.binaries.loader_paths import system_paths
from buildmedic.binaries.versions import newest_defined, split_version
from buildmedic.diagnose.binary_wording import symbols_listed
from buildmedic.diagnose.fixes import make_fix
from buildmedic.diagnose.importing.case import Case, is_cured
from buildmedic.diagnose.importing.wording import (
    base,
    finding,
    quoted,
    rebuild,
    reinstall,
    setting_fix,
)
from buildmedic.diagnose.providing import provision
from buildmedic.host.file_trees import is_trusted, is_under
from buildmedic.host.import_trace import Load
from buildmedic.host.system import machine_facts
from buildmedic.model import Finding, Fix, Step
from buildmedic.model.amounts import listed

_PATH = "LD_LIBRARY_PATH"
_MOST_ROUNDS = 6
_NEXT_MISSING = re.compile(r"([^\s:/]+): cannot open shared object")


def missing(case: Case, load: Load, needs: Sequence[Dependency], message: str) -> Finding:
    need = needs[0]
    needer = need.needed_by
    chain = " > ".join([*(base(library.path) for library in needer.chain), need.name])
    also = list(dict.fromkeys(other.name for other in needs if other.name != need.name))
    evidence = [
        message,
        f"needed by {os.path.normpath(needer.path)}" + f" ({chain})" * (len(needer.chain) > 1),
    ]
    evidence.append(f"sought in {_sought(need)}")
    passed_over = [place.passed_over for place in need.sought if place.passed_over]
    found = _missing(case, load, need.name, needer, [*evidence, *passed_over[:1]], also)
    if passed_over and "is for" in passed_over[0] and "found" not in found.values:
        summary = f"{need.name} is there, but for another architecture: {passed_over[0]}"
        summary += f", and this Python for {case.architecture}"
        return replace(found, problem="wrong-architecture", summary=summary)
    return found


def missing_by_name(case: Case, load: Load, message: str) -> Finding | None:
    """A library that the package asked ctypes for, or one that this library needs."""
    named = _NEXT_MISSING.search(message)
    return (
        _missing(case, load, named[1], None, [message, quoted(load.place)], []) if named else None
    )


def _missing(
    case: Case, load: Load, name: str, needer: Library | None, evidence: list[str], also: list[str]
) -> Finding:
    copies = [path for path, _ in copies_of(case, name)]
    who = base(needer.path) if needer else load.parent.module if load.parent else "the package"
    summary = f"The loader cannot find {name}, which {who} needs"
    fixes: list[Fix | None] = []
    if copies:
        folder = os.path.dirname(copies[0])
        summary += f"; it is in {folder}"
        evidence.append(f"found at {listed(copies, 2)}")
        why = "That folder is on no search path of the loader."
        if needer and needer.loaded_by and needer.loaded_by.dynamic.has_runpath:
            why += " A RUNPATH serves only the file that has it, not the libraries that it loads."
        fixes += [_import_first(case, load, copies[0]), _extend_path(case, load, [name, *also])]
        if needer:
            way = "$ORIGIN/" + os.path.relpath(folder, os.path.dirname(needer.path))
            way = way.removesuffix("/.") if is_under(folder, case.python.prefix) else folder
            patch = shlex.join(["patchelf", "--add-rpath", way, needer.path])
            fixes.append(Fix(f"For good, give {who} an RPATH to it, when linking or after", patch))
    else:
        why, fixes = _not_here(case, load, name, evidence)
    if also:
        evidence.append(f"also not found: {listed(also)}")
    where = {"found": copies[0]} if copies else {}
    found = finding("shared-library-missing", summary, evidence, why, fixes, subject=name)
    return replace(found, values={"library": name, **where})


def _not_here(
    case: Case, load: Load, name: str, evidence: list[str]
) -> tuple[str, list[Fix | None]]:
    stem, top = name.partition(".so")[0], load.top or case.top_of(load.path)
    if stem in ("libcuda", "libnvidia-ml"):
        return (
            "It comes with the NVIDIA driver, not with CUDA or pip. A toolkit's stub cannot run.",
            [Fix("Install the NVIDIA driver; start a container with `--gpus all`")],
        )
    if stem.startswith("libpython"):
        return (
            "It was linked to the library of the Python that built it, and this is another Python.",
            [rebuild(case, top, "Rebuild it with this interpreter, without linking libpython")],
        )
    owner = case.distribution(top)
    if bundled := [file for file in (owner.files if owner else ()) if base(file) == name]:
        evidence.append(f"the installer's RECORD lists {bundled[0]}")
        return (
            f"It came with {top}, and has since been deleted or left out of a copy.",
            [reinstall(case, top, "Reinstall the package")],
        )
    provided = provision("runtime-library", name, machine_facts(case.setting.env))
    install = Fix(f"Install {provided.text}", provided.command) if provided else None
    versions = [
        p for p in _known_files(case) if base(p).startswith(f"{stem}.so.") and base(p) != name
    ]
    if versions:
        evidence.append(f"another version is here: {min(versions, key=lambda p: len(base(p)))}")
        return (
            "It was built against a version of the library that is not installed. The number in"
            " the name marks an incompatible change, so a link to the other version is not safe.",
            [
                install or Fix(f"Install the version that provides {name}"),
                rebuild(case, top, f"Rebuild {top or 'it'} against the version here", as_is=True),
            ],
        )
    return (
        "No copy is in this environment, the project, or the usual prefixes and toolkits.",
        [install or Fix(f"Install what provides {name}, and put its folder on {_PATH}")],
    )


def _sought(need: Dependency) -> str:
    routes: dict[str, list[str]] = {}
    for place in need.sought:
        if place.route not in ("cache", "default"):
            routes.setdefault(place.route, []).append(os.path.normpath(place.folder))
    own = [
        f"{route} {listed(list(dict.fromkeys(folders)), 3)}" for route, folders in routes.items()
    ]
    return "; ".join([*own, "the loader's cache and default folders"])


def _known_files(case: Case) -> list[str]:
    cache = system_paths(case.architecture).cache if case.architecture else {}
    return [*case.libraries, *(path for paths in cache.values() for path in paths)]


def copies_of(case: Case, name: str, folders: Sequence[str] = ()) -> Iterator[tuple[str, Dynamic]]:
    """Files of this name that could be loaded here. `folders` are tried first."""
    seen = set()
    for path in [*(os.path.normpath(os.path.join(f, name)) for f in folders), *_known_files(case)]:
        if base(path) != name or "/stubs/" in path or (real := os.path.realpath(path)) in seen:
            continue
        seen.add(real)
        try:
            elf = read_elf(path)
            if elf.architecture == case.architecture and is_trusted(path):
                yield path, Dynamic(elf)
        except BinaryError:
            continue


def _with_folders(case: Case, folders: Sequence[str]) -> str:
    return os.pathsep.join(filter(None, [*folders, case.setting.env.get(_PATH)]))


def _extend_path(case: Case, load: Load, names: list[str]) -> Fix | None:
    """Add a folder for each missing library, and for those that only then come to light."""
    folders: list[str] = []
    for _ in range(_MOST_ROUNDS):
        found = (next(copies_of(case, name, folders), None) for name in names)
        new = [f for copy in found if copy and (f := os.path.dirname(copy[0])) not in folders]
        if not new:
            break
        folders += dict.fromkeys(new)
        env = case.env_with(LD_LIBRARY_PATH=_with_folders(case, folders))
        trial = case.trial(f"with {':'.join(folders)} on {_PATH}", env=env)
        if is_cured(trial, load):
            steps = [Step("prepend-path", _PATH, os.pathsep.join(folders))]
            these = "those folders" if len(folders) > 1 else "that folder"
            return make_fix(f"Put {these} on {_PATH} before Python starts", steps, confirmed=True)
        errors = (
            [step.error for step in trial.loads if step.compiled and step.error] if trial else []
        )
        names = _NEXT_MISSING.findall(errors[-1].message) if errors else []
    last = case.decisions[-1].partition(f"{_PATH}: ")[2]
    case.gaps.append(f"With {listed(folders)} on {_PATH}, the import still fails: {last}")
    return None


def _import_first(case: Case, load: Load, library: str) -> Fix | None:
    """A package such as torch loads its own libraries, which its extensions then rely on."""
    for folder in case.python.path[::-1]:
        package = os.path.relpath(library, folder).partition("/")[0]
        if not os.path.isfile(os.path.join(folder, package, "__init__.py")):
            continue
        # Only a framework that is made for this: importing any other package is not ours to do.
        if package in ("torch", "tensorflow", "pyarrow", "paddle") and package != case.trace.top:
            works = case.cures(load, f"with {package} imported first", first=(package,))
            summary = f"Import {package} first: it loads its own libraries"
            return Fix(summary, confirmed=True) if works else None
    return None


def wrong_copy(
    case: Case,
    load: Load,
    plan: LoadPlan,
    lacking: str,
    is_right: Callable[[Dynamic], bool],
    evidence: Sequence[str],
) -> Finding | None:
    """A library of which the loader took one copy, when another has what is `lacking`."""
    for need in (need for library in plan.libraries for need in library.dependencies):
        if need.library is None or is_right(need.library.dynamic):
            continue
        folders = [*_own_paths(need.needed_by), *case.folders_in(_PATH)]
        good = next((p for p, d in copies_of(case, need.name, folders) if is_right(d)), None)
        if good is None:
            continue
        bad = os.path.normpath(need.library.path)
        route, why = _why_it_won(case, plan, need, bad)
        fixes = [fix for fix in _remedies(case, load, bad, good) if fix]
        return finding(
            "wrong-library-copy",
            f"The wrong copy of {need.name} is loaded: it lacks {lacking}, which another copy has",
            [*evidence, f"loaded: {bad} ({route})", f"hidden: {good}"],
            why,
            fixes or [Fix(f"Remove or update {bad}")],
            subject=need.name,
            confidence="confirmed" if fixes else "likely",
            library=need.name,
            loaded=bad,
            hidden=good,
        )
    return None


def _own_paths(library: Library) -> list[str]:
    return [
        re.sub(r"\$\{?ORIGIN\}?", lambda _: os.path.dirname(owner.path), folder)  # noqa: B023
        for owner in reversed(library.chain)
        for folder in (*owner.dynamic.runpath, *owner.dynamic.rpath)
    ]


def _path_entry(case: Case, library: str) -> str | None:
    """The folder on LD_LIBRARY_PATH that holds this library."""
    folders = {os.path.dirname(library), os.path.realpath(os.path.dirname(library))}
    return next((f for f in case.folders_in(_PATH) if {f, os.path.realpath(f)} & folders), None)


def _is_preloaded(case: Case, library: str) -> bool:
    files = re.split("[ :]", case.setting.env.get("LD_PRELOAD", ""))
    return os.path.realpath(library) in map(os.path.realpath, filter(None, files))


def _why_it_won(case: Case, plan: LoadPlan, need: Dependency, bad: str) -> tuple[str, str]:
    if _is_preloaded(case, bad):
        return "from LD_PRELOAD", "A preloaded library is used in place of any other of its name."
    if _path_entry(case, bad):
        return (
            f"from {_PATH}",
            f"{_PATH} is searched before a file's RUNPATH and the system's folders.",
        )
    if need.route == "already loaded" and need.library in plan.resident:
        earlier = case.top_of(bad)
        by = f" by {earlier}, which was imported first" if earlier else ""
        return f"already loaded{by}", "A process holds one library of each name: the first loaded."
    if need.route in ("RPATH", "RUNPATH"):
        why = f"An {need.route} built into the module or the interpreter is searched first."
        return f"from an {need.route}", why
    return "from the system", "No RPATH leads to the right copy, so the loader takes the system's."


def _remedies(case: Case, load: Load, bad: str, good: str) -> Iterator[Fix | None]:
    """Only changes that were seen to work, the least invasive first."""

    def tried(summary: str, variable: str, value: str | None) -> Fix | None:
        change = f"with {variable}={value}" if value else f"without {variable}"
        works = case.cures(load, change, env=case.env_with(**{variable: value}))
        return setting_fix(summary, variable, value) if works else None

    if _is_preloaded(case, bad) and (fix := tried("Unset LD_PRELOAD", "LD_PRELOAD", None)):
        yield fix
        return
    if entry := _path_entry(case, bad):
        yield (fix := tried(f"Take {entry} off {_PATH}", _PATH, case.without(_PATH, entry)))
        if fix:
            return
    early = load.kind == "extension" and case.top_of(bad) not in ("", load.top, case.trace.top)
    if early and case.cures(load, f"with {load.module} imported first", first=(load.module,)):
        yield Fix(f"Import {load.top} before {case.top_of(bad)}", confirmed=True)
    folder = os.path.dirname(good)
    yield tried(f"Put {folder} first on {_PATH}", _PATH, _with_folders(case, [folder])) or tried(
        "Preload the right copy", "LD_PRELOAD", good
    )


def missing_version(
    case: Case, load: Load, plan: LoadPlan, lack: MissingVersion, message: str
) -> Finding:
    provider, needer = lack.provider, base(lack.needed_by.path)
    family = split_version(lack.version)[0]
    newest = newest_defined(provider.dynamic, family) or "none of that family"
    uses = f" for {symbols_listed(lack.symbols, 2)}" if lack.symbols else ""
    evidence = [
        message,
        f"{needer} needs {lack.version}{uses}; {provider.path} goes up to {newest}",
    ]

    def has_it(dynamic: Dynamic) -> bool:
        return lack.version in dynamic.versions_defined

    # The C library belongs to its loader, and cannot be swapped for another.
    if family != "GLIBC" and (
        found := wrong_copy(case, load, plan, lack.version, has_it, evidence)
    ):
        return replace(found, summary=f"{found.summary}; the loaded one is older")
    name = provider.dynamic.soname or base(provider.path)
    conda = os.path.isdir(os.path.join(case.python.prefix, "conda-meta"))
    update = Fix(f"Upgrade {name} to a release that has {lack.version}")
    if conda and family in ("GLIBCXX", "CXXABI") and is_under(provider.path, case.python.prefix):
        update = Fix("Update conda's libstdc++", "conda install -c conda-forge libstdcxx-ng")
    elif family == "GLIBC":
        update = Fix("Use a newer distribution or container; glibc cannot be upgraded by itself")
    top = load.top or case.top_of(load.path)
    again = rebuild(case, top, f"Rebuild it here, or get a build for an older {name}", as_is=True)
    return finding(
        "symbol-version-missing",
        f"{name} is too old for {needer}: it needs {lack.version}, and the newest here is {newest}",
        evidence,
        f"{needer} was built against a newer {name} than the one that is loaded.",
        [again, update] if family == "GLIBC" else [update, again],
        subject=lack.version,
        version=lack.version,
        library=name,
    )


def static_tls(case: Case, load: Load, plan: LoadPlan, message: str) -> Finding:
    named = (library.path for library in plan.libraries if f"{base(library.path)}: " in message)
    path = os.path.normpath(next(named, load.path))
    works = case.cures(load, f"with {path} preloaded", env=case.env_with(LD_PRELOAD=path))
    return finding(
        "static-tls-exhausted",
        f"{base(path)} is loaded too late to get its static TLS block",
        [message],
        "The loader keeps little thread-local storage for libraries loaded after start-up.",
        [
            setting_fix("Preload it", "LD_PRELOAD", path) if works else None,
            Fix(f"Rebuild {base(path)} without -ftls-model=initial-exec"),
        ],
        subject=base(path),
        caution="More memory does not help.",
    )
