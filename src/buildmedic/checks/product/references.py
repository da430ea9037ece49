"""Whether a package holds the modules, libraries and programs that its own Python code uses.

Importing a package shows only the faults of what it imports at once, and not even those if it
has a fallback. Something absent is an error if the build made it or the sources have it. Otherwise
it may be optional, and is reported as not checked.
"""

import re
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from buildmedic.checks.product.build_outputs import BuildOutput, find_build_outputs
from buildmedic.checks.product.left_out import is_same_module
from buildmedic.checks.product.loading import describe_import
from buildmedic.checks.product.packaged_files import list_unusable_files
from buildmedic.checks.product.products import CheckSettings, ProductCheck, PythonProduct
from buildmedic.checks.product.used_files import check_used_files
from buildmedic.checks.product.used_names import list_doubtful_uses
from buildmedic.findings.factory import make_finding
from buildmedic.host.build_files import walk
from buildmedic.host.files import list_directory, read_text_file
from buildmedic.host.package_code import OwnImport, PackageFile, read_package
from buildmedic.host.quick_import import import_quickly
from buildmedic.model import Evidence, Finding

_SCRIPTS = ("CMakeLists.txt", "meson.build", "Makefile", "pyproject.toml")
_SHARE_OF_TIME = 0.25


def check_references(product: PythonProduct, settings: CheckSettings) -> ProductCheck:
    outputs = find_build_outputs(settings.logs[-1:])
    unchecked = list(_list_unpackaged(product, outputs))
    if product.for_one_platform and not (product.binaries or product.editable):
        unchecked.append(f"{product.label} is tagged for one platform, and has no compiled file")
    if not (product.binaries or outputs or product.source):
        return ProductCheck(unchecked=tuple(unchecked))
    deadline = time.monotonic() + (settings.seconds or float("inf")) * _SHARE_OF_TIME
    files, tops = [], (*product.directories, *product.other_code)
    for file in (file for each in tops for file in read_package(each)):
        if time.monotonic() > deadline:
            unchecked.append(f"there was no time to read all the code of {product.label}")
            break
        files.append(file)
    findings = list(check_used_files(product, files, outputs))
    harmless = {"version", "_version", *(name.rpartition(".")[2] for name in product.modules)}
    for file, wanted in _find_absent_modules(product, files, settings):
        if found := _report_absent_module(product, file, wanted, outputs):
            findings.append(found)
        elif wanted.guard == "none":
            unchecked.append(f"{file.name} imports {wanted.module}, which is not there")
        elif not file.is_for_some_systems and wanted.module.rpartition(".")[2] not in harmless:
            unchecked.append(f"{file.name} may go on without {wanted.module}, which is not there")
    if not findings:
        unchecked += list_doubtful_uses(product, files, settings)
        unchecked += islice(list_unusable_files(product, files), 1) if product.binaries else ()
    # With a cause, a repair knows that the fault is not the result of its own change.
    kept = (replace(f, cause=f) for f in findings if f.problem not in settings.catalog.ignored)
    return ProductCheck(tuple(kept)[:1], (), tuple(unchecked[:3]))


def _find_absent_modules(
    product: PythonProduct, files: Sequence[PackageFile], settings: CheckSettings
) -> Iterator[tuple[PackageFile, OwnImport]]:
    roots = {top.name: top.parent for top in (*product.directories, *product.other_code)}
    doubtful: dict[str, tuple[PackageFile, OwnImport]] = {}
    for file in files:
        for each in file.imports:
            waived = any(is_same_module(each.module, name) for name in settings.optional)
            if not waived and _seems_absent(each, file.path, roots[each.module.partition(".")[0]]):
                doubtful.setdefault(each.module, (file, each))
    # An editable install or an import hook can supply a module that has no file beside the rest.
    targets = {
        ":".join(name.rsplit(".", 1)) if each.may_be_attribute else name: (file, each)
        for name, (file, each) in doubtful.items()
        if name not in product.modules
    }
    if not targets:
        return
    with tempfile.TemporaryDirectory(prefix="buildmedic-") as empty:
        results = import_quickly(list(targets), describe_import(product, empty, settings.env))
    for target, result in results.items():
        file, each = targets[target]
        if result.error == "ModuleNotFoundError" and result.subject == each.module:
            yield file, each


def _seems_absent(wanted: OwnImport, user: Path, root: Path) -> bool:
    *parents, name = wanted.module.split(".")
    directory = root.joinpath(*parents)
    if not directory.is_dir():  # The import of the parent is reported, or the parent is a module.
        return False
    if any(entry.partition(".")[0] == name for entry in _list_importable(directory)):
        return False
    if not wanted.may_be_attribute:
        return True
    init = directory / "__init__.py"
    return user == init or not re.search(rf"\b{name}\b", read_text_file(init))


def _list_importable(directory: Path) -> list[str]:
    entries = list_directory(directory)
    return [each for each in entries if "." not in each or each.endswith((".py", ".pyc"))]


def _report_absent_module(
    product: PythonProduct, file: PackageFile, wanted: OwnImport, outputs: Mapping[str, BuildOutput]
) -> Finding | None:
    name = wanted.module.rpartition(".")[2]
    values = {"package": product.label, "name": wanted.module}
    used = Evidence(f"{file.name}:{wanted.line} imports {wanted.module}")
    elsewhere = [module for module in product.modules if module.rpartition(".")[2] == name]
    if elsewhere:
        # SWIG's wrappers, among others, try both places.
        if set(re.findall(r"(?m)^\s*(?:import|from) ([\w.]+)", file.text)) & {*elsewhere}:
            return None
        shown = Evidence(f"the build installed it as {elsewhere[0]}")
        values["installed"] = elsewhere[0]
    elif name in outputs and ".so" in outputs[name].name:
        shown = outputs[name].evidence
    elif wanted.guard != "caught" and (source := _find_source(product, wanted.module)):
        shown = Evidence(f"the sources have {source}")
    else:
        return None
    return make_finding("file-not-packaged", values, evidence=[used, shown], package=product.label)


def _find_source(product: PythonProduct, module: str) -> Path | None:
    if not product.source:
        return None
    stem = module.replace(".", "/")
    patterns = (f"{top}{stem}{end}" for top in ("", "*/") for end in (".py", "/__init__.py"))
    found = next((path for each in patterns for path in product.source.glob(each)), None)
    return found and found.relative_to(product.source)


def _list_unpackaged(product: PythonProduct, outputs: Mapping[str, BuildOutput]) -> Iterator[str]:
    """A module may be left out on purpose, as a module for tests is."""
    held = {file.name.partition(".")[0] for file in product.binaries}
    absent = [stem for stem, output in outputs.items() if output.is_module and stem not in held]
    if absent and product.source and not product.editable:
        scripts = (f for f in walk([product.source]) if f.name in _SCRIPTS or f.suffix == ".py")
        words = {word for script in scripts for word in re.findall(r"\w+", read_text_file(script))}
        words.update(file.stem for file in walk(product.directories))
        for stem in filter(words.__contains__, absent):
            yield f"{outputs[stem].name} was built, and is not in {product.label}"
