"""List the libraries, modules and programs that CMake and Meson files declare."""

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from buildmedic.sources.defined_modules import is_for_others
from buildmedic.sources.source_file import SourceFile
from buildmedic.sources.tree import SourceTree

_CMAKE_TARGET = re.compile(
    r"(?im)^[ \t]*(\w*add_(?:library|executable|module|extension))[ \t]*\(\s*\"?([^\s\")]+)([^)]*)"
)
_NOT_A_FILE_OF_ITS_OWN = re.compile(r"\b(?:STATIC|OBJECT|INTERFACE|IMPORTED|ALIAS)\b")
_MESON_TARGET = re.compile(
    r"(?m)^[^#\n]*?\b(?:executable|shared_library|shared_module|library|extension_module)"
    r"\(\s*(?:'([\w.+-]+)'\s*,)?((?:[^()]|\([^()]*\))*)"
)
_BUILDERS = {"CMakeLists.txt": r"cmake|scikit.build|skbuild", "meson.build": "meson"}
_STARTS_PROGRAM = re.compile(
    r"\b(?:subprocess\b|os\.(?:system|popen)|spawn\(|check_call\(|link_(?:executable|shared))"
)
_BUILD_TOOL = re.compile(
    r"""(?<!\w\[)["'](?![^"']{0,200}["']:)(?:[\w./-]{0,200}/)?(g?make|nvcc|hipcc|g?cc|[cg]\+\+|clang\S*|gfortran|cargo|go|swig|bazel"""
    r"""|(?:ba)?sh|configure|\w+\.sh|cython\w*|Cython\.[\w.]+|[\w.]*f2py)["' ]"""
    r"""|link_(executable|shared)|["'](?:CC|CXX|NVCC)["']"""
)


class BuildTarget(NamedTuple):
    script: str
    name: str
    """Without `lib` and suffixes. Empty if the script computes it."""


def list_build_targets(tree: SourceTree) -> Iterator[BuildTarget]:
    """Build files count only if the project's Python build names their tool."""
    entry = "".join(tree.read(p).text for p in ("pyproject.toml", "setup.py") if p in tree.paths)
    for script in tree.build_scripts:
        name = posixpath.basename(script.path)
        if name in _BUILDERS and re.search(_BUILDERS[name], entry, re.I):
            read = _read_meson if name == "meson.build" else _read_cmake
            for target in read(script, tree.build_text):
                if not is_for_others(f"{script.path} {target}"):
                    yield BuildTarget(script.path, get_stem(target))


def get_stem(name: str) -> str:
    return name.partition(".")[0].removeprefix("lib")


def find_own_build_step(tree: SourceTree) -> str:
    """Return a Python build script that runs a compiler or builder itself, or ""."""
    for script in (each for each in tree.build_scripts if each.path.endswith(".py")):
        if _STARTS_PROGRAM.search(script.text) and _BUILD_TOOL.search(script.text):
            return script.path
    return ""


def _read_cmake(script: SourceFile, everything: str) -> Iterator[str]:
    for command, name, rest in _CMAKE_TARGET.findall(script.text):
        word = re.escape(name)
        is_generator = re.search(rf"(?:COMMAND\s+|TARGET_FILE:){word}(?![\w-])", everything)
        is_static = command.lower() == "add_library" and not re.search("SHARED|MODULE", rest)
        if is_static or _NOT_A_FILE_OF_ITS_OWN.search(rest) or _is_test_or_example(rest):
            continue
        if is_generator and "executable" in command.lower():
            continue
        renamed = re.search(rf"\(\s*{word}\s[^)]*OUTPUT_NAME\s+\"?([^\s\")]+)", everything)
        yield _expand_cmake(renamed[1] if renamed else name, everything)


def _is_test_or_example(arguments: str) -> bool:
    sources = re.findall(r"[\w./-]+\.\w+", arguments)
    return bool(sources) and all(
        re.search(r"(?:^|/)(?:tests?|examples?|bench\w*)/", s) for s in sources
    )


def _expand_cmake(name: str, text: str) -> str:
    """Replace each variable that is set once. Return "" if another remains."""

    def expand(variable: re.Match[str]) -> str:
        start = r"project\s*\(" if variable[1] == "PROJECT_NAME" else rf"set\s*\(\s*{variable[1]}\s"
        values = re.findall(rf"(?im)^[ \t]*{start}\s*\"?([^\s\")]+)", text)
        return values[0] if len(values) == 1 else variable[0]

    name = re.sub(r"\$\{(\w+)\}", expand, name)
    return "" if "$" in name else name


def _read_meson(script: SourceFile, everything: str) -> Iterator[str]:
    for name, rest in _MESON_TARGET.findall(script.text):
        if not (re.search(r"\bnative\s*:\s*true", rest) or _is_test_or_example(rest)):
            yield name
