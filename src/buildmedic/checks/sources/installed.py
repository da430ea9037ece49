"""What the sources are read against: the installed headers, releases and predefined macros."""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from buildmedic.catalog.porting import LibraryRules, load_port_rules
from buildmedic.catalog.tables.table_format import parse_version
from buildmedic.catalog.tables.torch_releases import find_release
from buildmedic.host.cuda_toolkits import Toolkit
from buildmedic.host.distributions import find_module
from buildmedic.host.machine import Machine
from buildmedic.sources.conditions import LINUX, UNDEFINED, UNKNOWN, Macro, MacroLookup
from buildmedic.sources.headers import HeaderSet
from buildmedic.sources.python_file import Version
from buildmedic.sources.tree import SourceTree
from buildmedic.tools.gpu_targets import find_lists

# Builds set these only for themselves, so a library's headers are read without them.
_OPT_INS = ("Py_LIMITED_API", "Py_BUILD_CORE", "TORCH_STABLE_ONLY", "TORCH_TARGET_VERSION")
_OTHER_COMPILERS = re.compile(
    r"PYPY_\w+|GRAALVM_\w+|__HIP\w*|\w*(?:USE|WITH)_(?:HIP|ROCM|MUSA|MLU|NPU|XPU|MPS)"
)
_LIBRARY_MACROS = {
    "Python": r"_?P[Yy]",
    "NumPy": r"NPY_|PyArray|PyDataType",
    "torch": r"AT_|TORCH_|C10_|TH",
    "CUDA": r"CUDA(?:RT)?_VERSION|CU(?:B|BLAS|SPARSE)_|THRUST_",
}
# The system's headers or a generated one may define these.
_MAY_COME_FROM_ELSEWHERE = re.compile(r"_|(?:\w+_)?HA(?:VE|S)_|SIZEOF_")
_USUAL_ARCH = 80


class Library(NamedTuple):
    rules: LibraryRules
    version: str
    headers: HeaderSet

    @property
    def title(self) -> str:
        return f"{self.rules.title} {self.version}"


class Installed:
    def __init__(self, machine: Machine, tree: SourceTree) -> None:
        self.machine, self._tree = machine, tree
        self._macros: dict[str, Macro] = {}

    @cached_property
    def toolkit(self) -> Toolkit | None:
        return self.machine.toolkits.winner

    @cached_property
    def libraries(self) -> dict[str, Library]:
        """Those whose headers are installed, by title."""
        macros = {**LINUX, **dict.fromkeys(_OPT_INS, UNDEFINED)}
        found = {}
        for title, version, roots, sample in self._list_include_directories():
            rules = load_port_rules()[title]
            headers = HeaderSet(roots, rules.parts, macros)
            if version and headers.locate(sample):
                found[title] = Library(rules, version, headers)
        return found

    def _list_include_directories(self) -> Iterator[tuple[str, str, list[Path], str]]:
        python, torch = self.machine.python, self.machine.torch
        if python and python.implementation == "cpython":
            yield "Python", python.short_version, [Path(python.include)], "Python.h"
        if python and (numpy := find_module(python, "numpy")):
            roots = [numpy / "_core/include", numpy / "core/include"]
            yield "NumPy", self.get_release("NumPy"), roots, "numpy/arrayobject.h"
        if torch:
            roots = [torch.folder / "include", torch.folder / "include/torch/csrc/api/include"]
            yield "torch", self.get_release("torch"), roots, "ATen/ATen.h"
        if python and (tensorflow := find_module(python, "tensorflow")):
            release, sample = self.get_release("TensorFlow"), "tensorflow/core/framework/op.h"
            yield "TensorFlow", release, [tensorflow / "include"], sample
        if toolkit := self.toolkit:
            roots = [toolkit.include, toolkit.include / "cccl"]
            yield "CUDA", toolkit.release, roots, "cuda_runtime.h"

    def get_release(self, project: str) -> str:
        """Return the installed release of a project in the tables of removals, or ""."""
        machine = self.machine
        if project == "Python":
            return machine.python.short_version if machine.python else ""
        if project == "torch":
            return machine.torch.version.partition("+")[0] if machine.torch else ""
        names = (project.lower() + variant for variant in ("", "-cpu", "-gpu"))
        return next(filter(None, map(machine.distributions.get, names)), "").partition("+")[0]

    @cached_property
    def versions(self) -> dict[str, Version]:
        """What a script's own tests of versions are evaluated with."""
        releases = {name.lower(): self.get_release(name) for name in ("Python", "NumPy", "torch")}
        releases["cuda"] = self.toolkit.release if self.toolkit else ""
        return {name: tuple(parse_version(text)) for name, text in releases.items() if text}

    @cached_property
    def arch(self) -> int:
        """The newest architecture that the build is known to ask for, or else a usual one."""
        asked = [e.arch.number for each in find_lists(self.machine.env) for e in each.entries]
        offered = self.toolkit.archs if self.toolkit else ()
        usable = [a for a in asked or self.machine.gpu_info.archs if a in offered or not offered]
        return max(usable, default=min(_USUAL_ARCH, max(offered, default=_USUAL_ARCH)))

    @cached_property
    def torch_standard(self) -> int:
        """The oldest C++ standard that torch's headers accept, such as 20; or 0."""
        torch = self.libraries.get("torch")
        if not torch:
            return 0
        guard = r"__cplusplus\s*<\s*20(\d\d)\d\dL?\s*#\s*error"
        if stated := re.search(guard, torch.headers.read_code("ATen/ATen.h")):
            return int(stated[1])
        release = find_release(torch.version)
        return release.cxx_standard if release else 0

    def make_lookups(self) -> dict[str, MacroLookup]:
        """Return the macros that a unit starts with, for each suffix."""
        host = dict.fromkeys(["__CUDACC__", "__NVCC__", "__CUDA_ARCH__"], UNDEFINED)
        cxx = {**host, "__cplusplus": Macro(True)}

        def lookup_cuda(name: str) -> Macro:
            if name == "__CUDA_ARCH__":
                return Macro(True, f"{self.arch}0")
            version = ("__CUDACC_VER_MAJOR__", "__CUDACC_VER_MINOR__")
            if name in version and self.toolkit:
                return Macro(True, str(self.toolkit.version[version.index(name)]))
            return Macro(True) if name in cxx else self._lookup(name)

        c = {**host, "__cplusplus": UNDEFINED}
        return {
            ".c": lambda name: c.get(name) or self._lookup(name),
            ".cpp": lambda name: cxx.get(name) or self._lookup(name),
            ".cu": lookup_cuda,
        }

    def _lookup(self, name: str) -> Macro:
        if name not in self._macros:
            self._macros[name] = LINUX.get(name) or self._find_macro(name)
        return self._macros[name]

    def _find_macro(self, name: str) -> Macro:
        if not (name.isascii() and name.isidentifier()):
            return UNKNOWN
        if _OTHER_COMPILERS.fullmatch(name):
            return UNKNOWN if self.machine.torch and self.machine.torch.hip else UNDEFINED
        if name in self._tree.build_words or name == "TORCH_EXTENSION_NAME":
            return UNKNOWN
        if name.endswith(("_H", "_H_", "_H__")) and "HAVE_" not in name and name != "Py_PYTHON_H":
            return UNDEFINED
        for title, prefix in _LIBRARY_MACROS.items():
            if re.match(prefix, name):
                if title not in self.libraries:
                    return UNKNOWN
                if (found := self.libraries[title].headers.find_macro(name)) != UNDEFINED:
                    return found
        return UNKNOWN if _MAY_COME_FROM_ELSEWHERE.match(name) else UNDEFINED
