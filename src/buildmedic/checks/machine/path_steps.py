"""Make the steps that put a directory on a search path, both for the build and at run time.

They set the compiler's own variables, such as CPATH, and not CFLAGS. Those reach every compile
whatever the builder does with flags, and do not replace the builder's default flags.
"""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from buildmedic.binaries.byte_range import BinaryError
from buildmedic.binaries.cpu_architectures import host_architecture
from buildmedic.binaries.elf import read_elf
from buildmedic.binaries.elf_dynamic import Dynamic
from buildmedic.binaries.loader_paths import SystemPaths, read_system_paths
from buildmedic.host.files import list_directory
from buildmedic.host.machine import Machine
from buildmedic.model import BuildmedicError, Step

# Putting another one of these first would change what is built, or what it is built for.
_TOOLCHAIN_PROGRAMS = re.compile(r"python3?|pip3?|cc|gcc|c\+\+|g\+\+|ld|as")


def can_be_path_entry(directory: Path) -> bool:
    return os.pathsep not in str(directory)


def make_prepend_steps(variable: str, directory: Path, machine: Machine) -> list[Step]:
    steps = [Step("prepend-path", variable, str(directory))]
    if machine.situation.builder == "bazel":
        # Bazel hides the environment from its actions, and from its probe of the compiler.
        options = ("--action_env", "--repo_env")
        steps += [Step("add-argument", "bazel", f"{option}={variable}") for option in options]
    return steps


def make_link_steps(library: Path, machine: Machine) -> list[Step]:
    return make_prepend_steps("LIBRARY_PATH", library.parent, machine) + make_rpath_steps(library)


def make_unversioned_steps(libraries: Sequence[Path]) -> list[Step]:
    """Return the steps that let `-lNAME` find each libNAME.so.N, as in NVIDIA's wheels."""
    steps = [Step("link-library", f"{f.name.partition('.so')[0]}.so", str(f)) for f in libraries]
    return list(dict.fromkeys([*steps, *(s for f in libraries for s in make_rpath_steps(f))]))


def make_rpath_steps(library: Path) -> list[Step]:
    """Return the steps that set an RPATH. Without one the link succeeds, but loading fails."""
    directory = library.parent
    defaults = map(os.path.realpath, read_loader_paths().defaults)
    if (
        library.suffix == ".a"
        or directory.name == "stubs"
        or os.path.realpath(directory) in defaults
    ):
        return []
    # LD_RUN_PATH reaches a Makefile that ignores LDFLAGS, but ld drops it once any -rpath is given.
    steps = [Step("prepend-path", "LD_RUN_PATH", str(directory))]
    if re.fullmatch(r"[\w./+@=-]+", str(directory)):
        steps.append(Step("append-flag", "LDFLAGS", f"-Wl,-rpath,{directory}"))
    if _needs_a_neighbour(library):
        # An RPATH also serves the library's own dependencies. The default, RUNPATH, does not.
        steps.append(Step("append-flag", "LDFLAGS", "-Wl,--disable-new-dtags"))
    return steps


def _needs_a_neighbour(library: Path) -> bool:
    """Return whether it needs a library beside it, and has no search path to find that."""
    try:
        dynamic = Dynamic(read_elf(str(library)))
    except (BinaryError, OSError):
        return False
    has_path = dynamic.rpath or dynamic.runpath
    return not has_path and any((library.parent / name).exists() for name in dynamic.needed)


def make_path_steps(directory: Path, machine: Machine) -> list[Step]:
    """Put a directory first on PATH, or last if it would hide the user's Python or compiler."""
    theirs = filter(_TOOLCHAIN_PROGRAMS.fullmatch, list_directory(directory))
    targeted = machine.python and Path(machine.python.executable).parent == directory
    if not targeted and any(machine.which(name) for name in theirs):
        return [
            Step("set", "PATH", f"{machine.env.get('PATH', os.defpath)}{os.pathsep}{directory}")
        ]
    return [Step("prepend-path", "PATH", str(directory))]


def read_loader_paths() -> SystemPaths:
    architecture = host_architecture()
    return read_system_paths(architecture) if architecture else SystemPaths()


def is_native(library: Path) -> bool:
    """Return False for an ELF file of another architecture. Archives and linker scripts pass."""
    try:
        return host_architecture() in (None, read_elf(library).architecture)
    except (BuildmedicError, OSError):
        return True


def find_first_file(directories: Iterable[Path], *names: str) -> Path | None:
    files = (directory / name for directory in directories for name in names)
    return next((file for file in files if os.path.isfile(file)), None)
