"""What a project's sources say about its product, in a record that outlasts the directory."""

import math
import re
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from buildmedic.sources.build_targets import BuildTarget, find_own_build_step, list_build_targets
from buildmedic.sources.defined_modules import (
    DefinedModule,
    is_for_others,
    list_defined_modules,
    list_own_units,
)
from buildmedic.sources.switches import Switch, list_switches
from buildmedic.sources.tree import SourceTree

_HEADERS = (".h", ".hh", ".hpp", ".cuh", ".inc", ".inl")
_LOADS_LATER = re.compile(
    r"\b(dlopen|PyCapsule_Import|cuModuleLoad\w*|nvrtcCreateProgram|posix_spawnp?|popen|execv[pe]?"
    r"|execlp?)\s*\("
)
_FUNCTION = re.compile(r"(?m)^[\w:\"][\w:<>*&\" \t]*?[ *&](\w+) *\([^;{}]*\)\s*\{")
_ADDS_TO_MODULE = re.compile(r"PyModule_Add|\.def(?:_\w+)?\(|\bclass_<|\.add_(?:function|class)")
_REGISTERS_ITSELF = re.compile(
    r"(?m)\(\(constructor|^[\w :]*(?:Regist|REGISTER|TORCH_LIBRARY)\w*\b|(?i:^ *block data)"
)
_MAKES_ARCHIVE = re.compile(r"STATIC|static_library|\bar\b|build_clib|libraries *= *\[\s*\(")
_GENERATORS = {"cythonize": "__pyx_", "mypycify": "mypyc"}


class Use(NamedTuple):
    path: str
    name: str


class Intent(NamedTuple):
    modules: tuple[DefinedModule, ...] = ()
    paths: tuple[str, ...] = ()
    """Its files, less tests, examples and vendored code."""
    build_words: frozenset[str] = frozenset()
    """The words of its build files, in lower case."""
    targets: tuple[BuildTarget, ...] = ()
    own_build_step: str = ""
    """A Python build script that runs a compiler or builder itself."""
    generators: tuple[Use, ...] = ()
    """Each function that the build calls to compile Python, with a text that its output holds."""
    switches: tuple[Switch, ...] = ()
    late_loads: tuple[Use, ...] = ()
    """The calls that load or start something when the code runs."""
    uncalled: tuple[Use, ...] = ()
    """The functions that add to a module, and that nothing calls."""
    archived_registrars: tuple[str, ...] = ()
    """Files that register themselves or have weak symbols, if the build makes an archive."""
    is_complete: bool = False


def read_intent(tree: SourceTree, deadline: float = math.inf) -> Intent:
    """The modules are always listed. Past `deadline`, the rest is not."""
    modules = tuple(list_defined_modules(tree))
    headers = (p for p in tree.paths if p.endswith(_HEADERS))
    own = [
        *list_own_units(tree),
        *(p for p in headers if not (tree.is_aside(p) or is_for_others(p))),
    ]
    written = [path for path in own if not tree.read_cython_release(path)]
    if time.monotonic() > deadline:
        return Intent(modules)
    build, texts = tree.build_text, {path: tree.read(path).text for path in written}
    archives = _MAKES_ARCHIVE.search(build) and not re.search(r"(?i)whole.archive|_whole", build)
    return Intent(
        modules,
        tuple(path for path in tree.paths if not tree.is_aside(path)),
        frozenset(map(str.lower, tree.build_words)),
        tuple(list_build_targets(tree)),
        find_own_build_step(tree),
        tuple(Use(name, sign) for name, sign in _GENERATORS.items() if f"{name}(" in build),
        tuple(list_switches(tree, written)),
        tuple(
            Use(path, found[1]) for path in written if (found := _LOADS_LATER.search(texts[path]))
        ),
        tuple(_list_uncalled(tree, written)),
        tuple(path for path in written if archives and _is_droppable(texts[path])),
        is_complete=not tree.unread,
    )


def registers_itself(text: str) -> bool:
    return bool(_REGISTERS_ITSELF.search(text))


def _is_droppable(text: str) -> bool:
    """A weak default keeps the linker from taking the real definition out of an archive."""
    return registers_itself(text) or bool(re.search(r"\(\(weak\)\)|#pragma weak", text))


def _list_uncalled(tree: SourceTree, paths: Sequence[str]) -> Iterator[Use]:
    binders: list[Use] = []
    for path in paths:
        text = tree.read(path).text
        found = list(_FUNCTION.finditer(text)) if _ADDS_TO_MODULE.search(text) else []
        for each, end in zip(found, [*(f.start() for f in found[1:]), None], strict=False):
            body = text[each.end() : end].partition("\n}")[0]
            is_entry = re.match(r"PyInit_|init(?!_)|[A-Z_]+$|PYBIND", each[1])
            if _ADDS_TO_MODULE.search(body) and not is_entry:
                binders.append(Use(path, each[1]))
    if not binders:
        return
    names = "|".join({each.name for each in binders})
    # A declaration or definition starts with its type. Anything else that names it is a use.
    declared = re.compile(rf"\b(?:void|int|bool|PyObject *\*)\s*(?:{names})\s*\(|//.*|/\*.*?\*/")
    used = Counter[str]()
    for path in paths:
        used.update(re.findall(rf"\b(?:{names})\b", declared.sub("", tree.read(path).text)))
    yield from (each for each in binders if not used[each.name])
