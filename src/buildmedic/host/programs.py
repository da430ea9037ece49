"""Find programs and read variables as a build in a given environment and folder would."""

import os
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path

from buildmedic.model.tomlfile import decode_document


def path_list(variable: str, env: Mapping[str, str], cwd: Path) -> list[Path]:
    """The folders of a search path such as PATH or CPATH."""
    text = env.get(variable, os.defpath if variable == "PATH" else "")
    return [Path(os.path.normpath(cwd / entry)) for entry in text.split(os.pathsep) if entry]


def which(name: str, env: Mapping[str, str], cwd: Path) -> Path | None:
    if os.sep in name:
        return cwd / name if is_program(cwd / name) else None
    found = shutil.which(name, path=os.pathsep.join(map(str, path_list("PATH", env, cwd))))
    return Path(found) if found else None


def is_program(path: Path) -> bool:
    return os.path.isfile(path) and os.access(path, os.X_OK)


def split_words(text: str) -> list[str]:
    """As a shell would, or at blanks if the quotes do not pair up."""
    try:
        return shlex.split(text)
    except ValueError:
        return text.split()


def names_in(folder: Path) -> list[str]:
    """Sorted; empty for a folder that is absent or closed to us."""
    try:
        return sorted(os.listdir(folder))
    except (OSError, ValueError):
        return []


def text_of(path: Path, limit: int = 1 << 20) -> str:
    """The start of a regular file, however it was saved; empty if it cannot be read."""
    try:
        if not os.path.isfile(path):
            return ""
        with path.open("rb") as file:
            return decode_document(file.read(limit))
    except OSError:
        return ""
