"""A compiled file that would not load: first the file itself, then what it needs."""

import os
import re
import shlex

from buildmedic.binaries.demangle import demangle
from buildmedic.binaries.elf import ElfFile, read_elf
from buildmedic.binaries.elf_dynamic import Dynamic
from buildmedic.binaries.elf_symbols import read_symbols
from buildmedic.binaries.extent import BinaryError, Extent
from buildmedic.binaries.formats import DESCRIPTIONS, format_of
from buildmedic.binaries.loader import LoadPlan, plan_load
from buildmedic.diagnose.importing import libraries, symbols
from buildmedic.diagnose.importing.case import Case
from buildmedic.diagnose.importing.wording import base, finding, quoted, rebuild, reinstall, said
from buildmedic.host.import_trace import Load
from buildmedic.model import Finding, Fix

_NOT_FOUND = re.compile(r"([^\s:]+): cannot open shared object|Error loading shared library (\S+):")
_NO_VERSION = re.compile(r"version [`']([^']+)' not found")
_UNDEFINED = re.compile(
    r"(?P<file>/[^:]*|\./[^:]*): undefined symbol: (?P<symbol>[^\s,]+)"
    r"|Error relocating (?P<musl_file>[^:]+): (?P<musl_symbol>\S+): symbol not found"
    r"|(?P<old_file>/[^:]*): symbol (?P<old_symbol>[^\s,]+),? version \S+ not defined"
)
_NO_INIT = re.compile(r"does not define (?:module export|init) function \((\w+)\)")
_INIT = re.compile(r"(?:PyInitU?_|init)(\w+)")
_OTHER_MINOR = re.compile(
    r"(?:compiled for|compile ?time (?:Python )?version) (?:Python )?(\d\.\d+)"
)


def failed_load(case: Case, load: Load, message: str = "") -> Finding | None:
    """None if the file loads and the fault is in its code. `message` replaces the exception's."""
    message = message or said(load.error)
    top = load.top or case.top_of(load.path)
    if "/" not in load.path:
        return libraries.missing_by_name(case, load, message)
    if not os.path.exists(load.path):
        return finding(
            "compiled-module-missing",
            f"The compiled library {base(load.path)} is missing from {os.path.dirname(load.path)}",
            [message, quoted(load.place)],
            "The package loads it by its path, but it was never built or has been deleted.",
            [reinstall(case, top, "Rebuild or reinstall the package")],
            subject=base(load.path),
        )
    try:
        elf = read_elf(load.path)
        if case.architecture and elf.architecture != case.architecture:
            return foreign(case, load.path, str(elf.architecture), top, message)
        plan = plan_for(case, load)
        if unusable := next((need for need in plan.missing if need.unusable), None):
            assert unusable.unusable
            needer = f"{base(unusable.needed_by.path)} needs it"
            return _damaged(case, unusable.unusable, top, [message, needer])
        return _refused(case, load, plan, message)
    except BinaryError as error:
        return _damaged(case, error, top, [message])


def plan_for(case: Case, load: Load) -> LoadPlan:
    return plan_load(
        load.path,
        library_path=case.setting.env.get("LD_LIBRARY_PATH", ""),
        loaded=[path for path in load.mapped if path != os.path.realpath(load.path)],
        executable=case.python.executable,
        cwd=case.setting.cwd,
    )


def _refused(case: Case, load: Load, plan: LoadPlan, message: str) -> Finding | None:
    """The loader's message says what stopped it, and the plan says why."""
    if (named := _NOT_FOUND.search(message)) or ("wrong ELF class" in message and plan.missing):
        name = named and (named[1] or named[2])
        needs = sorted(plan.missing, key=lambda need: need.name != name)
        if needs and needs[0].name == (name or needs[0].name):
            return libraries.missing(case, load, needs, message)
    if named := _NO_VERSION.search(message):
        for lack in plan.missing_versions():
            if lack.version == named[1]:
                return libraries.missing_version(case, load, plan, lack, message)
    if named := _UNDEFINED.search(message):
        file, symbol = filter(None, named.groups())
        return symbols.undefined(
            case, load, plan, os.path.join(case.setting.cwd, file), symbol, message
        )
    if named := _NO_INIT.search(message):
        return _init_function(case, load, plan.root.elf, named[1], message)
    if "static TLS" in message:
        return libraries.static_tls(case, load, plan, message)
    if named := _OTHER_MINOR.search(message):
        return symbols.other_python(case, load, f"Python {named[1]}", [message])
    return _unmappable(case, load, plan, message)


def foreign(case: Case, path: str, built_for: str, top: str, message: str) -> Finding:
    here = str(case.architecture) if built_for not in ("macOS", "Windows") else "Linux"
    misleads = "No such file" in message
    return finding(
        "wrong-architecture",
        f"{base(path)} is built for {built_for}, and this Python runs on {here}",
        [message, f"{path} is a binary for {built_for}"],
        "It was copied from a machine of another architecture, or built with a cross compiler.",
        [reinstall(case, top, f"Rebuild it on this machine, or install the build for {here}")],
        subject=base(path),
        caution="The file exists: the loader says this of any foreign binary." * misleads,
    )


def _damaged(case: Case, error: BinaryError, top: str, evidence: list[str]) -> Finding:
    path = error.name
    try:
        kind = format_of(Extent.of_file(path))
    except BinaryError:
        kind = "other"
    if kind in ("mach-o", "pe"):
        return foreign(case, path, "macOS" if kind == "mach-o" else "Windows", top, evidence[0])
    summary = f"{base(path)} {error.reason}"
    why = "The loader cannot use this file."
    fix = reinstall(case, top, "Reinstall or rebuild it")
    if kind == "lfs-pointer":
        summary = f"{base(path)} is a Git LFS pointer, not a binary"
        why = "A clone or archive made without Git LFS has only a short text file here."
        pull = shlex.join(["git", "-C", os.path.dirname(path), "lfs", "pull"])
        fix = Fix("Fetch the real file in the checkout, and reinstall if this is a copy", pull)
    elif error.truncated or kind == "empty":
        summary = f"{base(path)} is truncated: only {os.path.getsize(path):,} bytes are there"
        why = "A full disk, or an interrupted copy, download or build, cut the file short."
        fix = reinstall(case, top, "Check that the disk has room, then reinstall or rebuild it")
    elif kind == "text":
        summary = f"{base(path)} is {DESCRIPTIONS[kind]}, not a binary"
        why = "A symbolic link becomes a text file in a zip or a checkout made on Windows."
    evidence = [*evidence, f"{path} {error.reason}"]
    return finding("binary-damaged", summary, evidence, why, [fix], subject=base(path))


def _init_function(case: Case, load: Load, elf: ElfFile, wanted: str, message: str) -> Finding:
    file, tail = base(load.path), load.module.rpartition(".")[2]
    exported = [symbol.name for symbol in Dynamic(elf).exports]
    everything = {*exported, *(symbol.name for symbol in read_symbols(elf) if symbol.defined)}
    python2 = case.python.version[0] == 2
    if (f"PyInit_{tail}" if python2 else f"init{tail}") in exported:
        found = f"{file} exports {'PyInit_' if python2 else 'init'}{tail}"
        return symbols.other_python(case, load, f"Python {3 if python2 else 2}", [message, found])
    others = [name for name in exported if name.startswith("init" if python2 else "PyInit")]
    mangled = [name for name in everything if name.startswith(f"_Z{len(wanted)}{wanted}")]
    second = None
    if mangled:
        summary = f"{file} has {wanted} with C++ linkage, so its name is mangled"
        shown = f"{file} defines {mangled[0]}, that is {demangle(mangled[0])}"
        advice = 'Declare it with PyMODINIT_FUNC, which adds extern "C", and rebuild'
    elif wanted in everything:
        summary = f"{file} defines {wanted}, but it is hidden, not exported"
        shown = f"{wanted} is a local symbol of {load.path}"
        advice = "Export it: use PyMODINIT_FUNC, and check -fvisibility=hidden and version scripts"
    elif others and (inner := _INIT.fullmatch(others[0])):
        summary = f"{file} was compiled as the module {inner[1]}, so its name does not match"
        shown = f"{load.path} exports {', '.join(others[:3])}"
        advice = (
            f"Make the names agree: call the module {tail} in its source ({wanted},"
            " PYBIND11_MODULE or #[pymodule]), and rebuild"
        )
        second = Fix(f"Name the extension {inner[1]} in the build, and import it by that name")
    else:
        summary = f"{file} has no init function: it is a plain library, not a Python module"
        shown = f"{load.path} exports no {wanted}, nor any other module's init function"
        advice = f"Add the source that defines {wanted} to the build"
        second = Fix("If it is meant for ctypes or torch.ops.load_library, rename it or load it so")
    return finding(
        "init-function-missing",
        summary,
        [message, shown],
        f"Python works out the init function from the file's name, and looks only for {wanted}.",
        [rebuild(case, load.top, advice), second],
        subject=load.module,
        module=load.module,
    )


def _unmappable(case: Case, load: Load, plan: LoadPlan, message: str) -> Finding | None:
    named = (lib.path for lib in plan.libraries if f"{base(lib.path)}: " in message)
    path, top = next(named, load.path), load.top or case.top_of(load.path)
    if "executable stack" in message:
        return finding(
            "executable-stack",
            f"{base(path)} asks for an executable stack, which this system refuses",
            [message],
            "glibc 2.41 and SELinux refuse it. The usual cause is assembly with no stack note.",
            [
                Fix("Clear the request", shlex.join(["patchelf", "--clear-execstack", path])),
                rebuild(case, top, "Relink with -Wl,-z,noexecstack"),
            ],
            subject=base(path),
        )
    if "not page-aligned" in message or "alignment not page" in message:
        page = os.sysconf("SC_PAGE_SIZE")
        return finding(
            "page-alignment",
            f"{base(path)} is aligned for smaller pages than this kernel's {page // 1024} KiB",
            [message],
            "The loader maps a file by whole pages.",
            [rebuild(case, top, f"Relink with -Wl,-z,max-page-size={page}")],
            subject=base(path),
        )
    if "failed to map segment" in message and os.statvfs(path).f_flag & os.ST_NOEXEC:
        return finding(
            "binary-not-executable",
            f"{base(path)} lies on a file system that is mounted noexec",
            [message, path],
            "No code can be loaded from such a file system, whatever the file's permissions.",
            [Fix("Move the environment to another file system")],
            subject=base(path),
        )
    return None
