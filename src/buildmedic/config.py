"""Read a project's `[tool.buildmedic]` table from the nearest pyproject.toml."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from buildmedic.catalog import Catalog, load
from buildmedic.formats.toml import decode_document, read_toml
from buildmedic.model import BuildmedicError, StrPath, UsageError

# Every key that the table may hold. The command that owns one reads it through `Settings`.
KEYS = (
    "rules",
    "ignore",
    # Those of `build`.
    *("source", "python", "out", "work-dir", "wheelhouse", "installer", "jobs", "timeout"),
    *("fresh", "verbose", "fix", "yes", "allow-install", "allow-patch"),
    *("no-isolation", "config-setting"),
    *("build-command", "build-requires", "wheel-dir", "no-repair", "exclude-library"),
    *("bundle-library", "expect", "expect-cuda", "optional", "test", "test-requires", "retries"),
    *("test-extra", "test-group", "cibuildwheel", "sdist", "format", "output", "job", "db"),
)

_OUR_TABLE = (
    r"""(?m)^[ \t]*(?:\[+[ \t]*)?(?:["']?tool["']?[ \t]*\.[ \t]*["']?buildmedic["']?[ \t]*[\].=]"""
    r"""|["']?buildmedic["']?[ \t]*(?:\.|=[ \t]*\{))"""
)


class ProjectSettings(NamedTuple):
    """The table, with readers that name the file and the key of a wrong value."""

    file: Path | None
    table: Mapping[str, Any]

    def refuse(self, key: str, reason: str) -> NoReturn:
        raise UsageError(f"{self.file}: tool.buildmedic.{key}: {reason}")

    def texts(self, key: str) -> tuple[str, ...]:
        value = self.table.get(key, [])
        if isinstance(value, str):
            value = [value]
        if not isinstance(value, list) or not all(isinstance(v, str) and v for v in value):
            self.refuse(key, "must be a string or a list of strings, none of them empty")
        return tuple(value)

    def paths(self, key: str) -> tuple[Path, ...]:
        """Relative to the file that names them, wherever the command was started."""
        return tuple(self.file.parent / text for text in self.texts(key)) if self.file else ()


def read_settings(cwd: StrPath | None = None) -> ProjectSettings:
    """Empty where the nearest pyproject.toml has no table of ours, even if it is broken."""
    file = _nearest_pyproject(cwd)
    if file is None or not _has_our_table(file):
        return ProjectSettings(None, {})
    tool = read_toml(file).get("tool")
    table = tool.get("buildmedic", {}) if isinstance(tool, dict) else {}
    if not isinstance(table, dict):
        raise UsageError(f"{file}: tool.buildmedic: must be a table, written [tool.buildmedic]")
    settings = ProjectSettings(file, table)
    for key in table:
        if key not in KEYS:
            from difflib import get_close_matches

            close = get_close_matches(key, KEYS, n=1)
            hint = f"did you mean '{close[0]}'?" if close else f"the keys are {', '.join(KEYS)}"
            settings.refuse(key, f"unknown key; {hint}")
    return settings


def load_configured_catalog(
    rules: Iterable[StrPath] = (), ignore: Iterable[str] = (), cwd: StrPath | None = None
) -> Catalog:
    """Our problems, then the project's, then those of `rules`. The last of an id wins."""
    settings = read_settings(cwd)
    for path in settings.paths("rules"):
        if not os.path.exists(path):
            settings.refuse("rules", f"{path} does not exist")
    catalog = load([*settings.paths("rules"), *rules])
    for name in settings.texts("ignore"):
        try:
            catalog[name]
        except BuildmedicError as error:
            settings.refuse("ignore", str(error))
    return catalog.extended(ignore=[*settings.texts("ignore"), *ignore])


def _nearest_pyproject(cwd: StrPath | None) -> Path | None:
    try:
        start = Path(os.path.abspath(cwd or os.curdir))
    except OSError:  # The working folder was deleted, as build folders often are.
        return None
    files = (folder / "pyproject.toml" for folder in (start, *start.parents))
    return next(filter(os.path.isfile, files), None)


def _has_our_table(file: Path) -> bool:
    """Judged without parsing: a broken pyproject.toml may be the very failure to explain."""
    try:
        text = decode_document(file.read_bytes())
    except OSError:
        return False
    return "buildmedic" in text and bool(re.search(_OUR_TABLE, text))
