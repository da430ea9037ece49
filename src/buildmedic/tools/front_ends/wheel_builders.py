"""The tools that build a project's wheel and install nothing."""

import re
from collections.abc import Mapping, Sequence
from typing import ClassVar

from buildmedic.model import Situation
from buildmedic.tools.front_ends.base import (
    NO_CACHE,
    NO_ISOLATION,
    REINSTALL,
    Constraint,
    Edit,
    FrontEnd,
    NotApplicable,
)


class PypaBuild(FrontEnd):
    name = "build"
    programs = r"pyproject-build|-m build"
    default_command = ("python", "-m", "build")
    owns_environment = False
    takes_directory = True
    options: ClassVar[Mapping[str, tuple[str, ...]]] = {
        NO_ISOLATION: ("--no-isolation",),
        NO_CACHE: (),
        REINSTALL: (),
    }
    config_option = True
    signs = ("* Creating isolated environment", "* Getting build dependencies for")
    isolation_signs = ("build-env-", "Creating isolated environment")
    project_signs = signs

    @classmethod
    def guess_command(cls, situation: Situation, log: str) -> tuple[str, ...]:
        options = []
        if "dependencies for sdist" not in log:
            options.append("--wheel")
        if re.search(r"isolated environment: \w+\+uv", log):
            options.append("--installer=uv")
        if not situation.isolated:
            options.append("--no-isolation")
        return (*cls.default_command, *options)

    @property
    def installer(self) -> str:
        return self.line.option("--installer") or super().installer

    @property
    def isolated(self) -> bool | None:
        return not self.line.has("-n", "--no-isolation") if self.direct else None

    @property
    def installs(self) -> bool:
        return False

    def pass_option(self, option: str) -> list[Edit]:
        if option == NO_ISOLATION and not self.direct:
            raise NotApplicable("--no-isolation cannot be passed through this command")
        return super().pass_option(option)

    def constrain(self, requirement: str) -> list[Edit]:
        """The build's requirements are installed by an ordinary install command."""
        return [Constraint(requirement, (f"{self.installer.upper()}_CONSTRAINT",))]


class BuildmedicBuild(FrontEnd):
    name = "buildmedic-build"
    programs = r"(?:-m )?buildmedic"
    owns_environment = False
    options: ClassVar[Mapping[str, tuple[str, ...]]] = {
        NO_ISOLATION: ("--no-isolation",),
        NO_CACHE: ("--fresh",),
        REINSTALL: (),
    }
    config_option = True

    @classmethod
    def accepts(cls, arguments: Sequence[str]) -> bool:
        return "build" in arguments[:1]

    @property
    def installs(self) -> bool:
        return False


class SetupScript(FrontEnd):
    name = "setup.py"
    programs = r"setup\.py"
    owns_environment = False
    signs = ("running build_ext", "running bdist_wheel", "running egg_info")

    @classmethod
    def guess_command(cls, situation: Situation, log: str) -> tuple[str, ...]:
        return ("pip", "install", NO_ISOLATION, ".") if situation.uses_torch else ()

    @property
    def isolated(self) -> bool | None:
        return False if self.direct else None

    @property
    def installs(self) -> bool:
        return False

    def pass_option(self, option: str) -> list[Edit]:
        return [] if option in (NO_CACHE, REINSTALL) else super().pass_option(option)
