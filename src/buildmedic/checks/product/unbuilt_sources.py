"""Account for a project's sources: whatever they define should be somewhere in the product.

A build may skip a part on purpose, so nothing here is an error. But a product that lacks one is not
called checked.
"""

import contextlib
import mmap
import posixpath
import re
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from buildmedic.checks.product.build_outputs import read_compiled_names
from buildmedic.checks.product.left_out import can_build_gpu_code
from buildmedic.checks.product.products import CheckSettings, PythonProduct
from buildmedic.host.native_sources import UNIT_SUFFIXES, find_mentions
from buildmedic.sources.tree import SourceTree, is_aside

_DEFINES_MODULE = re.compile(
    r"(?m)^[^\n/*;]*\b(?:PyInit_(\w+) *\([ \w]*\)\s*\{"
    r"|(?:PYBIND11|NB|BOOST_PYTHON)_MODULE\( *(\w+))"
    r"|^#\[pymodule\]\s*(?:pub )?(?:fn|mod) (\w+)"
)
_DEFINES_NAME = re.compile(
    r"""(?m)^[^\n/*]*?(?:\{\s*"(\w+)"\s*,[^{};]*METH_|\.def\(\s*"(\w+)["(]"""
    r"""|\b(?:REGISTER_OP\(\s*"|TORCH_LIBRARY\(\s*)(\w+))"""
)
_IS_FOR_OTHERS = re.compile(
    r"(?i)(?<![a-z])(?:win(?:32|64|dows)?|nt|msvc|msc|mac(?:os)?x?|osx|darwin|apple|ios|\w*bsd|sunos"
    r"|solaris|aix|android|emscripten|wasm|pypy|py2|python2|hip|rocm|mps|metal|xpu|sycl|npu|mlu|musa"
    r"|arm\w*|aarch64|neon|sve|ppc\w*|vsx|s390x?|riscv\w*|version|debug|tests?|bench\w*|fuzz\w*)"
    r"(?![a-z])"
)
_IS_FOR_GPU = re.compile(r"(?i)cuda|gpu|\.cu$")
_HAS_MAIN = re.compile(r"\bmain *\(")
_OPENMP_RUNTIME = ("GOMP_", "__kmpc_", "vcomp")
_SHARE_OF_TIME = 0.25


class SourceAccount:
    def __init__(
        self,
        source: Path,
        products: Sequence[PythonProduct],
        binaries: Sequence[Path],
        settings: CheckSettings,
    ) -> None:
        """`binaries` are all the compiled files that were made from these sources."""
        self._tree, self._products, self._settings = SourceTree(source), products, settings
        self._binaries = binaries
        self._stems = {file.name.partition(".")[0] for file in binaries}
        self._stems |= {name.rpartition(".")[2] for each in products for name in each.modules}
        self._stems |= {name.rpartition(".")[2] for name in settings.optional}

    def list_absent(self) -> Iterator[str]:
        paths = [p for p in self._tree.paths if p.lower().endswith(UNIT_SUFFIXES)]
        units = [p for p in paths if not (is_aside(p) or _IS_FOR_OTHERS.search(p))]
        compiled = read_compiled_names(self._settings.logs, self._binaries)
        deadline = time.monotonic() + (self._settings.seconds or float("inf")) * _SHARE_OF_TIME
        for path in units:
            if time.monotonic() > deadline:
                yield f"there was no time to compare all of {self._tree.root.name} with the product"
                return
            name, text = posixpath.basename(path), self._tree.read(path).text
            is_compiled = name in compiled or name.partition(".")[0] in self._stems
            reasons = self._list_absent_modules(path, text)
            if is_compiled:
                reasons += self._list_absent_parts(path, text)
            elif compiled and self._is_meant(path, text):
                reasons.append(f"the build files name {path}, and nothing shows it being compiled")
            if reasons and self._is_possible(path):
                yield reasons[0]
        for product in self._products:
            yield from self._list_absent_packages(product)

    def _list_absent_modules(self, path: str, text: str) -> list[str]:
        names = ["".join(found) for found in _DEFINES_MODULE.findall(text)]
        if path.endswith(".pyx"):
            is_included = any(f'include "{Path(path).name}"' in f for f in self._read_cython())
            names = [] if is_included else [Path(path).stem.rpartition(".")[2]]
        if self._tree.read_cython_release(path) or any(name.isupper() for name in names):
            return []  # Its .pyx stands for it, or a macro gives the name.
        if not names or any(n in self._stems or self._holds(f"PyInit_{n}\0") for n in names):
            return []
        return [f"{path} defines the module {names[0]}, which the product does not have"]

    def _read_cython(self) -> Iterator[str]:
        return (self._tree.read(p).text for p in self._tree.paths if p.endswith(".pyx"))

    def _list_absent_parts(self, path: str, text: str) -> list[str]:
        """Find what the preprocessor or the linker dropped from a file that was compiled."""
        if self._tree.read_cython_release(path) or not self._binaries:
            return []
        for name in dict.fromkeys("".join(found) for found in _DEFINES_NAME.findall(text)):
            if not self._holds(name):
                mentions = find_mentions(name, [str(self._tree.root / path)])
                conditions = [" ".join(each.conditions) for each in mentions]
                if mentions and all(map(self._is_wanted, conditions)):
                    return [f"{path} defines {name}, which no compiled file has"]
        asks_for_openmp = "pragma omp" in text and re.search("(?i)openmp", self._tree.build_text)
        if asks_for_openmp and not any(map(self._holds, _OPENMP_RUNTIME)):
            return [f"{path} was compiled without OpenMP, which the build files ask for"]
        return []

    def _is_wanted(self, condition: str) -> bool:
        if not condition:
            return True
        words = re.findall(r"(?<![!\w])[A-Za-z_]\w*", condition)
        is_option = any(
            w in self._tree.build_words or w in ("__cplusplus", "_OPENMP") for w in words
        )
        return is_option and not _IS_FOR_OTHERS.search(condition) and self._is_possible(condition)

    def _is_meant(self, path: str, text: str) -> bool:
        """Return whether it is a part of a package, and no program or included file."""
        name = posixpath.basename(path)
        if not self._products or _HAS_MAIN.search(text) or path.endswith((".rs", ".pyx")):
            return False
        if name in self._tree.build_words:
            return True
        listed = f"*{posixpath.splitext(name)[1]}" in self._tree.build_text
        included = (f'{name}"' in self._tree.read(unit).text for unit in self._tree.units)
        return listed and name.endswith(".cu") and not any(included)

    def _is_possible(self, subject: str) -> bool:
        if not _IS_FOR_GPU.search(subject):
            return True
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

    def _list_absent_packages(self, product: PythonProduct) -> Iterator[str]:
        for directory in () if product.editable else product.directories:
            inside = re.compile(rf"(?:\w+/)?{re.escape(directory.name)}/((?:\w+/)+)__init__\.py")
            for found in filter(None, map(inside.fullmatch, self._tree.paths)):
                is_part = not (is_aside(found[0]) or _IS_FOR_OTHERS.search(found[1]))
                if is_part and not (directory / found[1]).exists():
                    yield f"{posixpath.dirname(found[0])} is in the sources, and was not installed"
