"""Tell which files in the directories of a build are its products."""

import os
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from buildmedic.host import cmake_cache
from buildmedic.host.build_files import MOST_FILES, walk
from buildmedic.host.files import read_text_file

OBJECTS = (".o", ".obj", ".lo", ".gch", ".pch")
_LINKED = (".a", ".so", ".dylib", ".pyd")
_SOURCES = {".c", ".cc", ".cpp", ".cxx", ".c++", ".cu", ".hip", ".f", ".f90", ".s", ".m", ".mm"}
# ELF, archives, Mach-O, PE, COFF for x86-64 and ARM64, LLVM bitcode, precompiled headers, libtool.
_MAGIC = (
    *(b"\x7fELF", b"!<arch>\n", b"!<thin>\n", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"MZ"),
    *(b"\x64\x86", b"\x64\xaa", b"BC\xc0\xde", b"gpch", b"CPCH"),
)
# CMake, Ninja and Cargo compile again by themselves when a command changes.
_TRACKS_COMMANDS = (cmake_cache.NAME, ".ninja_log", ".rustc_info.json")
_CMAKE_ACTIVITY = ("CMakeFiles", "CMakeFiles/cmake.check_cache", ".ninja_log", cmake_cache.NAME)
# A file's date comes from a clock that ticks less often than the one that we read.
_CLOCK_SLACK_NS = 20_000_000


def read_clock() -> int:
    return time.time_ns() - _CLOCK_SLACK_NS


class BuildTree:
    """Create it before the first attempt, so that it knows which files were there already."""

    def __init__(self, directories: Sequence[Path]) -> None:
        self.directories, self.started = directories, read_clock()
        self._existing = set(walk(directories))
        self.needed: set[Path] = set()
        """Files that looked like products, but that the build needs and cannot make."""

    def is_new(self, path: Path) -> bool:
        complete = len(self._existing) <= MOST_FILES
        return complete and path not in self._existing and _modified(path) >= self.started

    def is_cache_in_use(self, cache: Path) -> bool:
        """Another project's build directory may lie in the same tree."""
        active = any(_modified(cache.parent / name) >= self.started for name in _CMAKE_ACTIVITY)
        return active or cache.parent in self.directories

    def find_products(self, files: Sequence[Path], *, generated: bool = False) -> list[Path]:
        """Return the compiled files that come from a source here, or from this run.

        A name is never enough: a `.obj` may be a mesh, and a `.o` a vendor's, with no source.
        With `generated`, Cython's output counts too.
        """
        stems = _list_source_stems(files)
        products = []
        for path in files:
            if generated and path.suffix in (".c", ".cpp") and _is_from_cython(path):
                products.append(path)
            elif path.suffix in ("", *OBJECTS, *_LINKED):
                made_here = _has_source(path, stems) or _is_in_setuptools_build(path)
                if (made_here or self.is_new(path)) and _is_compiled(path, made_here):
                    products.append(path)
        return [path for path in products if path not in self.needed]

    def find_products_since(self, moment: int) -> list[Path]:
        """Return the compiled files written since then that have a source here or were replaced."""
        files = list(walk(self.directories))
        stems = _list_source_stems(files)
        compiled = (path for path in files if path.suffix in ("", *OBJECTS, *_LINKED))
        recent = (path for path in compiled if _modified(path) >= moment and _is_compiled(path))
        return [path for path in recent if path in self._existing or _has_source(path, stems)]


def is_rebuilt_by_builder(path: Path, objects: set[str]) -> bool:
    """Whether a new flag makes its builder make this again. `objects` are those to be compiled."""
    if any((parent / sign).exists() for parent in path.parents for sign in _TRACKS_COMMANDS):
        return True
    # setuptools compiles all of an extension's objects, but only if the extension is out of date.
    if _is_in_setuptools_build(path):
        return path.suffix not in _LINKED
    if path.suffix not in _LINKED:
        return path.suffix not in OBJECTS
    # A library may be made straight from its source, with no object whose date would change.
    return _has_source(path, objects) or not _has_source(
        path, _list_source_stems(path.parent.iterdir())
    )


def _modified(path: Path) -> int:
    try:
        return path.stat().st_mtime_ns
    except OSError:
        return 0


def _list_source_stems(files: Iterable[Path]) -> set[str]:
    return {path.name.partition(".")[0] for path in files if path.suffix.lower() in _SOURCES}


def _has_source(path: Path, stems: set[str]) -> bool:
    """Automake puts the target's name before an object's, as in `libfoo_la-bar.o`."""
    stem = path.name.partition(".")[0]
    return not stems.isdisjoint((stem, stem.partition("-")[2], stem.removeprefix("lib")))


def _is_in_setuptools_build(path: Path) -> bool:
    in_build = any(part.startswith(("temp.", "lib.")) for part in path.parts[:-1])
    return in_build and "build" in path.parts and bool(path.suffix)


def _is_compiled(path: Path, may_be_empty: bool = False) -> bool:
    """A compiler that was killed leaves an empty object."""
    try:
        if not os.path.isfile(path):
            return False
        with path.open("rb") as file:
            head = file.read(200)
    except OSError:
        return False
    if not head:
        return may_be_empty and path.suffix == ".o"
    return head.startswith(_MAGIC) or (path.suffix == ".lo" and b"libtool object" in head)


def _is_from_cython(path: Path) -> bool:
    has_source = path.with_suffix(".pyx").exists()
    return has_source and read_text_file(path, 64).startswith("/* Generated by Cython")
