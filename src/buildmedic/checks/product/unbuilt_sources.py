"""Account for a project's sources: whatever they define should be somewhere in the product.

A build may skip a part on purpose, so nothing here is an error. But a product that lacks one is not
called checked.
"""

import contextlib
import mmap
import posixpath
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from buildmedic.checks.product.build_outputs import read_compiled_names, read_source_names
from buildmedic.checks.product.left_out import can_build_gpu_code
from buildmedic.checks.product.products import CheckSettings, PythonProduct
from buildmedic.host.native_sources import find_mentions
from buildmedic.sources.defined_modules import (
    DefinedModule,
    is_for_others,
    list_defined_modules,
    list_own_units,
)
from buildmedic.sources.tree import SourceTree, is_aside

_DEFINES_NAME = re.compile(
    r"""(?m)^[^\n/*]*?(?:\{\s*"(\w+)"\s*,[^{};]*METH_|\.def\(\s*"(\w+)["(]"""
    r"""|\b(?:REGISTER_OP\(\s*"|TORCH_LIBRARY\(\s*)(\w+))"""
)
_REGISTERS_ITSELF = re.compile(
    r"(?m)\(\(constructor|^[\w :]*(?:Regist|REGISTER|TORCH_LIBRARY)\w*\b"
)
_IS_FOR_GPU = re.compile(r"(?i)cuda|gpu|\.cu$")
_HAS_MAIN = re.compile(r"\bmain *\(")
_OPENMP_RUNTIME = ("GOMP_", "__kmpc_", "vcomp")
_SET_BY_FLAGS = ("__cplusplus", "_OPENMP")
_SHARE_OF_TIME = 0.25


class SourceAccount:
    """The packages from one project, and all the compiled files that the run made."""

    def __init__(
        self, products: Sequence[PythonProduct], binaries: Sequence[Path], settings: CheckSettings
    ) -> None:
        self._products, self._binaries, self._settings = products, binaries, settings
        modules = (*(name for each in products for name in each.modules), *settings.optional)
        self._stems = {file.name.partition(".")[0] for file in binaries}
        self._stems |= {name.rpartition(".")[2] for name in modules}

    def list_absent_modules(self, defined: Iterable[DefinedModule]) -> Iterator[str]:
        for path, names in defined:
            is_held = any(name in self._stems or self._holds(f"PyInit_{name}\0") for name in names)
            if not is_held and self._is_possible(path):
                yield f"{path} defines the module {names[0]}, which the product does not have"

    def list_absent(self, source: Path) -> Iterator[str]:
        deadline = time.monotonic() + (self._settings.seconds or float("inf")) * _SHARE_OF_TIME
        tree = SourceTree(source)
        yield from self.list_absent_modules(list_defined_modules(tree))
        compiled = read_compiled_names(self._settings.logs, self._binaries)
        for path in list_own_units(tree) if compiled else ():
            name = posixpath.basename(path)
            if time.monotonic() > deadline:
                yield f"there was no time to compare all of {source.name} with the product"
                return
            if name in compiled or name.partition(".")[0] in self._stems:
                yield from self._list_absent_parts(tree, path)
            elif self._is_meant(tree, path) and self._is_possible(path):
                yield f"the build files name {path}, and nothing shows it being compiled"
        for product in self._products:
            yield from _list_absent_packages(tree, product)

    def _list_absent_parts(self, tree: SourceTree, path: str) -> Iterator[str]:
        """Find what the preprocessor or the linker dropped from a file that was compiled."""
        text = tree.read(path).text
        if tree.read_cython_release(path) or not self._binaries:
            return
        for name in dict.fromkeys("".join(found) for found in _DEFINES_NAME.findall(text)):
            if not self._holds(name):
                mentions = find_mentions(name, [str(tree.root / path)])
                conditions = [" ".join(each.conditions) for each in mentions]
                if conditions and all(self._is_wanted(tree, each) for each in conditions):
                    yield f"{path} defines {name}, which no compiled file has"
        asks_for_openmp = "pragma omp" in text and re.search("(?i)openmp", tree.build_text)
        if asks_for_openmp and not any(map(self._holds, _OPENMP_RUNTIME)):
            yield f"{path} was compiled without OpenMP, which the build files ask for"
        # A linker takes from an archive only what something refers to.
        is_dropped = self._linked and posixpath.basename(path) not in self._linked
        if is_dropped and not path.endswith(".cu") and _REGISTERS_ITSELF.search(text):
            yield f"{path} registers itself, and was compiled but not linked"

    @cached_property
    def _linked(self) -> set[str]:
        """Empty unless every file names its sources."""
        names = [read_source_names(file) - {"crtstuff.c"} for file in self._binaries]
        return set().union(*names) if all(names) else set()

    def _is_wanted(self, tree: SourceTree, condition: str) -> bool:
        """Return whether code under this condition was meant to be compiled here."""
        words = re.findall(r"(?<![!\w])[A-Za-z_]\w*", condition)
        is_option = any(word in tree.build_words or word in _SET_BY_FLAGS for word in words)
        is_for_here = is_option and not is_for_others(condition) and self._is_possible(condition)
        return is_for_here or not condition

    def _is_meant(self, tree: SourceTree, path: str) -> bool:
        """Return whether it is a part of a package, and no program or included file."""
        name, text = posixpath.basename(path), tree.read(path).text
        if not self._products or _HAS_MAIN.search(text) or path.endswith((".rs", ".pyx", ".pyf")):
            return False
        if name not in tree.build_words and not (
            name.endswith(".cu") and "*.cu" in tree.build_text
        ):
            return False
        return not any(f'{name}"' in tree.read(unit).text for unit in tree.units)

    def _is_possible(self, subject: str) -> bool:
        return self._can_build_gpu_code if _IS_FOR_GPU.search(subject) else True

    @cached_property
    def _can_build_gpu_code(self) -> bool:
        return any(can_build_gpu_code(p.python, self._settings.env) for p in self._products[:1])

    def _holds(self, text: str) -> bool:
        for file in self._binaries:
            with (
                contextlib.suppress(OSError, ValueError),
                file.open("rb") as stream,
                mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data,
            ):
                if data.find(text.encode()) >= 0:
                    return True
        return False


def _list_absent_packages(tree: SourceTree, product: PythonProduct) -> Iterator[str]:
    for directory in () if product.editable else product.directories:
        inside = re.compile(rf"(?:\w+/)?{re.escape(directory.name)}/((?:\w+/)+)__init__\.py")
        for found in filter(None, map(inside.fullmatch, tree.paths)):
            is_part = not (is_aside(found[0]) or is_for_others(found[1]))
            if is_part and not (directory / found[1]).exists():
                yield f"{posixpath.dirname(found[0])} is in the sources, and was not installed"
