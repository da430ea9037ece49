"""Whether packages import from where they were installed.

Each package is first imported quickly, with all its extension modules. Only a failure is traced
and diagnosed, so a healthy install pays for one import of each package.
"""

import contextlib
import os
import tempfile
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from buildmedic.binaries.any_format import list_needed_files
from buildmedic.binaries.dynamic_loader import list_offered_symbols
from buildmedic.binaries.elf import read_elf
from buildmedic.binaries.elf_dynamic import Dynamic
from buildmedic.binaries.extension_module import is_python_api
from buildmedic.checks.product.products import (
    CheckSettings,
    ProductCheck,
    PythonProduct,
    merge_checks,
)
from buildmedic.findings.factory import make_finding
from buildmedic.formats.quantities import format_list
from buildmedic.host.distributions import find_module
from buildmedic.host.import_trace import DEFAULT_TIMEOUT, ImportConditions
from buildmedic.host.quick_import import QuickImport, import_quickly
from buildmedic.model import Finding, InputError, Situation
from buildmedic.tools.shared_libraries import TORCH_LIBRARY

_MOST_WORKERS = 8
_MOST_DIAGNOSES = 3
# Any other exception from pure Python code may only ask for settings or a display.
_BROKEN_CODE = ("ImportError", "ModuleNotFoundError", "AttributeError", "SyntaxError")
# A published wheel may hold modules for libraries that are optional. These faults never are.
_WRONG_RELEASE = (
    "numpy-abi-mismatch",
    "numpy-older-than-build",
    "extension-built-for-other-release",
)
_DRIVERS = ("libcuda.so", "nvcuda.dll")


def check_loading(products: Sequence[PythonProduct], settings: CheckSettings) -> ProductCheck:
    """What was built here is always imported. The rest shares `settings.seconds`."""
    deadline = time.monotonic() + (settings.seconds or float("inf"))
    ordered = sorted(products, key=lambda p: (p.origin != "built", not p.modules, len(p.modules)))
    with tempfile.TemporaryDirectory(prefix="buildmedic-") as empty:
        screened = _screen(ordered, empty, settings.env, deadline)
        parts: list[ProductCheck] = []
        for product, results in zip(ordered, screened, strict=True):
            if sum(bool(part.findings) for part in parts) < _MOST_DIAGNOSES:
                parts.append(_judge(product, results, empty, settings))
    late = [
        product.name
        for product, results in zip(ordered, screened, strict=True)
        if (product.modules or product.origin == "built")
        and len(results) < len(_list_targets(product))
        and not any(result.outcome == "crashed" for result in results.values())
    ]
    if late:
        reason = f"there was no time to import all of {format_list(late)}"
        parts.append(ProductCheck(unchecked=(reason,)))
    return merge_checks(parts)


def _screen(
    products: Sequence[PythonProduct], empty: str, env: Mapping[str, str], deadline: float
) -> list[dict[str, QuickImport]]:
    """Downloaded packages share interpreters, as most of their time goes to common dependencies."""
    workers = min(os.cpu_count() or 1, _MOST_WORKERS)
    results: list[dict[str, QuickImport]] = [{} for _ in products]

    def run(batch: list[int]) -> None:
        first = products[batch[0]]
        left = DEFAULT_TIMEOUT if first.origin == "built" else deadline - time.monotonic()
        targets = list(dict.fromkeys(t for at in batch for t in _list_targets(products[at])))
        if left <= 0 or not targets:
            return
        setting = replace(describe_import(first, empty, env), timeout=min(left, DEFAULT_TIMEOUT))
        found = import_quickly(targets, setting)
        for at in batch:
            results[at] = {t: found[t] for t in _list_targets(products[at]) if t in found}
        rest = [at for at in batch if not results[at] and _list_targets(products[at])]
        if rest and found:  # An earlier package may have crashed the interpreter.
            run(rest)

    batches: dict[object, list[int]] = {}
    for at, product in enumerate(products):
        share = at if product.origin == "built" else -1 - at % workers
        batches.setdefault((share, describe_import(product, empty, env)), []).append(at)
    with ThreadPoolExecutor(workers) as pool:
        list(pool.map(run, batches.values()))
    return results


def describe_import(product: PythonProduct, empty: str, env: Mapping[str, str]) -> ImportConditions:
    """An installed package is imported from an empty directory, where no checkout hides it."""
    # torch's documentation tells users to import it before an extension.
    needs_torch = product.name != "torch" and any(map(_needs_torch, product.modules.values()))
    cwd = os.path.realpath(product.root or empty)
    return ImportConditions(
        product.python.executable, cwd, env, first=("torch",) if needs_torch else ()
    )


def _list_targets(product: PythonProduct) -> list[str]:
    modules = (m for m in product.modules if product.origin == "built" or ".tests." not in m)
    return list(dict.fromkeys([*product.packages, *modules]))


def _judge(
    product: PythonProduct, results: Mapping[str, QuickImport], empty: str, settings: CheckSettings
) -> ProductCheck:
    lacks_torch = not product.has_dependencies and not find_module(product.python, "torch")
    if lacks_torch and any(map(_needs_torch, product.modules.values())):
        return ProductCheck(unchecked=(f"{product.label} needs torch, which is not installed",))
    failed = {name: each for name, each in results.items() if each.outcome != "imported"}
    tops = {name.partition(".")[0] for name in _list_targets(product)}
    all_fail = bool(product.modules) and failed.keys() >= product.modules.keys()
    unchecked, traced = [], 0
    for name, result in failed.items():
        essential = name in product.packages or all_fail
        if result.outcome == "circular" and product.packages and name not in product.packages:
            continue
        foreign = False
        if result.error == "ModuleNotFoundError":
            foreign = result.subject.partition(".")[0] not in tops
            if not product.has_dependencies and (foreign or not product.packages):
                unchecked.append(f"{product.label} needs {result.subject}, which is not installed")
                continue
            if foreign and not essential:
                unchecked.append(f"{name} needs {result.subject}, which is not installed")
                continue
        if not product.binaries and result.outcome == "raised" and result.error not in _BROKEN_CODE:
            unchecked.append(f"importing {name} raises {result.error}")
            continue
        if (traced := traced + 1) > _MOST_DIAGNOSES and product.origin != "built":
            unchecked.append(f"{name} does not import")
            continue
        found = _diagnose(name, product, empty, settings)
        if found and foreign:
            found = _report_undeclared(result.subject, found, product, settings)
        if not found:  # It failed only after another module, which may exclude it.
            if product.origin == "built" and result.outcome == "raised":
                unchecked.append(f"{name} imports alone, but not after the other modules")
            if result.outcome == "crashed" and len(results) < len(_list_targets(product)):
                unchecked.append(f"the modules of {product.label} after {name} were not imported")
        elif _is_about_driver(found):
            unchecked.append(f"{product.label} needs the NVIDIA driver, which is not here")
        elif essential or product.origin == "built" or found.problem in _WRONG_RELEASE:
            return ProductCheck((found,), (product.label,))
        else:
            unchecked.append(f"{name}, which may be optional, does not import: {found.summary}")
    for name, file in product.modules.items() if product.origin == "built" else ():
        loaded = results[name].subject if name in results and name not in failed else ""
        if loaded and os.path.realpath(Path(product.root or "", loaded)) != os.path.realpath(file):
            unchecked.append(f"{name} imports from {loaded}, which hides {file}")
    checked = len(failed) < len(results) or not (_list_targets(product) or unchecked)
    labels = (product.label,) if checked else ()
    imports = product.origin == "built" and results and not failed
    return ProductCheck((), labels, tuple(unchecked), imported=labels if imports else ())


def _is_about_driver(found: Finding) -> bool:
    named = " ".join([found.subject, *found.values.values()])
    return any(driver in named for driver in _DRIVERS)


def _diagnose(
    module: str, product: PythonProduct, empty: str, settings: CheckSettings
) -> Finding | None:
    from buildmedic.checks.imports.import_check import check_imports  # slow to import

    setting = describe_import(product, empty, settings.env)
    imported = check_imports([module], setting, settings.catalog)
    if imported.verdict != "failed":
        return None
    found = imported.findings[0]
    if product.origin == "built":
        shown = " ".join(evidence.text for evidence in found.evidence)
        lacking = (name for name in _list_missing_c_api(product) if name in shown)
        if symbol := max(lacking, key=len, default=None):
            found = _report_too_old(symbol, found, product, settings)
    values = {**found.values, "unloadable": module}
    # With a cause, a repair knows that this is the next fault and not a dropped feature.
    package = product.label if product.origin == "built" else ""
    return replace(
        found, values=values, cause=found, package=found.package or package, at_import=True
    )


def _report_undeclared(
    module: str, found: Finding, product: PythonProduct, settings: CheckSettings
) -> Finding:
    """The right interpreter was used, so what another one has installed is beside the point."""
    if found.problem not in ("module-missing", "installed-for-other-python"):
        return found
    values = {"package": product.label, "module": module.partition(".")[0]}
    found = make_finding(
        "dependency-not-installed",
        values,
        evidence=found.evidence[:2],
        situation=settings.situation,
    )
    return replace(found, cause=found, at_import=True)


def _report_too_old(
    symbol: str, found: Finding, product: PythonProduct, settings: CheckSettings
) -> Finding:
    """Report a removed C API. A rebuild would not help, as this Python has just built it."""
    from buildmedic.checks.logs.advisers import Case, apply_advisers

    version = product.python.short_version
    situation = Situation(package=product.name, python=version, audience="user")
    case = apply_advisers(
        Case("python-c-api-changed", {"name": symbol}, situation), settings.catalog
    )
    return make_finding(
        case.problem,
        case.values,
        evidence=found.evidence,
        situation=situation,
        package=product.label,
    )


def _list_missing_c_api(product: PythonProduct) -> set[str]:
    """Return the C API symbols that its modules need and the interpreter does not have."""
    wanted: set[str] = set()
    with contextlib.suppress(InputError):
        for file in product.modules.values():
            imports = Dynamic(read_elf(file)).imports
            wanted |= {each.name for each in imports if is_python_api(each.name) and not each.weak}
        return wanted - list_offered_symbols(product.python.executable)
    return set()


def _needs_torch(file: Path) -> bool:
    with contextlib.suppress(InputError, OSError):
        return any(map(TORCH_LIBRARY.match, list_needed_files(file)))
    return False
