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

from buildmedic.binaries.any_format import read_gpu_code
from buildmedic.checks.product.build_outputs import (
    read_compiled_names,
    read_failed_names,
    read_source_names,
)
from buildmedic.checks.product.left_out import can_build_gpu_code
from buildmedic.checks.product.products import CheckSettings, PythonProduct
from buildmedic.host.native_sources import find_mentions
from buildmedic.model import InputError
from buildmedic.sources.defined_modules import (
    DefinedModule,
    is_for_others,
    list_own_units,
)
from buildmedic.sources.tree import SourceTree

_DEFINES_NAME = re.compile(
    r"""(?m)^[^\n/*]*?(?:\{\s*"(\w+)"\s*,[^{};]*METH_|\.def\(\s*"(\w+)["(]"""
    r"""|\b(?:REGISTER_OP\(\s*"|TORCH_LIBRARY\(\s*)(\w+))"""
)
_REGISTERS_ITSELF = re.compile(
    r"(?m)\(\(constructor|^[\w :]*(?:Regist|REGISTER|TORCH_LIBRARY)\w*\b"
)
_KERNEL = re.compile(r"__global__\s+void\s+([A-Za-z]\w{5,})\s*\(")
_IS_FOR_GPU = re.compile(r"(?i)cuda|gpu|\.cu$")
_HAS_MAIN = re.compile(r"(?m)^(?:int +)?main *\(")
_LISTS_FILES = re.compile(r"(?i)glob|wildcard|listdir|iterdir|\bwalk\b|aux_source|\*\.[cf]")
_ARCHITECTURES = re.compile(r"(?m)^set\w*\([^)\n]*CUDA_ARCHITECTURES([\s\d;\"]+)")
_OPENMP_RUNTIME = ("GOMP_", "__kmpc_", "vcomp")
_SET_BY_FLAGS = ("__cplusplus", "_OPENMP")
_SHARE_OF_TIME = 0.25


class SourceAccount:
    """The packages from one project, and all the compiled files that the run made."""

    def __init__(
        self, products: Sequence[PythonProduct], binaries: Sequence[Path], settings: CheckSettings
    ) -> None:
        self._products, self._binaries, self._settings = products, binaries, settings
        self.has_binaries = bool(binaries)
        modules = (*(name for each in products for name in each.modules), *settings.optional)
        self.stems = {file.name.partition(".")[0] for file in binaries}
        self.stems |= {name.rpartition(".")[2] for name in modules}

    def list_absent_modules(self, defined: Iterable[DefinedModule]) -> Iterator[str]:
        for path, names in defined:
            is_held = any(name in self.stems or self.holds(f"PyInit_{name}\0") for name in names)
            if not is_held and self.is_possible(path):
                yield f"{path} defines the module {names[0]}, which the product does not have"

    def list_absent(self, tree: SourceTree, modules: Sequence[DefinedModule]) -> Iterator[str]:
        deadline = time.monotonic() + (self._settings.seconds or float("inf")) * _SHARE_OF_TIME
        yield from self.list_absent_modules(modules)
        # A file from an earlier build vouches for its sources only where it could be up to date.
        old = {posixpath.basename(p) for p in tree.paths} if self._settings.started is None else ()
        earlier = [file for file in self._binaries if file.name not in old]
        compiled = read_compiled_names(self._settings.logs, earlier)
        failed = read_failed_names(self._settings.logs[-1:]) - self.linked
        judged = {module.path for module in modules}
        for path in list_own_units(tree):
            name = posixpath.basename(path)
            parts = path.split("/")  # Meson names an object for its source's path.
            names = {"_".join(parts[at:]) for at in range(len(parts))}
            if time.monotonic() > deadline:
                yield f"there was no time to compare all of {tree.root.name} with the product"
                return
            if name in failed:
                yield f"the compiler reported an error in {path}, and the build went on"
            elif (
                names & compiled
                or name.partition(".")[0] in self.stems
                or self._has_kernel(tree, path)
            ):
                yield from self._list_absent_parts(tree, path)
            elif (compiled or earlier) and path not in judged and self._is_wanted_file(tree, path):
                yield f"nothing shows that {path} was compiled"
        yield from self._list_absent_architectures(tree)
        for product in self._products:
            yield from _list_absent_packages(tree, product)

    def _has_kernel(self, tree: SourceTree, path: str) -> bool:
        """A kernel's name stays in a stripped file, as the runtime launches it by that."""
        return path.endswith(".cu") and any(map(self.holds, _KERNEL.findall(tree.read(path).text)))

    def _list_absent_parts(self, tree: SourceTree, path: str) -> Iterator[str]:
        """Find what the preprocessor or the linker dropped from a file that was compiled."""
        text = tree.read(path).text
        if tree.read_cython_release(path):
            yield from _list_outdated_output(tree, path, self._settings)
            return
        if not self._binaries:
            return
        has_program = any("." not in file.name for file in self._binaries)
        if self._products and _HAS_MAIN.search(text) and not has_program:
            yield f"{path} was compiled as a program, and the product has none"
        for name in dict.fromkeys("".join(found) for found in _DEFINES_NAME.findall(text)):
            if not self.holds(name):
                mentions = find_mentions(name, [str(tree.root / path)])
                conditions = [" ".join(each.conditions) for each in mentions]
                if conditions and all(self._is_wanted(tree, each) for each in conditions):
                    yield f"{path} defines {name}, which no compiled file has"
        asks_for_openmp = "pragma omp" in text and re.search("(?i)openmp", tree.build_text)
        if asks_for_openmp and not any(map(self.holds, _OPENMP_RUNTIME)):
            yield f"{path} was compiled without OpenMP, which the build files ask for"
        # A linker takes from an archive only what something refers to.
        is_dropped = bool(self.linked) and posixpath.basename(path) not in self.linked
        namesakes = [each for each in tree.paths if each.endswith(f"/{posixpath.basename(path)}")]
        if self.linked and namesakes[1:]:  # Its name proves nothing.
            functions = re.findall(r"(?m)^\w[^=;{}\n]*?(\w+) *\([^()]*\)\s*\{", text)
            is_dropped = bool(functions) and not any(map(self.holds, functions))
        if is_dropped and not path.endswith(".cu") and _REGISTERS_ITSELF.search(text):
            yield f"{path} registers itself, and was compiled but not linked"

    @cached_property
    def linked(self) -> set[str]:
        """Empty unless every file names its sources."""
        names = [read_source_names(file) - {"crtstuff.c"} for file in self._binaries]
        return set().union(*names) if all(names) else set()

    def _is_wanted(self, tree: SourceTree, condition: str) -> bool:
        """Return whether code under this condition was meant to be compiled here."""
        words = re.findall(r"(?<![!\w])[A-Za-z_]\w*", condition)
        is_option = any(word in tree.build_words or word in _SET_BY_FLAGS for word in words)
        is_for_here = is_option and not is_for_others(condition) and self.is_possible(condition)
        return is_for_here or not condition

    def _list_absent_architectures(self, tree: SourceTree) -> Iterator[str]:
        listed = re.findall(r"\d+", "".join(_ARCHITECTURES.findall(tree.build_text)))
        with contextlib.suppress(InputError, OSError):
            files = self._binaries if listed else ()
            images = (image for f in files for unit in read_gpu_code(f) for image in unit)
            if built := {str(image.target.capability) for image in images}:
                for number in sorted({*listed} - built)[:1]:
                    yield f"the build files ask for sm_{number}, which no compiled file has"

    def _is_wanted_file(self, tree: SourceTree, path: str) -> bool:
        return _is_meant(tree, path) and self.is_possible(path)

    def is_possible(self, subject: str) -> bool:
        return self._can_build_gpu_code if _IS_FOR_GPU.search(subject) else True

    @cached_property
    def _can_build_gpu_code(self) -> bool:
        return any(can_build_gpu_code(p.python, self._settings.env) for p in self._products[:1])

    def holds(self, text: str) -> bool:
        for file in self._binaries:
            with (
                contextlib.suppress(OSError, ValueError),
                file.open("rb") as stream,
                mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data,
            ):
                if data.find(text.encode()) >= 0:
                    return True
        return False


def _is_meant(tree: SourceTree, path: str) -> bool:
    """A build that lists its sources means only those, and kernels. Any other may mean each."""
    name = posixpath.basename(path)
    if path.endswith((".rs", ".pyx", ".pyf")) or tree.read_cython_release(path):
        return False
    is_python = "setup.py" in tree.paths or "pyproject.toml" in tree.paths
    is_listed = name in tree.build_words or _LISTS_FILES.search(tree.build_text) or not is_python
    return bool(is_listed or name.endswith(".cu")) and not any(
        f'{name}"' in tree.read(unit).text for unit in tree.units
    )


def _list_outdated_output(tree: SourceTree, path: str, settings: CheckSettings) -> Iterator[str]:
    """Cython quotes the lines that it translates, which shows more than a checkout's dates do."""
    source = f"{posixpath.splitext(path)[0]}.pyx"
    if source in tree.paths and posixpath.basename(source) not in read_compiled_names(
        settings.logs, ()
    ):
        quoted = "".join(tree.read(path).text.split())
        lines = (line.strip() for line in tree.read(source).text.split("\n"))
        statements = (
            "".join(each.split()) for each in lines if each.startswith(("def ", "return "))
        )
        if any(each.isascii() and "/" not in each and each not in quoted for each in statements):
            yield f"{path} was generated from another version of {source}"


def _list_absent_packages(tree: SourceTree, product: PythonProduct) -> Iterator[str]:
    for directory in () if product.editable else product.directories:
        inside = re.compile(rf"(?:\w+/)?{re.escape(directory.name)}/((?:\w+/)+)__init__\.py")
        for found in filter(None, map(inside.fullmatch, tree.paths)):
            is_part = not (tree.is_aside(found[0]) or is_for_others(found[1]))
            if is_part and not (directory / found[1]).exists():
                yield f"{posixpath.dirname(found[0])} is in the sources, and was not installed"
