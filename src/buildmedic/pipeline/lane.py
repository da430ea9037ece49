"""The state that the steps share while they build for one interpreter."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from buildmedic.checks.runs.run_result import ChangeRecord
from buildmedic.host.files import hash_file, remove
from buildmedic.host.interpreters import Interpreter
from buildmedic.host.project import Project
from buildmedic.host.snapshot import Snapshot
from buildmedic.model import Finding, Report, Severity
from buildmedic.pipeline.cibuildwheel import CibuildwheelSettings
from buildmedic.pipeline.executor import Executor, StepResult
from buildmedic.pipeline.installer import Environment, Installer
from buildmedic.pipeline.options import Options
from buildmedic.pipeline.step_cache import StepCache, hash_machine
from buildmedic.pipeline.test_needs import TestNeeds

# With these set, a check could import something that the wheel's users do not have.
_LEAKS = ("PYTHONPATH", "PYTHONHOME", "PYTHONSTARTUP", "PYTHONUSERBASE")


class AuditedBinary(NamedTuple):
    file: str
    init_functions: Sequence[str]
    needed: Sequence[str]


@dataclass
class Lane:
    """The state of one interpreter's build. Each step's `restore` fills in what it found."""

    label: str
    """Such as "3.12" or "3.13t"."""
    python: Interpreter
    directory: Path
    installer: Installer
    options: Options
    env: dict[str, str]
    project: Project
    snapshot: Snapshot
    test_needs: TestNeeds
    cibuildwheel: CibuildwheelSettings | None
    results: dict[str, StepResult] = field(default_factory=dict)
    wheel: Path | None = None
    """The latest wheel that a step made or chose."""
    wheel_digest: str = ""
    sdist: Path | None = None
    """With --sdist, what the wheel is built from."""
    safe_jobs: int | None = None
    isolated: bool = True
    """False also when a fix turned isolation off."""
    suspect: bool = False
    """The build passed, but its log says that it skipped something."""
    changes: Sequence[ChangeRecord] = ()
    """What --fix changed to make the wheel."""
    unchecked: Sequence[str] = ()
    """What the check of the wheel could not examine."""
    binaries: Sequence[AuditedBinary] = ()
    gpu_targets: Sequence[str] = ()
    published: Path | None = None
    finished: bool = False

    @cached_property
    def cache(self) -> StepCache:
        return StepCache(self.directory / "passed")

    @cached_property
    def machine(self) -> str:
        sees_packages = self.options.no_isolation or self.options.fix
        commands = self.options.build_command or "", self.options.test or ""
        text = "\n".join([self.snapshot.build_text, *commands])
        return hash_machine(self.python, self.env, text, with_packages=sees_packages)

    @property
    def preparation(self) -> tuple[str, ...]:
        """The hooks and variables that cibuildwheel's settings put before the build."""
        settings = self.cibuildwheel
        return (
            (settings.environment, settings.before_all, settings.before_build) if settings else ()
        )

    @property
    def tree(self) -> Path:
        """The copy of the source that is built. Its path is fixed, for compiler caches."""
        return self.directory / "tree"

    def hide_tree(self) -> None:
        """Remove the build tree so that no import can use it. Keep it if an audit may need it."""
        if self.options.bundle_library and self.tree.exists():
            remove(self._hidden_tree)
            self.tree.rename(self._hidden_tree)
        remove(self.tree)

    def restore_tree(self) -> None:
        if self._hidden_tree.exists() and not self.tree.exists():
            self._hidden_tree.rename(self.tree)

    @property
    def _hidden_tree(self) -> Path:
        return self.directory / "parked-tree"

    @property
    def verified(self) -> bool:
        return self.finished and all(r.status != "failed" for r in self.results.values())

    def needs_library(self, pattern: re.Pattern[str]) -> bool:
        """Return whether a binary of the audited wheel links against a library of such a name."""
        return any(pattern.fullmatch(name) for binary in self.binaries for name in binary.needed)

    def use_wheel(self, directory: str, name: str, digest: str) -> bool:
        """Select a wheel that a step saved. Return False if it is gone or has changed."""
        wheel = self.directory / directory / name
        if not wheel.is_file() or hash_file(wheel) != digest:
            return False
        self.wheel, self.wheel_digest = wheel, digest
        return True

    def select_findings(self, findings: Iterable[Finding], *severities: Severity) -> list[Finding]:
        """Return the findings of these severities that the user does not ignore."""
        ignored = self.options.ignore
        return [f for f in findings if f.severity in severities and f.problem not in ignored]

    def clean_env(self, environment: Environment) -> dict[str, str]:
        """Return the user's variables, without those that lead to the source or the build."""
        env = {name: value for name, value in self.env.items() if name not in _LEAKS}
        directories = env.pop("LD_LIBRARY_PATH", "").split(os.pathsep)
        if kept := [f for f in directories if os.path.isabs(f) and not self.is_in_build(f)]:
            env["LD_LIBRARY_PATH"] = os.pathsep.join(kept)
        return {**environment.activate(env), "PYTHONNOUSERSITE": "1"}

    def is_in_build(self, path: str) -> bool:
        real = Path(os.path.realpath(path))
        # A project's own environment is often inside its directory.
        if any(real.is_relative_to(os.path.realpath(p)) for p in self._prefixes):
            return False
        return real.is_relative_to(self.tree) or real.is_relative_to(self.snapshot.project)

    @property
    def _prefixes(self) -> list[str]:
        prefixes = (self.python.prefix, self.python.base_prefix)
        inside = self.snapshot.project
        return [prefix for prefix in prefixes if Path(prefix).resolve().is_relative_to(inside)]


class BuildStep(NamedTuple):
    name: str
    inputs: Callable[[Lane], object]
    """Everything that its result depends on, apart from the machine."""
    perform: Callable[[Lane, Executor], Report]
    """Raises `StepFailed`."""
    restore: Callable[[Lane, Any], bool] = lambda lane, saved: True
    """Loads its saved `details`, a `TypedDict` of its own, into the lane.

    Returns False if the files that they name are gone.
    """
