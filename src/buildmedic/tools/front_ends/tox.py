"""tox 4. It hides most variables from the installer that it runs."""

import re
from collections.abc import Mapping, Sequence
from typing import ClassVar

from buildmedic.model import Situation
from buildmedic.tools.front_ends.base import (
    REINSTALL,
    Constraint,
    Edit,
    FrontEnd,
    NotApplicable,
    ReplaceCommand,
)

_ALWAYS_PASSED = r"PIP_\w+|UV_\w+|CC|CXX|C(?:PP)?FLAGS|LDFLAGS|LD_LIBRARY_PATH|PKG_CONFIG\w*|TMPDIR"


class Tox(FrontEnd):
    name = "tox"
    programs = r"(?:-m )?tox"
    default_command = ("tox",)
    settings_files = ("tox.ini", "tox.toml", "pyproject.toml")
    lists_requirements = True
    options: ClassVar[Mapping[str, tuple[str, ...]]] = {REINSTALL: ("--recreate",)}
    signs = (": install_deps> ", ": install_package", "evaluation failed :(", ".pkg: ")
    isolation_signs = (".pkg: ",)
    environment_line = r"(?m)^\s*(\w[\w.-]*): FAIL "
    project_signs = ("packaging backend failed",)

    @classmethod
    def guess_command(cls, situation: Situation, log: str) -> tuple[str, ...]:
        return ("tox", "-e", situation.environment) if situation.environment else ("tox",)

    @property
    def runner(self) -> tuple[str, ...]:
        chosen = (
            self.situation.environment or self.line.option("-e") or self.env.get("TOXENV") or "py"
        )
        config = self.line.option("-c", "--conf")
        options = ("-e", chosen.split(",")[0], *(("-c", config) if config else ()))
        return (*self.program, "exec", *options, "--skip-env-install", "--")

    def pass_variable(self, name: str) -> list[Edit]:
        if name == "PATH" or re.fullmatch(_ALWAYS_PASSED, name):
            return []
        if not self.direct:
            raise NotApplicable(f"add {name} to pass_env in {self.settings_file}")
        tables = ["testenv", "pkgenv"]
        if self.settings_file != "tox.ini":
            prefix = "tool.tox." if self.settings_file == "pyproject.toml" else ""
            tables = [f"{prefix}env_run_base", f"{prefix}env_pkg_base"]
        overrides = (f"--override={table}.pass_env+={name}" for table in tables)
        return [ReplaceCommand(self.line.add(*overrides))]

    def constrain(self, requirement: str) -> list[Edit]:
        if self.situation.audience != "developer":
            return super().constrain(requirement)
        # The project's own build environment is filled by an ordinary install command.
        return [Constraint(requirement, (f"{self.installer.upper()}_CONSTRAINT",))]

    def supply(self, requirements: Sequence[str], backend: Sequence[str]) -> list[Edit]:
        if (
            requirements
            and self.situation.audience == "developer"
            and not self.situation.requirement
        ):
            return self.declare(requirements)
        return super().supply(requirements, backend)
