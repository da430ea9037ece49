"""Ask the user's own installer whether its index has a later release of a package.

Neither question downloads a source archive, so none of the package's code runs.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from buildmedic.process import capture
from buildmedic.tools.front_ends.base import FrontEnd, LaterRelease

_SECONDS = 20


@dataclass(frozen=True, slots=True)
class PackageIndex:
    front_end: type[FrontEnd]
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
        return self.front_end.find_later_release(self._ask, name, str(release), self.python)

    def _ask(self, words: Sequence[str], stdin: str) -> str:
        env = {**self.env, "UV_NO_WRAP": "1", "NO_COLOR": "1", "PIP_NO_INPUT": "1"}
        argv = [*self.program, *words, *self.options]
        done = capture(argv, env=env, cwd=self.cwd, stdin=stdin, timeout=_SECONDS)
        return done.stdout + done.stderr
