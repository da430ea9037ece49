"""List the extension modules that a project's sources define."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

from buildmedic.sources.tree import UNIT_SUFFIXES, SourceTree

_NATIVE_SUFFIXES = (*UNIT_SUFFIXES, ".pyx", ".pyf", ".f", ".f90", ".rs")
_DEFINES_MODULE = re.compile(
    r"(?m)^(?:[\w \t\"*]*[ *])?(?:PyInit_(\w+) *\([ \w]*\)\s*\{"
    r"|(?:PYBIND11|NB|BOOST_PYTHON)_MODULE\( *(\w+))"
    r"|^#\[pymodule\]\s*(?:pub )?(?:fn|mod) (\w+)|^python module (?!\w*__user__)(\w+)"
)
_CFFI_MODULE = re.compile(r"""\.set_source\(\s*["'](?:\w+\.)*(\w+)["'],(?!\s*None)""")
_IS_FOR_OTHERS = re.compile(
    r"(?i)(?<![a-z])(?:win(?:32|64|dows|api|reg|io)?|nt|msvc|msc|mac(?:os)?x?|osx|darwin|apple|ios|\w*bsd"
    r"|sunos|solaris|aix|android|emscripten|wasm|pypy|py2|python2|hip|rocm|mps|metal|xpu|sycl|npu"
    r"|mlu|musa|arm\w*|aarch64|neon|sve|ppc\w*|vsx|s390x?|riscv\w*|version|debug|tests?|bench\w*"
    r"|fuzz\w*|(?<=_)test\w+)(?![a-z])"
)


class DefinedModule(NamedTuple):
    path: str
    names: tuple[str, ...]
    """Several, if the preprocessor chooses."""


def is_for_others(text: str) -> bool:
    """Return whether a path or a condition is about another system, release or purpose."""
    return bool(_IS_FOR_OTHERS.search(text))


def list_own_units(tree: SourceTree) -> list[str]:
    paths = (path for path in tree.paths if path.lower().endswith(_NATIVE_SUFFIXES))
    return [path for path in paths if not (tree.is_aside(path) or is_for_others(path))]


def list_defined_modules(tree: SourceTree) -> Iterator[DefinedModule]:
    units = list_own_units(tree)
    cython = "".join(tree.read(path).text for path in units if path.endswith(".pyx"))
    for path in units:
        file, text = PurePosixPath(path), tree.read(path).text
        if file.suffix == ".pyx":
            if not re.search(rf"""(?m)^\s*include ["'][\w./]*{re.escape(file.name)}""", cython):
                yield DefinedModule(path, (file.stem.rpartition(".")[2],))
        elif any(sign in text for sign in ("PyInit_", "_MODULE", "module")):
            names = tuple("".join(found) for found in _DEFINES_MODULE.findall(text))
            # A .pyx stands for its output, and a name in capitals is a macro.
            if names and not (tree.read_cython_release(path) or any(map(str.isupper, names))):
                yield DefinedModule(path, names)
    declared = {PurePosixPath(path) for path in tree.paths if path.endswith(".pxd")}
    for path in (each for each in tree.paths if each.endswith(".py")):
        file = PurePosixPath(path)
        if tree.is_aside(path) or is_for_others(path) or file.stem == "__init__":
            continue
        if file.with_suffix(".pxd") in declared:
            yield DefinedModule(path, (file.stem,))
        elif found := _CFFI_MODULE.search(tree.read(path).text):
            yield DefinedModule(path, (found[1],))
