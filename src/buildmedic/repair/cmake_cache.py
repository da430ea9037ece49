"""Read and update a CMakeCache.txt, which stops reading the environment once it exists."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from buildmedic.repair.storage import write_whole

NAME = "CMakeCache.txt"
_ENTRY = re.compile(r"(?m)^([\w.+-]+):(\w+)=(.*?)\r?$")
_OPTION_TYPES = ("BOOL", "STRING", "UNINITIALIZED")
_FOUND = "COMPILER|MAKE_PROGRAM"

# What `options` keeps, as a script for `sed -E`.
OPTIONS_IN_SED = f"/^[^:]*({_FOUND})/d; /^[^#:]+:({'|'.join(_OPTION_TYPES)})=/!d"


def _text(cache: Path) -> str:
    try:
        return os.fsdecode(cache.read_bytes())
    except OSError:
        return ""


def entries(cache: Path) -> dict[str, str]:
    return {name: value for name, _, value in _ENTRY.findall(_text(cache))}


def update(cache: Path, values: Mapping[str, str | None]) -> None:
    """As `cmake -D` and `-U` do. The next build sees the newer file, and configures again."""
    old = text = _text(cache)
    for name, value in values.items():
        found = next((entry for entry in _ENTRY.finditer(text) if entry[1] == name), None)
        if found and value is None:
            text = text[: found.start()] + text[found.end() + 1 :]
        elif found:
            text = f"{text[: found.start(3)]}{value}{text[found.end(3) :]}"
        elif value is not None:
            text += f"{name}:STRING={value}\n"
    if old and text != old:
        write_whole(cache, os.fsencode(text), cache.stat().st_mode & 0o777)


def options(cache: Path) -> str:
    """The text of a new cache that keeps the user's choices, and nothing that CMake found."""
    kept = (
        entry[0]
        for entry in _ENTRY.finditer(_text(cache))
        if entry[2] in _OPTION_TYPES and not re.search(_FOUND, entry[1])
    )
    return "".join(f"{line}\n" for line in kept)
