"""Ask the user's own installer whether its index has a later release of a package.

Neither question downloads a source archive, so none of the package's code runs.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from packaging.version import InvalidVersion, Version

from buildmedic.process import capture

_SECONDS = 20


@dataclass(frozen=True, slots=True)
class LaterRelease:
    exists: bool
    release: str = ""
    """The newest, if the installer says."""
    wheel: bool = False
    """That release has a wheel for this Python and machine."""


@dataclass(frozen=True, slots=True)
class PackageIndex:
    tool: str
    """pip or uv."""
    program: tuple[str, ...]
    """The command that starts it."""
    options: tuple[str, ...]
    """The options of the user's command that choose an index."""
    env: Mapping[str, str]
    cwd: Path
    python: str
    """The target interpreter."""

    def later_than(self, name: str, release: Version) -> LaterRelease | None:
        """Search for a later release. Return None if there is no clear answer, as when offline."""
        return (
            self._query_uv(name, release) if self.tool == "uv" else self._query_pip(name, release)
        )

    def _ask(self, *words: str, stdin: str = "") -> str:
        env = {**self.env, "UV_NO_WRAP": "1", "NO_COLOR": "1", "PIP_NO_INPUT": "1"}
        argv = [*self.program, *words, *self.options]
        done = capture(argv, env=env, cwd=self.cwd, stdin=stdin, timeout=_SECONDS)
        return done.stdout + done.stderr

    def _query_uv(self, name: str, release: Version) -> LaterRelease | None:
        quiet = ("--no-header", "--no-annotate", "--no-deps", "--only-binary", ":all:")
        said = self._ask(
            "pip", "compile", "-", *quiet, "--python", self.python, stdin=f"{name}>{release}\n"
        )
        if found := re.search(r"(?m)^[\w.-]+==(\d[\w.!+]*)$", said):
            return LaterRelease(True, found[1], wheel=True)
        if re.search(r"no (?:usable wheels|wheels with a matching)", said):
            return LaterRelease(True)
        if re.search(rf"Because only \S+[<=]={re.escape(str(release))} is available", said):
            return LaterRelease(False)
        return None

    def _query_pip(self, name: str, release: Version) -> LaterRelease | None:
        """List releases with an impossible requirement: `pip index` ignores --only-binary."""
        impossible = ("download", "--no-deps", f"{name}>1,<1")
        wheels = _parse_versions(self._ask(*impossible, "--only-binary", ":all:"))
        if wheels and max(wheels) > release:
            return LaterRelease(True, str(max(wheels)), wheel=True)
        every = _parse_versions(self._ask(*impossible))
        if release not in every:
            return None
        return LaterRelease(True, str(max(every))) if max(every) > release else LaterRelease(False)


def _parse_versions(said: str) -> list[Version]:
    found = re.search(r"\(from versions: ([^)]*)\)", said)
    versions = (parse_release(text) for text in (found[1].split(", ") if found else ()))
    return [version for version in versions if version and not version.is_prerelease]


def parse_release(text: str) -> Version | None:
    try:
        return Version(text)
    except InvalidVersion:
        return None
