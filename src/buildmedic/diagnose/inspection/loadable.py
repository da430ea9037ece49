"""Faults that a library or program has in itself, wherever it is loaded."""

import shlex
from collections.abc import Iterator

from buildmedic.binaries.architectures import EM_AARCH64, EM_ARM, EM_PPC64, architecture_named
from buildmedic.binaries.elf import PT_LOAD
from buildmedic.binaries.elf_symbols import read_symbols
from buildmedic.binaries.extension import ModuleName, module_name
from buildmedic.binaries.survey import Survey
from buildmedic.diagnose.binary_wording import evidence_of, exact_finding
from buildmedic.diagnose.findings import make_finding
from buildmedic.diagnose.inspection.examination import Examination
from buildmedic.model import Finding, Fix
from buildmedic.model.amounts import listed, size_text

_SMALLEST_PAGE = 4096
# The page size that a file should allow for, and who uses pages larger than 4 KiB.
_LARGE_PAGES = {
    EM_AARCH64: (65536, "Raspberry Pi 5 and Apple machines use 16 KiB pages, and RHEL 8 64 KiB"),
    EM_PPC64: (65536, "Most POWER kernels use 64 KiB pages"),
    EM_ARM: (16384, "The default kernel of a Raspberry Pi 5 uses 16 KiB pages"),
}


def extension_of(surveyed: Survey) -> ModuleName | None:
    """Its name as a module, if it is meant to be imported; plain libraries end in `.so` too."""
    name = module_name(surveyed.elf.extent.path) if surveyed.kind == "shared library" else None
    if name is None or not (surveyed.init_functions or surveyed.uses_python):
        return None
    if name.tag or _has_entry(surveyed, name):
        return name
    makes_module = any(s.name.startswith("PyModule") for s in surveyed.dynamic.imports)
    is_meant = (surveyed.init_functions or makes_module) and not name.module.startswith("lib")
    return name if is_meant else None


def _has_entry(surveyed: Survey, name: ModuleName) -> bool:
    if set(name.init_functions) & set(surveyed.init_functions):
        return True
    python2 = f"init{name.module.removesuffix('module')}"
    return not name.tag and any(symbol.name == python2 for symbol in surveyed.dynamic.exports)


def loadable_rows(surveyed: Survey) -> Iterator[tuple[str, str]]:
    name = extension_of(surveyed)
    if name and _has_entry(surveyed, name):
        entry = set(name.init_functions) & set(surveyed.init_functions)
        python = f"Python {name.python}{name.abi_flags}" if name.python else name.tag
        python = python or ("any Python 3, by its name" if entry else "Python 2")
        yield "module", f"{name.module}, for {python}; {listed(entry) or 'its entry point'} matches"
    elif surveyed.init_functions:
        yield "module", f"exports {listed(surveyed.init_functions)}"
    yield "stack", "executable" if surveyed.executable_stack else "not executable"
    if page := surveyed.elf.largest_page:
        yield "pages", f"aligned for pages of up to {size_text(page)}"


def check_loadable(result: Examination, surveyed: Survey) -> None:
    if name := extension_of(surveyed):
        result.findings += _module_faults(surveyed, name)
    elif (name := module_name(surveyed.elf.extent.path)) and name.tag:
        result.gaps.append(
            f"{surveyed.name} is named like an extension, but has no {name.init_functions[0]} and"
            " uses nothing of Python: `import` fails on it, though ctypes or torch.ops may load it."
        )
    if surveyed.executable_stack and surveyed.kind == "shared library":
        result.findings.append(_executable_stack(surveyed))
        result.suspect = True
    _check_pages(result, surveyed)
    if surveyed.dynamic.text_relocations:
        said = evidence_of([f"{surveyed.name} has DT_TEXTREL"], surveyed.name)
        values = {"file": surveyed.name}
        result.findings.append(make_finding("text-relocations", values, evidence=said))


def _module_faults(surveyed: Survey, name: ModuleName) -> Iterator[Finding]:
    promised, actual = architecture_named(name.machine), surveyed.elf.architecture
    if promised and promised.machine != actual.machine:
        yield exact_finding(
            "wrong-architecture",
            f"{surveyed.name} is named for {promised}, but holds code for {actual}",
            subject=surveyed.name,
            evidence=[f"its ELF header says {actual}"],
            why="A cross build took the file suffix from one Python and the compiler from another"
            " platform. Python then says that the file does not exist.",
            fixes=[f"Rebuild it with a compiler for {promised}, or with a Python for {actual}"],
        )
    if _has_entry(surveyed, name):
        return
    wanted = name.init_functions[0]
    unexported = [s.name for s in read_symbols(surveyed.elf) if s.defined and s.name == wanted]
    mangled = [s.name for s in surveyed.dynamic.exports if f"{len(wanted)}{wanted}" in s.name]
    offered = listed(surveyed.init_functions)
    if unexported:
        said, fixes = (
            f"{wanted} is defined, but hidden",
            ["Declare it with PyMODINIT_FUNC, and list it in any version script"],
        )
    elif mangled:
        said, fixes = (
            f"it exports {mangled[0]}, a C++ name",
            ['Declare it with PyMODINIT_FUNC, which makes it extern "C"'],
        )
    elif offered:
        other = surveyed.init_functions[0].partition("_")[2]
        said = f"it exports {offered}"
        fixes = [
            f"Name the module {name.module} in its source (PyInit_, PYBIND11_MODULE, #[pymodule])",
            f"Name the extension {other} in the build, so that the file is named after it",
        ]
    else:
        said, fixes = (
            "it exports no PyInit_ function",
            [f"Add the source that defines {wanted} to the extension"],
        )
    yield exact_finding(
        "init-function-missing",
        f"{surveyed.name} cannot be imported: it does not export {wanted}",
        subject=name.module,
        evidence=[said],
        why="Python takes the name of the entry point from the name of the file.",
        fixes=fixes,
    )


def _executable_stack(surveyed: Survey) -> Finding:
    stated = surveyed.elf.executable_stack
    return exact_finding(
        "executable-stack",
        f"{surveyed.name} asks for an executable stack",
        subject=surveyed.name,
        evidence=["its GNU_STACK segment is RWE" if stated else "it has no GNU_STACK segment"],
        why="From glibc 2.41, and under SELinux or WSL 1, dlopen refuses such a library. The usual"
        " cause is an assembly file without a .note.GNU-stack section.",
        fixes=[
            Fix("Relink it, unless it uses GCC's nested functions", "-Wl,-z,noexecstack"),
            Fix(
                "Clear the mark (patchelf 0.18 or later)",
                shlex.join(["patchelf", "--clear-execstack", surveyed.name]),
            ),
        ],
        severity="warning",
    )


def _check_pages(result: Examination, surveyed: Survey) -> None:
    elf = surveyed.elf
    page, machine = elf.largest_page or 0, elf.architecture.machine
    wanted, users = _LARGE_PAGES.get(machine, (_SMALLEST_PAGE, ""))
    broken = any((s.address - s.offset) % _SMALLEST_PAGE for s in elf.segments if s.type == PT_LOAD)
    if not broken and (page >= wanted or not users):
        return
    relink = Fix("Relink it", f"-Wl,-z,max-page-size={wanted}")
    where = "any kernel" if broken else f"a kernel with pages larger than {size_text(page)}"
    result.findings.append(
        exact_finding(
            "page-alignment",
            f"{surveyed.name} does not load on {where}",
            subject=surveyed.name,
            evidence=[f"its segments are aligned to {size_text(page)}"],
            why="A segment's address and file offset disagree, as after stripping a"
            " file that an old"
            " patchelf had edited."
            if broken
            else f"The loader maps segments a page at a time. {users}.",
            fixes=["Rebuild it, and strip before patching, not after" if broken else relink],
            # 4 KiB is what linkers for 32-bit ARM choose by default.
            severity="error" if broken else "note" if machine == EM_ARM else "warning",
        )
    )
    result.suspect |= machine != EM_ARM and page == _SMALLEST_PAGE
