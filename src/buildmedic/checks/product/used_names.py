"""Check the names and paths that a package's code reaches only after it has been imported."""

import contextlib
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence

from buildmedic.binaries.dynamic_loader import plan_load
from buildmedic.binaries.elf import read_elf
from buildmedic.binaries.elf_dynamic import Dynamic
from buildmedic.checks.product.build_outputs import BuildOutput
from buildmedic.checks.product.loading import describe_import
from buildmedic.checks.product.products import CheckSettings, PythonProduct
from buildmedic.host.build_files import walk
from buildmedic.host.package_code import LOADS_BY_PATH, PackageFile
from buildmedic.host.package_uses import list_attributes, list_own_paths
from buildmedic.host.quick_import import import_quickly
from buildmedic.model import InputError

_COMPILED_FILE = re.compile(r"\.(?:so(?:\.\d+)*|ptx|cubin|fatbin|hsaco|spv)$")
_RUNS_PROGRAMS = re.compile(r"subprocess|os\.(?:exec|spawn|system)")
_BY_NAME = re.compile(
    rf"""{LOADS_BY_PATH.pattern}\s*["'](lib[\w+-]+)\.so|find_library\(["'](\w+)"""
)
_HANDLE = re.compile(r"(\w+) *= *[\w.]*(?:DLL|LoadLibrary|dlopen)\(")
_IS_A_SCRIPT = re.compile(r"(?:^|/)(?:__main__|\w*setup\w*|\w*build\w*)\.py$")


def list_doubtful_uses(
    product: PythonProduct,
    files: Sequence[PackageFile],
    outputs: Mapping[str, BuildOutput],
    settings: CheckSettings,
) -> Iterator[str]:
    """Yield a reason for each use that would fail, unless the code avoids or handles that."""
    yield from _list_absent_paths(product, files)
    for file in files:
        yield from _list_libraries_by_name(product, file, outputs)
        yield from _list_absent_functions(product, file)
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
        if _COMPILED_FILE.search(path.name) or (is_inside and is_meant):
            yield f"{file.name} uses {path}, which is not there"


def _list_libraries_by_name(
    product: PythonProduct, file: PackageFile, outputs: Mapping[str, BuildOutput]
) -> Iterator[str]:
    own = {*outputs, *(each.name.partition(".")[0] for each in product.binaries)}
    for loaded, searched in _BY_NAME.findall(file.text):
        if (name := loaded or f"lib{searched}") in own and "__file__" not in file.text:
            yield f"{file.name} loads {name} by name, so it must be on the loader's path"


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


def _import_users(
    product: PythonProduct, files: Sequence[PackageFile], settings: CheckSettings
) -> Iterator[str]:
    """Import the modules that use compiled code, and look up each name that they take from it."""
    targets: dict[str, str] = {}
    for file in (each for each in files if not _IS_A_SCRIPT.search(each.name)):
        uses = list_attributes(file, product.modules.keys())
        for module, name in uses:
            targets[f"{module}:{name}"] = f"{file.name} uses {name}, which {module} does not have"
        if (uses or LOADS_BY_PATH.search(file.text)) and not file.is_for_some_systems:
            targets[file.module] = f"{file.module} does not import"
    if wanted := [target for target in targets if target not in product.packages]:
        with tempfile.TemporaryDirectory(prefix="buildmedic-") as empty:
            results = import_quickly(wanted, describe_import(product, empty, settings.env))
        for target, result in results.items():
            if ":" in target:  # If its module does not import, that is reported already.
                if result.subject == target.replace(":", ".") and result.outcome == "raised":
                    yield targets[target]
            elif result.outcome in ("raised", "crashed"):
                yield f"{target} needs {result.subject}" if result.subject else targets[target]
