"""Check the names and paths that a package's code reaches only after it has been imported."""

import contextlib
import filecmp
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from buildmedic.binaries.dynamic_loader import plan_load
from buildmedic.binaries.elf import read_elf
from buildmedic.binaries.elf_dynamic import Dynamic
from buildmedic.checks.product.loading import describe_import
from buildmedic.checks.product.products import CheckSettings, PythonProduct
from buildmedic.host.build_files import walk
from buildmedic.host.files import read_text_file
from buildmedic.host.package_code import LOADS_BY_PATH, PackageFile
from buildmedic.host.package_uses import list_attributes, list_own_paths
from buildmedic.host.quick_import import import_quickly
from buildmedic.model import InputError
from buildmedic.sources.defined_modules import list_own_units
from buildmedic.sources.tree import SourceTree

_COMPILED_FILE = re.compile(r"\.(?:so(?:\.\d+)*|ptx|cubin|fatbin|hsaco|spv)$")
_RUNS_PROGRAMS = re.compile(r"subprocess|os\.(?:exec|spawn|system)")
_GPU_CODE = (".ptx", ".cubin", ".fatbin", ".hsaco")
_C_IMPORT = re.compile(r'(?:PyImport_ImportModule|module_?::import_?)\(\s*"([\w.]+)"')
_LARGEST_WRITTEN = 200_000
_NAMED = re.compile(r"[.*\s]([A-Za-z]\w+)(?=\(|\.(?:restype|argtypes))")
_FUNCTION = re.compile(r"(?m)^(?!static)\w[\w *\"]*[ *](\w+) *\([^;{}]*\)[^;{}\n]*\s*\{")
_ALL = re.compile(r"(?m)^__all__ *= *[\[(][^\])#]*[\])]")
_HANDLE = re.compile(r"(\w+) *= *[\w.]*(?:DLL|LoadLibrary|dlopen)\(")
_IS_A_SCRIPT = re.compile(r"(?:^|/)(?:__main__|\w*setup\w*|\w*build\w*)\.py$")


def list_doubtful_uses(
    product: PythonProduct,
    files: Sequence[PackageFile],
    settings: CheckSettings,
) -> Iterator[str]:
    """Yield a reason for each use that would fail, unless the code avoids or handles that."""
    yield from _list_absent_paths(product, files)
    for file in files:
        yield from _list_absent_functions(product, file)
    yield from _list_hidden_functions(product, files)
    yield from _import_users(product, files, settings)


def _list_absent_paths(product: PythonProduct, files: Sequence[PackageFile]) -> Iterator[str]:
    named = [(file, path) for file in files for path in list_own_paths(file.text, file.path)]
    # The code may try several places, or several names for one library.
    held = {path.name.partition(".")[0] for _, path in named if path.is_file()}
    absent = [(f, p) for f, p in named if not p.exists() and p.name.partition(".")[0] not in held]
    in_sources = {file.name for file in walk([product.source])} if absent and product.source else ()
    for file, path in absent:
        is_program = "." not in path.name and _RUNS_PROGRAMS.search(file.text)
        is_made = is_program and re.search(r"makedirs|mkdir", file.text)
        is_inside = any(map(path.is_relative_to, product.directories))
        is_meant = (is_program and not is_made) or path.name in in_sources
        is_meant |= "." not in path.name and bool(LOADS_BY_PATH.search(file.text))
        if _COMPILED_FILE.search(path.name) or (is_inside and is_meant):
            yield f"{file.name} uses {path}, which is not there"


def _list_absent_functions(product: PythonProduct, file: PackageFile) -> Iterator[str]:
    handles = set(_HANDLE.findall(file.text))
    if len(handles) != 1 or "hasattr" in file.text:
        return
    held = (f for f in walk(product.directories) if ".so" in f.suffixes)
    if not (libraries := [f for f in held if f.name.partition(".")[0] in file.text]):
        return
    asked = set(re.findall(rf"\b{handles.pop()}\.([A-Za-z]\w*)", file.text))
    with contextlib.suppress(InputError, OSError):
        for library in libraries:
            for loaded in plan_load(Dynamic(read_elf(library))).libraries:
                asked -= {symbol.name for symbol in loaded.dynamic.exports}
        for name in sorted(asked)[:1]:
            yield f"{file.name} calls {name}, which {libraries[0].name} does not export"


def _list_hidden_functions(product: PythonProduct, files: Sequence[PackageFile]) -> Iterator[str]:
    """Find a function that the sources define and the Python code names, and no library exports."""
    if not (product.source and any(LOADS_BY_PATH.search(file.text) for file in files)):
        return
    named = {name for file in files for name in _NAMED.findall(file.text)}
    named -= {name for file in files for name in re.findall(r"\bdef (\w+)", file.text)}
    exported: set[str] = set()
    for library in (f for f in walk(product.directories) if ".so" in f.suffixes):
        if library not in product.modules.values():
            with contextlib.suppress(InputError, OSError):
                exported.update(symbol.name for symbol in Dynamic(read_elf(library)).exports)
    tree = SourceTree(product.source)
    for path in list_own_units(tree) if exported else ():
        text = tree.read(path).text
        defined = () if "Python.h" in text or "pybind" in text else _FUNCTION.findall(text)
        for name in sorted(named.intersection(defined) - exported):
            yield f"the code names {name} of {path}, which no library exports"


def _import_users(
    product: PythonProduct, files: Sequence[PackageFile], settings: CheckSettings
) -> Iterator[str]:
    """Import the modules that use compiled code, and look up each name that they take from it."""
    targets = {name: f"the entry point {name} is not there" for name in product.entry_points}
    for file in (each for each in files if not _IS_A_SCRIPT.search(each.name)):
        uses = list_attributes(file, product.modules.keys())
        for module, name in uses:
            targets[f"{module}:{name}"] = f"{file.name} uses {name}, which {module} does not have"
        if (uses or LOADS_BY_PATH.search(file.text)) and not file.is_for_some_systems:
            targets[file.module] = f"{file.module} does not import"
        if product.modules and file.name.endswith("/__init__.py"):
            for name in re.findall(r"""["'](\w+)["']""", "".join(_ALL.findall(file.text))):
                targets[f"{file.module}:{name}"] = f"{file.module} lacks {name} of its __all__"
    for name in _list_compiled_imports(product):
        targets[name] = f"its compiled code imports {name}, which is not there"
    others = {*product.binaries} - {*product.modules.values()}
    mapped: set[str] = set()
    if others or targets.keys() - {*product.packages} or _may_be_hidden(product):
        wanted = list(dict.fromkeys([*product.packages, *product.modules, *targets]))
        with tempfile.TemporaryDirectory(prefix="buildmedic-") as empty:
            results = import_quickly(wanted, describe_import(product, empty, settings.env), mapped)
        for target, result in results.items():
            if target in targets and result.outcome in ("raised", "crashed"):
                is_absent = f"{target.replace(':', '.')}.".startswith(f"{result.subject}.")
                if result.subject and not is_absent:
                    yield f"{target} needs {result.subject}"
                # A name cannot be looked up in a module that does not import.
                elif is_absent or ":" not in target or target in product.entry_points:
                    yield targets[target]
    for path in product.binaries if mapped and (product.modules or product.packages) else ():
        if os.path.realpath(path) not in mapped and not _has_twin(path, mapped):
            yield f"{path.name} was only read, as no import loads it"
    for path in (f for f in walk(product.directories) if f.suffix in _GPU_CODE):
        yield f"{path.name} was not loaded"


def _may_be_hidden(product: PythonProduct) -> bool:
    return any(f.with_name(f.name.partition(".")[0]).is_dir() for f in product.modules.values())


def _has_twin(library: Path, mapped: set[str]) -> bool:
    """A wheel holds each symbolic link to a library as a copy, and so does a build directory."""
    stem = library.name.partition(".")[0]
    named = (path for path in mapped if os.path.basename(path).partition(".")[0] == stem)
    return any(os.path.isfile(path) and filecmp.cmp(path, library, shallow=False) for path in named)


def _list_compiled_imports(product: PythonProduct) -> Iterator[str]:
    """Yield the package's own modules that its C or C++ code imports by a fixed name."""
    own = {*product.packages, *(name.rpartition(".")[2] for name in product.modules)}
    for file in walk([product.source]) if product.source and product.modules else ():
        if file.suffix in (".c", ".cc", ".cpp") and file.stat().st_size < _LARGEST_WRITTEN:
            names = _C_IMPORT.findall(read_text_file(file))
            yield from (name for name in names if own.intersection(name.split(".")))
