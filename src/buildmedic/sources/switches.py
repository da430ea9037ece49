"""Find the macros and Cargo features that turn parts of a project's code on and off."""

import difflib
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from buildmedic.sources.defined_modules import is_for_others
from buildmedic.sources.source_file import SourceFile
from buildmedic.sources.tree import SourceTree

_CONDITION = re.compile(r"(?m)^[ \t]*#[ \t]*(?:if\w*|elif)\b(.*)\n")
_END_OF_BRANCH = re.compile(r"(?m)^[ \t]*#[ \t]*(?:else|elif|endif|if\w*)\b")
_DEFINITION = re.compile(r"(?m)^[ \t]*#[ \t]*define[ \t]+(\w+)(?![ \t]+0\b)\b")
_FEATURE = re.compile(r'cfg(?:_attr)?!?\([^\n\]]*?feature *= *"([\w-]+)"')
_OPTIONAL_HEADER = re.compile(r'__has_include\(\s*"([^"]+)"')
_TEXT = re.compile(r'"([A-Za-z_][\w .:-]{5,})"')
_SWITCH_WORD = re.compile(
    r"(?:^|_)(?:HAVE|HAS|WITH|USE|ENABLED?|SUPPORT|BUILD|FEATURE|CUDA|GPU|OPENMP|MPI|SIMD)(?:_|$)"
)
_TURNS_OFF = re.compile(r"(?:^|_)(?:NO|WITHOUT|DISABLED?|SKIP)(?:_|$)")
# The compiler sets these from an option or from the file's suffix, so a build can forget them.
_FROM_FLAGS = {"__CUDACC__": r"\.cu\b|-x[ =]?cu", "_OPENMP": "openmp"}
_FROM_FLAGS |= {f"__{name.upper()}__": f"-m{name}|-march=" for name in ("avx", "avx2", "avx512f")}
_NOT_THE_PROJECTS = re.compile(
    r"_|(?:N?PY|CYTHON|PYBIND11|NDEBUG)|.*(?:TRACE|VERBOSE|PROFIL|_EXPORT|_DLL|_H(?:PP)?_*$)"
)


class Switch(NamedTuple):
    path: str
    name: str
    shown_by: str
    """A pattern for a compile command that has it on."""
    texts: tuple[str, ...] = ()
    """String literals of the code that it guards."""
    turns_off: bool = False


def list_switches(tree: SourceTree, files: Iterable[SourceFile]) -> Iterator[Switch]:
    """Yield those that the build decides: no source or header of the tree defines them."""
    candidates: dict[tuple[str, str], Switch] = {}
    defined: set[str] = set()
    for file in files:
        path, text = file.path, file.text
        if path.endswith(".rs"):
            yield from _list_features(tree, path, text)
            continue
        if "!$omp" in text.lower() and "openmp" in tree.build_text.lower():
            yield Switch(path, "!$omp", "openmp")
        for header in _OPTIONAL_HEADER.findall(text):
            if not is_for_others(header):
                yield Switch(path, f"__has_include({header})", "(?!)")
        defined.update(_DEFINITION.findall(text))
        for found in _CONDITION.finditer(text):
            condition = re.split(r"/[/*]", found[1])[0]
            names = () if is_for_others(condition) else re.findall(r"\b[A-Z_]\w{2,}", condition)
            for name in (each for each in names if _is_switch(tree, path, each)):
                end = _END_OF_BRANCH.search(text, found.end())
                code = text[found.end() : end.start() if end else None]
                is_plain = not re.search(r"ifndef|!", found[0]) and len(names) == 1
                texts = _TEXT.findall(re.sub(r"(?m)^\s*#.*|//.*", "", code)) if is_plain else ()
                shown_by = _FROM_FLAGS.get(name, rf"[-/]D ?{name}\b(?!=0\b)")
                switch = Switch(path, name, shown_by, (*texts,), bool(_TURNS_OFF.search(name)))
                candidates.setdefault((path, name), switch)
    yield from (switch for switch in candidates.values() if switch.name not in defined)


def _is_switch(tree: SourceTree, path: str, name: str) -> bool:
    if name == "__CUDACC__":  # A header tests it to serve both compilers.
        return path.endswith((".c", ".cc", ".cpp", ".cxx"))
    if name in _FROM_FLAGS:
        return name.strip("_").lower() in tree.build_text.lower()
    if _NOT_THE_PROJECTS.match(name) or not name.isupper():
        return False
    if name in tree.build_words or _SWITCH_WORD.search(name) or _TURNS_OFF.search(name):
        return True
    # The build files may misspell it.
    return bool(difflib.get_close_matches(name, filter(str.isupper, tree.build_words), 1, 0.8))


def _list_features(tree: SourceTree, path: str, text: str) -> Iterator[Switch]:
    manifests = (tree.read(p).text for p in tree.paths if p.endswith("Cargo.toml"))
    settings = "\n".join([tree.build_text, *manifests])
    chosen = " ".join(re.findall(r"(?m)(?:^default|features) *= *\[[^\]]*", settings))
    for name in dict.fromkeys(_FEATURE.findall(text)):
        if not (is_for_others(name) or re.search(rf"""["']{re.escape(name)}["']""", chosen)):
            yield Switch(path, name, rf'feature="{re.escape(name)}"')
