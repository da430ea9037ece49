"""What a project's sources say about its product, in a record that outlasts the directory."""

import math
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from buildmedic.sources.build_targets import BuildTarget, find_own_build_step, list_build_targets
from buildmedic.sources.defined_modules import (
    DefinedModule,
    is_for_others,
    list_defined_modules,
    list_own_units,
)
from buildmedic.sources.source_file import SourceFile
from buildmedic.sources.switches import Switch, list_switches
from buildmedic.sources.tree import SourceTree

_HEADERS = (".h", ".hh", ".hpp", ".cuh", ".inc", ".inl")
_LOADS_LATER = re.compile(
    r"\b(dlopen|PyCapsule_Import|cuModuleLoad\w*|nvrtcCreateProgram|posix_spawnp?|popen|execv[pe]?"
    r"|execlp?)\s*\("
)
_FUNCTION = re.compile(r"(?m)^[\w:\"][\w:<>*&\" \t]*?[ *&](\w+) *\([^;{}]{0,1000}\)\s*\{")
_ADDS_TO_MODULE = re.compile(r"PyModule_Add|\.def(?:_\w+)?\(|\bclass_<|\.add_(?:function|class)")
_OTHER_DEFINITION = re.compile(
    r"(?mi)^(?!static|extern)\w[\w *]* \**(\w+)(?:\[.*\])? *=|::(\w+) *\([^;]{0,500}\{"
    r"|^[^!\n]*\b(?:subroutine|function|module) +(\w+)"
)
_WEAK = re.compile(r"\(\(weak\)\)|#pragma weak")
_ENTRY = re.compile(r"PyInit_|\w_MODULE *\(|\bmain *\(")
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
    generators: tuple[tuple[str, str], ...] = ()
    """Each function that the build calls to compile Python, with a text that its output holds."""
    switches: tuple[Switch, ...] = ()
    late_loads: tuple[Use, ...] = ()
    """The calls that load or start something when the code runs."""
    uncalled: tuple[Use, ...] = ()
    """The functions that add to a module, and that nothing calls."""
    droppable: tuple[str, ...] = ()
    """If the build makes an archive, the files that a linker has no reason to take from it."""
    is_complete: bool = False


def read_intent(tree: SourceTree, deadline: float = math.inf) -> Intent:
    """The modules are always listed. Past `deadline`, the rest is not."""
    modules = tuple(list_defined_modules(tree))
    try:
        return _read_rest(tree, deadline)._replace(modules=modules)
    except TimeoutError:
        return Intent(modules)


def _read_rest(tree: SourceTree, deadline: float) -> Intent:
    paths = tuple(path for path in tree.paths if not tree.is_aside(path))
    own = [
        *list_own_units(tree),
        *(p for p in paths if p.endswith(_HEADERS) and not is_for_others(p)),
    ]

    def read_written() -> Iterator[SourceFile]:
        for path in own:
            if time.monotonic() > deadline:
                raise TimeoutError
            if not tree.read_cython_release(path):
                yield tree.read(path)

    switches, build = tuple(list_switches(tree, read_written())), tree.build_text
    loads = ((file.path, _LOADS_LATER.search(file.text)) for file in read_written())
    archives = _MAKES_ARCHIVE.search(build) and not re.search(r"(?i)whole.archive|_whole", build)
    return Intent(
        paths=paths,
        build_words=frozenset(map(str.lower, tree.build_words)),
        targets=tuple(list_build_targets(tree)),
        own_build_step=find_own_build_step(tree),
        generators=tuple(pair for pair in _GENERATORS.items() if f"{pair[0]}(" in build),
        switches=switches,
        late_loads=tuple(Use(path, found[1]) for path, found in loads if found),
        uncalled=tuple(_list_uncalled(read_written)),
        droppable=tuple(_list_droppable(read_written)) if archives else (),
        is_complete=not tree.unread,
    )


def _list_droppable(read_files: Callable[[], Iterator[SourceFile]]) -> Iterator[str]:
    """A linker takes a member only for a name that is needed, and that has no weak default."""
    users = Counter(
        word for file in read_files() for word in {*re.findall(r"\w+", file.text.lower())}
    )
    for file in (
        each for each in read_files() if not each.path.endswith((*_HEADERS, ".rs", ".pyx"))
    ):
        defined = {
            *_FUNCTION.findall(file.text),
            *map("".join, _OTHER_DEFINITION.findall(file.text)),
        }
        is_needed = any(users[name.lower()] > 1 or users[f"{name.lower()}_"] for name in defined)
        if _WEAK.search(file.text) or not (is_needed or _ENTRY.search(file.text)):
            yield file.path


def _list_uncalled(read_files: Callable[[], Iterator[SourceFile]]) -> Iterator[Use]:
    binders: list[Use] = []
    for file in read_files():
        path, text = file.path, file.text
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
    for file in read_files():
        used.update(re.findall(rf"\b(?:{names})\b", declared.sub("", file.text)))
    yield from (each for each in binders if not used[each.name])
