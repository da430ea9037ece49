"""What a plan does once, before the build command. `repair.execution` performs each."""

from pathlib import Path
from typing import NamedTuple

from buildmedic.tools.settings_file import Setting

Commands = tuple[tuple[str, ...], ...]


class InstallSystemPackages(NamedTuple):
    platform: str
    """A key of `PACKAGE_MANAGERS`."""
    program: tuple[str, ...]
    """The words before the package names."""
    names: tuple[str, ...]


class InstallCondaPrefix(NamedTuple):
    """Make a directory of the user's own that holds some of conda-forge's packages."""

    prefix: Path
    argv: tuple[str, ...]


class InstallPythonPackages(NamedTuple):
    commands: Commands
    """The last one installs, and ends with the requirements."""
    uninstall: tuple[str, ...]
    """The words before the names, for undoing it."""
    install: tuple[str, ...]


class FetchSubmodules(NamedTuple):
    argv: tuple[str, ...]


class MakeDirectory(NamedTuple):
    path: str


class MakeLink(NamedTuple):
    """Make a symbolic link in a directory of our own."""

    path: Path
    target: Path


class EditSettings(NamedTuple):
    settings: tuple[Setting, ...]
    """All are for one file."""
    old: str | None
    new: str | None
    """Both texts are None if the file was not read."""


class SetAside(NamedTuple):
    """Rename a stale lock or record to `aside`, for good."""

    path: Path
    aside: Path
    is_lock: bool = False


class RenewCMakeCache(NamedTuple):
    """Start a new cache that keeps the user's options, and rename the old one to `aside`."""

    cache: Path
    aside: Path
    configure: tuple[str, ...]


class UpdateCMakeCache(NamedTuple):
    cache: Path
    values: tuple[tuple[str, str], ...]
    place: tuple[str, ...]
    """The arguments that give cmake this build directory; none if the build itself creates it."""


class AppendToCMakeCache(NamedTuple):
    """For a cache that was not read."""

    cache: str
    entries: tuple[str, ...]
    flag: str


class DiscardProducts(NamedTuple):
    """Move compiled files out of the way, so that the build makes them again."""

    paths: tuple[Path, ...]
    by_hand: tuple[Path, ...]
    """Those that the builder would keep despite a new flag."""


class Origin(NamedTuple):
    """Sources that a command builds."""

    directory: Path
    package: str = ""
    """The name of a dependency, whose `directory` is our copy of what the installer unpacked."""


class PatchSources(NamedTuple):
    """Copy the sources and edit the copy. If both are the same directory, it is not the user's."""

    source: Path
    copy: Path
    patch: Path
    files: tuple[tuple[str, bytes, bytes], ...]
    """Each edited file's relative path, with its old and new content."""


class Pause(NamedTuple):
    seconds: float


Operation = (
    InstallSystemPackages
    | InstallCondaPrefix
    | InstallPythonPackages
    | FetchSubmodules
    | MakeDirectory
    | MakeLink
    | EditSettings
    | SetAside
    | RenewCMakeCache
    | UpdateCMakeCache
    | AppendToCMakeCache
    | DiscardProducts
    | PatchSources
    | Pause
)
INSTALLS = (InstallSystemPackages, InstallPythonPackages, InstallCondaPrefix)
