"""Survey each sdist while an installer builds it: pip deletes the directory before it exits."""

import contextlib
import os
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from buildmedic.model import InputError
from buildmedic.model.debug import suppress_errors
from buildmedic.process.tree import Process

if TYPE_CHECKING:
    from buildmedic.host.declared_extensions import Declarations
    from buildmedic.host.source_survey import SourceSurvey

_MOST_SURVEYS = 50
_SECONDS = 1
_BUILD_FILES = ("setup.py", "pyproject.toml")


class SdistWatcher:
    def __init__(self, keep: Callable[[Path, "Declarations"], None] | None = None) -> None:
        """`keep` is called with each project's directory, while that still exists."""
        self._keep = keep
        self.surveys: list[SourceSurvey] = []
        self.declarations: list[Declarations] = []
        """Also of what was cloned from a repository, which has no PKG-INFO."""
        self._directories: set[str] = set()

    def sample(self, processes: Iterable[Process]) -> None:
        """A build backend runs in the sdist's top directory."""
        for process in processes:
            with contextlib.suppress(OSError):
                if process.name.startswith(("python", "pypy")):
                    self._visit(os.readlink(f"/proc/{process.pid}/cwd"))

    def _visit(self, directory: str) -> None:
        if directory in self._directories or len(self.surveys) >= _MOST_SURVEYS:
            return
        self._directories.add(directory)
        if any(os.path.isfile(os.path.join(directory, name)) for name in _BUILD_FILES):
            from buildmedic.host.declared_extensions import read_declarations
            from buildmedic.host.project import read_project
            from buildmedic.sources.intent import read_intent
            from buildmedic.sources.tree import SourceTree

            with (
                suppress_errors(__name__, "reading the build files"),
                contextlib.suppress(InputError),
            ):
                self.declarations.append(read_declarations(read_project(Path(directory))))
                if self._keep:
                    self._keep(Path(directory), self.declarations[-1])
                intent = read_intent(SourceTree(Path(directory)), time.monotonic() + _SECONDS)
                self.declarations[-1] = replace(self.declarations[-1], intent=intent)
        if os.path.isfile(os.path.join(directory, "PKG-INFO")):
            from buildmedic.host.source_survey import survey_sources

            with suppress_errors(__name__, "the source survey"):
                self.surveys += filter(None, [survey_sources(Path(directory))])
