"""Whether the loader would accept the shared libraries and programs of a build. None is run."""

import contextlib
import filecmp
import glob
import os
import re
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from buildmedic.binaries.any_format import list_needed_files
from buildmedic.binaries.cpu_architectures import host_architecture
from buildmedic.binaries.dynamic_loader import plan_load
from buildmedic.binaries.elf import read_elf
from buildmedic.binaries.elf_dynamic import Dynamic
from buildmedic.binaries.extension_module import is_python_api
from buildmedic.checks.product.products import CheckSettings, ProductCheck, merge_checks
from buildmedic.findings.factory import make_finding
from buildmedic.formats.quantities import format_count
from buildmedic.model import Evidence, Finding, InputError
from buildmedic.model.findings import EVIDENCE_CHARS
from buildmedic.model.scrubbing import shorten
from buildmedic.tools.operating_systems import LINUX, get_host_system

_SANITIZER = re.compile(r"__(?:[atm]san|ubsan|hwasan|sanitizer)_")
_DRIVER = re.compile(r"lib(?:cuda|nvidia-ml)\.so")
_IMPLICIT = re.compile(
    r"(?<!\S)(\S+:\d+):\d+: \w+: (?:implicit declaration of|call to undeclared) function \W(\w+)"
)
_TO_POINTER = re.compile(
    r"(?<!\S)(\S+:\d+):\d+: warning: .*"
    r"(?:pointer from integer|integer to pointer conversion|-Wint-to-pointer-cast)"
)


def check_native_files(
    files: Sequence[Path], neighbours: Sequence[Path], settings: CheckSettings
) -> ProductCheck:
    # A program that needs a library of the same build finds it once both are installed.
    directories = dict.fromkeys(str(f.parent) for f in (*files, *neighbours) if ".so" in f.name)
    given = [settings.env.get("LD_LIBRARY_PATH"), *map(str, settings.host_libraries)]
    search = ":".join(filter(None, [*given, *directories]))
    loaded = _list_loaded(neighbours)
    deadline = time.monotonic() + (settings.seconds or float("inf"))

    @cache
    def list_offered() -> frozenset[str]:
        return frozenset(_list_exports([*files, *neighbours]))

    def check(file: Path) -> ProductCheck:
        if get_host_system() != LINUX:
            return _check_other_format(
                file, {each.name.lower() for each in (*files, *neighbours)}, settings
            )
        dynamic = Dynamic(read_elf(file))
        if dynamic.elf.architecture != host_architecture():
            return ProductCheck(unchecked=(f"{file.name} is for {dynamic.elf.architecture.name}",))
        plan = plan_load(dynamic, library_path=search)
        if any(_DRIVER.match(need.name) for need in plan.missing):
            return ProductCheck(
                unchecked=(f"{file.name} needs the NVIDIA driver, which is not here",)
            )
        if plan.missing or plan.missing_versions():
            return _report_libraries(file, search, settings)
        wanted = {each.name for each in plan.undefined_symbols() if not _is_from_host(each.name)}
        if undefined := sorted(wanted and wanted - list_offered()):
            return _report_symbols(file, undefined, settings)
        alone = plan_load(dynamic, library_path=":".join(filter(None, given)))
        doubts = [f"{file.name} finds {n.name} only on LD_LIBRARY_PATH" for n in alone.missing[:1]]
        for used in (Path(each.path) for each in alone.libraries[1:]):
            made = [each for each in files if each.name == used.name]
            if made and not any(filecmp.cmp(each, used) for each in made):
                doubts.append(f"{file.name} loads {used}, and not the one that was built")
        unchecked = (*_list_oddities(file, dynamic), *(() if file in loaded else doubts))
        return ProductCheck(checked=(file.name,), unchecked=unchecked)

    parts = []
    # The linker has already refused a program with an undefined symbol, so libraries come first.
    for done, file in enumerate(sorted(files, key=lambda each: ".so" not in each.name)):
        if done and time.monotonic() > deadline:
            rest = format_count(len(files) - done, "more compiled file")
            parts.append(ProductCheck(unchecked=(f"there was no time to read {rest}",)))
            break
        try:
            parts.append(check(file))
        except InputError as error:
            parts.append(ProductCheck(unchecked=(f"{file.name} cannot be read: {error}",)))
    return merge_checks(parts)


def _list_oddities(file: Path, dynamic: Dynamic) -> Iterator[str]:
    """Say what would make a file useless although nothing that it needs is missing."""
    if dynamic.elf.kind == "object":
        yield f"{file.name} is an object file, which was never linked"
    elif ".so" in file.suffixes:
        # A plugin may export nothing, and register itself with another library when it loads.
        registers = any(not each.version and not each.weak for each in dynamic.imports)
        if not (dynamic.exports or registers):
            yield f"{file.name} exports no symbol"
        for link in sorted(file.parent.glob(f"{glob.escape(file.name.partition('.so')[0])}.so*")):
            if not link.exists():
                yield f"{link.name} is a link to a file that is not there"


def _list_loaded(files: Sequence[Path]) -> set[Path]:
    """Return those that another one needs. That one's search path may serve them too."""
    needed: set[str] = set()
    for file in files:
        with contextlib.suppress(InputError, OSError):
            needed.update(list_needed_files(file))
    return {f for f in files if any(map(f.name.startswith, needed))}


def _check_other_format(
    file: Path, built: Collection[str], settings: CheckSettings
) -> ProductCheck:
    """Check a PE or Mach-O file. `built` has the names of the build's own files, in lower case."""
    from buildmedic.checks.artifacts.artifact_check import check_artifact

    for found in check_artifact(file, settings.env).findings:
        if found.problem == "shared-library-missing" and found.subject.lower() not in built:
            # What runs it decides where its libraries are searched for.
            return ProductCheck(unchecked=(f"{file.name} needs {found.subject} from elsewhere",))
        if found.severity == "error" and found.problem != "shared-library-missing":
            return ProductCheck((replace(found, cause=found),), (file.name,))
    return ProductCheck(checked=(file.name,))


def find_truncated_pointer(log: Path) -> Finding | None:
    """Report an undeclared function whose result the same line uses as a pointer."""
    undeclared: dict[str, tuple[str, Evidence]] = {}
    for number, line in _read_diagnostics([log]):
        shown = Evidence(shorten(line, EVIDENCE_CHARS), number, source=str(log))
        if found := _IMPLICIT.search(line):
            undeclared[found[1]] = found[2], shown
        elif (found := _TO_POINTER.search(line)) and found[1] in undeclared:
            name, first = undeclared[found[1]]
            finding = make_finding("pointer-truncated", {"name": name}, evidence=[first, shown])
            return replace(finding, cause=finding)
    return None


def _read_diagnostics(logs: Sequence[Path]) -> Iterator[tuple[int, str]]:
    for log in filter(os.path.isfile, logs):
        with log.open("rb") as file:
            for number, line in enumerate(file, 1):
                if b": warning: " in line or b": error: " in line:
                    yield number, line.decode(errors="replace").strip()


def _is_from_host(symbol: str) -> bool:
    return is_python_api(symbol) or bool(_SANITIZER.match(symbol))


def _list_exports(files: Sequence[Path]) -> Iterator[str]:
    """Yield what these files export, and libm, which many libraries leave to their program."""
    from buildmedic.binaries.loader_paths import read_system_paths

    machine = host_architecture()
    system = read_system_paths(machine).defaults if machine else ()
    for file in (*files, *(Path(directory, "libm.so.6") for directory in system)):
        try:
            yield from (symbol.name for symbol in Dynamic(read_elf(file)).exports)
        except (InputError, OSError):
            continue


def _report_libraries(file: Path, search: str, settings: CheckSettings) -> ProductCheck:
    from buildmedic.checks.artifacts.artifact_check import check_artifact

    result = check_artifact(file, {**settings.env, "LD_LIBRARY_PATH": search})
    for found in result.findings:
        if found.severity == "error":
            # A variable that is set only for the build would not help whoever runs the product.
            fixes = tuple(replace(fix, steps=(), mode="manual") for fix in found.fixes)
            return ProductCheck((replace(found, fixes=fixes, cause=found),), (file.name,))
    return ProductCheck(unchecked=(f"{file.name} needs libraries that its program must supply",))


def _report_symbols(file: Path, symbols: Sequence[str], settings: CheckSettings) -> ProductCheck:
    """A plugin takes symbols from its program, but never one that no header declares."""
    lines = (_IMPLICIT.search(line) for _, line in _read_diagnostics(settings.logs))
    undeclared = sorted({found[2] for found in lines if found}.intersection(symbols))
    if not undeclared and not file.name.startswith("lib"):
        reason = f"{file.name} loads only into a program that defines {symbols[0]}"
        return ProductCheck(unchecked=(reason,))
    symbol = (undeclared or symbols)[0]
    evidence = [Evidence(f"{file.name}: undefined symbol: {symbol}", source=str(file))]
    found = make_finding(
        "undefined-symbol",
        {"file": file.name, "symbol": symbol},
        evidence=evidence,
        confidence="confirmed" if undeclared else "likely",
    )
    return ProductCheck((replace(found, cause=found),), (file.name,))
