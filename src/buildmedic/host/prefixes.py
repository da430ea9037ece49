"""List the prefixes where software is often installed without being on any search path.

They are listed best first: what the user has activated or named, the project's own tree, the
system's prefixes, then other directories nearby. Listing is bounded in depth, count and time, as a
home directory may be huge and on a slow network.
"""

import os
import re
import stat
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from buildmedic.host.files import list_directory
from buildmedic.host.interpreters import Interpreter
from buildmedic.model.debug import debug
from buildmedic.process.programs import split_search_path

# package: a Python package's directory, whose headers and libraries are mostly private copies.
Origin = Literal["environment", "package", "project", "system", "nearby"]

SYSTEM_PREFIXES = ("/usr", "/usr/local")

_SECONDS = 3.0
_MOST_PER_WALK = 1500
_NAMES_A_PREFIX = re.compile(r"\w*(?:_HOME|_ROOT|_DIR|_PREFIX|ROOT|DIR|_PATH)|PREFIX|EBROOT\w+")
_NOT_A_PREFIX = re.compile(r"XDG_\w+|TMPDIR|\w*(?:CACHE|TEMP|TMP|LOG|CONFIG)\w*")
_PARTS_OF_A_PREFIX = frozenset(("include", "lib", "lib64", "bin", "sbin", "share", "libexec"))
_NEVER_ENTERED = re.compile(
    r"node_modules|site-packages|__pycache__|CMakeFiles|conda-meta|pkgs|proc|sys|dev|sysroot"
    r"|bazel-.*|.*\.(?:egg|dist)-info|\w+(?:-\w+)?-linux-(?:gnu|musl|android)\w*|.*mingw.*"
)
_HIDDEN_PREFIXES = frozenset((".venv", ".env", ".local", ".deps", ".conda", ".pixi"))
_IN_HOME = (".local", ".cargo", "go", ".linuxbrew", ".nix-profile", ".pixi")
_HOME_COLLECTIONS = ("opt", ".local/opt", "local", "usr", "software", "apps", "tools", ".conda")
# Versioned installs that distributions keep off every path, as (directory, pattern of its members).
_SIDE_BY_SIDE = (
    ("/usr/lib", r"llvm-?\d+|go-[\d.]+|qt\d|cuda|nvidia-cuda-toolkit"),
    ("/usr/lib64", r"llvm\d+|qt\d|openmpi|mpich"),
    ("/usr/lib/postgresql", r"[\d.]+"),
    ("/usr/lib/jvm", r"[^.].*"),
    ("/usr", r"pgsql-[\d.]+"),
)


@dataclass(frozen=True, slots=True)
class Prefix:
    path: Path
    origin: Origin
    active: bool = False
    """The conda or virtual environment in use. Its files win over any other copy."""


@dataclass(frozen=True, slots=True)
class Prefixes:
    members: tuple[Prefix, ...]
    complete: bool
    """False if a limit cut the listing short."""


def list_prefixes(env: Mapping[str, str], cwd: Path, python: Interpreter | None) -> Prefixes:
    walker = _Walker(time.monotonic() + _SECONDS)
    home = Path(env.get("HOME") or os.path.expanduser("~"))
    groups: list[tuple[Origin, Iterable[Path]]] = [
        ("environment", _list_activated(env, cwd, python)),
        ("environment", _list_nvidia_wheels(python)),
        ("package", _list_packages(python)),
        ("project", walker.walk(cwd, 5)),
        ("environment", (directory.parent for directory in _list_bin_directories(env, cwd))),
        ("system", [*(home / name for name in _IN_HOME), Path("/usr/local"), Path("/usr")]),
        ("system", _list_versioned_installs()),
        ("system", walker.walk(Path("/usr/local"), 2)),
        *(("nearby", walker.walk(home / name, 3)) for name in _HOME_COLLECTIONS),
        ("nearby", walker.walk(cwd.parent, 3) if _is_private(cwd.parent) else ()),
        ("nearby", walker.walk(Path("/opt"), 4)),
        ("nearby", [Path("/home/linuxbrew/.linuxbrew"), Path("/snap")]),
        ("nearby", walker.walk(home, 3) if _is_private(home) else ()),
    ]
    active = {env.get("CONDA_PREFIX"), env.get("VIRTUAL_ENV")}
    if python and python.prefix not in SYSTEM_PREFIXES:
        active.add(python.prefix)
    active = {os.path.realpath(path) for path in active if path}
    found: dict[str, Prefix] = {}
    for origin, paths in groups:
        for path in paths:
            if os.path.isdir(path) and path != path.parent:
                real = os.path.realpath(path)
                found.setdefault(real, Prefix(path, origin, real in active))
    debug(__name__, "listed %s prefixes; complete: %s", len(found), walker.complete)
    return Prefixes(tuple(found.values()), walker.complete)


def _list_activated(
    env: Mapping[str, str], cwd: Path, python: Interpreter | None
) -> Iterator[Path]:
    for name in sorted(env, key=lambda name: name not in ("CONDA_PREFIX", "VIRTUAL_ENV")):
        named = name == "VIRTUAL_ENV" or _NAMES_A_PREFIX.fullmatch(name)
        if named and not _NOT_A_PREFIX.fullmatch(name):
            for path in split_search_path(name, env, cwd) if env[name].startswith(os.sep) else ():
                yield _find_prefix_above(path)
    if python:
        yield from (Path(p) for p in (python.prefix, python.base_prefix) if p != "/usr")


def _find_prefix_above(path: Path) -> Path:
    """Return the prefix that holds a directory such as lib/cmake/Foo."""
    inner = (
        directory for directory in (path, *path.parents[:3]) if directory.name in _PARTS_OF_A_PREFIX
    )
    return next(inner, path / "lib").parent


def _list_bin_directories(env: Mapping[str, str], cwd: Path) -> list[Path]:
    directories = split_search_path("PATH", env, cwd)
    return [f for f in directories if f.name == "bin" and str(f.parent) not in SYSTEM_PREFIXES]


def _list_nvidia_wheels(python: Interpreter | None) -> Iterator[Path]:
    for site in map(Path, python.package_folders if python else ()):
        yield from (site / "nvidia" / name for name in list_directory(site / "nvidia"))


def _list_packages(python: Interpreter | None) -> Iterator[Path]:
    for site in map(Path, python.package_folders if python else ()):
        yield from (site / name for name in list_directory(site) if name.isidentifier())
        yield from (site / "numpy/_core", site / "numpy/core", site / "cmake/data")


def _list_versioned_installs() -> Iterator[Path]:
    for directory, pattern in _SIDE_BY_SIDE:
        names = [name for name in list_directory(Path(directory)) if re.fullmatch(pattern, name)]
        yield from (Path(directory, name) for name in _sort_newest_first(names))


def _sort_newest_first(names: Iterable[str]) -> list[str]:
    """Sort as `cuda` (the link to the chosen one), `cuda-12.10`, `cuda-12.9`."""

    def key(name: str) -> tuple[str, list[int]]:
        return re.sub(r"[\d._-]+", "", name), [-int(n) for n in re.findall(r"\d{1,9}", name)]

    return sorted(names, key=key)


def _is_private(directory: Path) -> bool:
    """Return False for the root, and for a directory such as /tmp that anyone can write to."""
    try:
        return directory != directory.parent and not directory.stat().st_mode & stat.S_IWOTH
    except OSError:
        return False


class _Walker:
    def __init__(self, deadline: float) -> None:
        self.deadline = deadline
        self.complete = True

    def walk(self, top: Path, depth: int) -> Iterator[Path]:
        """Yield directories breadth first, so that a limit cuts off the least likely ones."""
        queue = deque([(top, 0)])
        for _ in range(_MOST_PER_WALK):
            if not queue or time.monotonic() > self.deadline:
                break
            directory, level = queue.popleft()
            yield directory
            if level < depth and (level == 0 or not directory.is_symlink()):
                queue.extend(
                    (directory / name, level + 1) for name in _list_subdirectories(directory)
                )
        self.complete &= not queue


def _list_subdirectories(directory: Path) -> list[str]:
    try:
        with os.scandir(directory) as entries:
            names = [entry.name for entry in entries if entry.is_dir()]
    except OSError:
        return []
    return _sort_newest_first(
        name
        for name in names
        if name not in _PARTS_OF_A_PREFIX
        and not _NEVER_ENTERED.fullmatch(name)
        and (name in _HIDDEN_PREFIXES or not name.startswith("."))
    )
