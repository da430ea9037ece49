"""Compare a package with the local directory that it was built from."""

import contextlib
import filecmp
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from buildmedic.binaries.dynamic_loader import plan_load
from buildmedic.binaries.elf import read_elf
from buildmedic.binaries.elf_dynamic import Dynamic
from buildmedic.checks.product.build_outputs import (
    find_build_outputs,
    read_section,
    read_source_names,
)
from buildmedic.checks.product.products import CheckSettings, ProductCheck, PythonProduct
from buildmedic.findings.factory import make_finding
from buildmedic.host.build_files import walk
from buildmedic.host.files import read_text_file
from buildmedic.model import Evidence, Finding, InputError

# The names of sources are in binaries for assertions and tracebacks.
SOURCE_NAME = re.compile(r"(?i)\.(?:[chit](?:[ch]|pp|xx)?|cuh?|in[lc]|p(?:yx?|x[di])|rs|f\d*)$")
_SECOND = 1_000_000_000
_INCLUDE = re.compile(r"""(?mi)^[ \t]*#?[ \t]*include[ \t]*["<'](?:[^">\n]*/)?([^">'\n]+)""")


def check_source_tree(product: PythonProduct, settings: CheckSettings) -> ProductCheck:
    if not product.source:
        return ProductCheck()
    by_name: dict[str, list[Path]] = defaultdict(list)
    for file in walk([product.source]) if product.modules else ():
        by_name[file.name].append(file)
    stale = _find_stale_module(product, by_name, settings.started)
    stale = stale or _find_replaced_module(product, by_name, settings)
    needs = _list_tree_needs(product, product.source.resolve(), settings.env)
    return ProductCheck((stale,) if stale else (), (), tuple(needs)[:1])


def _find_stale_module(
    product: PythonProduct, by_name: Mapping[str, Sequence[Path]], started: int | None
) -> Finding | None:
    """setuptools compares an extension with its sources, but not with the headers they include."""
    if started is None:
        return None
    for module, file in product.modules.items():
        copies = [each for each in by_name[file.name] if _size(each) == _size(file)]
        built = min(map(read_date, copies), default=started)
        if built >= started:
            continue
        for user, header in list_included(read_source_names(file), by_name):
            # A header that this run wrote is one that setup.py generates each time.
            if built < read_date(header) < started:
                shown = os.path.relpath(header, product.source)
                evidence = [
                    Evidence(f"{user.name} includes {shown}, which is newer than {file.name}")
                ]
                values = {"module": module, "header": shown}
                found = make_finding("extension-not-rebuilt", values, evidence=evidence)
                return replace(found, cause=found)
    return None


def _find_replaced_module(
    product: PythonProduct, by_name: Mapping[str, Sequence[Path]], settings: CheckSettings
) -> Finding | None:
    """Find a module that was linked anew, and yet is an old file from the sources."""
    outputs = find_build_outputs(settings.logs[-1:])
    for file in () if product.editable else product.modules.values():
        made = outputs.get(file.name.partition(".")[0])
        for old in by_name[file.name] if made else ():
            is_source = (old.parent / "__init__.py").exists() and "build" not in old.parts[-4:]
            is_old = settings.started is None or read_date(old) < settings.started
            if made and is_source and is_old and filecmp.cmp(old, file, shallow=False):
                shown = os.path.relpath(old, product.source)
                return make_finding(
                    "old-binary-packaged", {"file": shown}, evidence=[made.evidence]
                )
    return None


def list_included(
    sources: Iterable[str], by_name: Mapping[str, Sequence[Path]]
) -> Iterator[tuple[Path, Path]]:
    """Yield each of the tree's headers that these sources reach, after a file that includes it."""
    found = (by_name.get(name, ()) for name in sorted(sources))
    waiting = [files[0] for files in found if len(files) == 1]
    seen = set(waiting)
    for file in waiting:
        for name in _INCLUDE.findall(read_text_file(file)):
            headers = by_name.get(name, ())
            near = [each for each in headers if each.parent == file.parent] or headers
            if len(near) == 1 and near[0] not in seen:
                seen.add(near[0])
                waiting.append(near[0])
                yield file, near[0]


def _list_tree_needs(product: PythonProduct, source: Path, env: Mapping[str, str]) -> Iterator[str]:
    """Say what an installed copy still takes from the directory, which may be deleted."""

    def is_in_tree(path: Path) -> bool:
        real = path.resolve()
        return real.is_relative_to(source) and "site-packages" not in real.parts

    for file in product.binaries:
        if product.editable or is_in_tree(file):
            continue
        with contextlib.suppress(InputError):
            plan = plan_load(Dynamic(read_elf(file)), library_path=env.get("LD_LIBRARY_PATH", ""))
            for library in (each for each in plan.libraries[1:] if is_in_tree(Path(each.path))):
                yield f"{file.name} loads only while {library.path} exists"
        pattern = re.escape(os.fsencode(product.source_copy or source)) + rb"/([^\0\s:]+)"
        for name in map(os.fsdecode, re.findall(pattern, read_section(file, ".rodata"))):
            path = source / name
            if not SOURCE_NAME.search(name) and os.path.isfile(path) and is_in_tree(path):
                yield f"{file.name} may need {name} from the directory that it was built in"


def read_date(file: Path) -> int:
    """Round a module's date up if setuptools, in copying it, has rounded it down to the second."""
    date = file.lstat().st_mtime_ns
    return date + _SECOND if file.suffix == ".so" and not date % _SECOND else date


def _size(file: Path) -> int:
    return file.stat().st_size
