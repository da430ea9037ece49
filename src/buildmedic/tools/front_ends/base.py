"""What every front end answers, with the defaults of a tool that runs pip or uv inside it.

A front end does no I/O. It answers with edits, and the planner turns those into a plan.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, NamedTuple

from buildmedic.model import Situation
from buildmedic.tools.command_line import CommandLine
from buildmedic.tools.settings_file import Setting
from buildmedic.tools.shell import Assignment

NO_ISOLATION = "--no-build-isolation"
NO_CACHE = "--no-cache-dir"
REINSTALL = "--force-reinstall"
NO_DEPS = "--no-deps"

# pip's options as variables. pip reads its "no" options inverted, so 0 turns isolation off.
_VARIABLES = {
    "pip": {
        NO_ISOLATION: Assignment("PIP_NO_BUILD_ISOLATION", "0"),
        NO_CACHE: Assignment("PIP_NO_CACHE_DIR", "1"),
        REINSTALL: Assignment("PIP_FORCE_REINSTALL", "1"),
        "--use-pep517": Assignment("PIP_USE_PEP517", "1"),
    },
    "uv": {
        NO_ISOLATION: Assignment("UV_NO_BUILD_ISOLATION", "1"),
        NO_CACHE: Assignment("UV_NO_CACHE", "1"),
    },
}
FALSE_WORDS = ("0", "false", "f", "no", "n", "off")
_TRUE_WORDS = ("1", "true", "t", "yes", "y", "on")
# From this release, PIP_CONSTRAINT is no longer meant to reach the build environment.
_BUILD_CONSTRAINT_SINCE = (25, 3)


class NotApplicable(Exception):
    """A fix cannot be applied to this build. The message, if any, tells the user why."""


class Unsupported(NotApplicable):
    """The front end has no such setting, so the fix is not shown either."""


class ReplaceCommand(NamedTuple):
    """Run this command in place of the build's."""

    argv: tuple[str, ...]
    installs: bool = False
    """It installs packages that the user did not ask for."""


class Constraint(NamedTuple):
    """Write the requirement to a file, and add that file to these variables."""

    requirement: str
    variables: tuple[str, ...]


class Install(NamedTuple):
    """Install these into the target environment first."""

    requirements: tuple[str, ...]
    options: tuple[str, ...] = ()


class LaterRelease(NamedTuple):
    exists: bool
    release: str = ""
    """The newest, if the installer says."""
    wheel: bool = False
    """That release has a wheel for this Python and machine."""


# Runs the installer with these arguments and this input, and returns all that it printed.
Ask = Callable[[Sequence[str], str], str]
Edit = ReplaceCommand | Assignment | Constraint | Install | Setting


def is_isolation_off(env: Mapping[str, str], installer: str = "") -> bool:
    """Whether a variable turns isolation off for this installer, or for either of pip and uv."""
    for_pip = env.get("PIP_NO_BUILD_ISOLATION", "").lower() in FALSE_WORDS
    for_uv = env.get("UV_NO_BUILD_ISOLATION", "").lower() in _TRUE_WORDS
    return {"pip": for_pip, "uv": for_uv}.get(installer, for_pip or for_uv)


def split_requirement(requirement: str) -> tuple[str, str]:
    """Return the name in lower case, and the version specifier."""
    name = re.split(r"[^\w.-]", requirement, maxsplit=1)[0]
    return name.lower(), requirement[len(name) :].strip()


class FrontEnd:
    name: ClassVar[str] = ""
    programs: ClassVar[str] = ""
    """A pattern for the program's name, or for `-m MODULE`."""
    default_command: ClassVar[tuple[str, ...]] = ()
    """The command to suggest when only a log is known."""
    own_installer: ClassVar[str] = ""
    """Empty if it runs pip or uv."""
    owns_environment: ClassVar[bool] = True
    """It creates the target environment, so that is not the `python` on PATH."""
    always_isolates: ClassVar[bool] = False
    """Unless told not to. Old pip decides by package, so only its log can say."""
    builds_directory: ClassVar[bool] = True
    """It may build the project in the working directory without naming it."""
    settings_files: ClassVar[tuple[str, ...]] = ()
    options: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    """Its own spelling of pip's options."""
    config_option: ClassVar[bool] = False
    """It takes `-C` for the build backend."""
    install_verb: ClassVar[tuple[str, ...]] = ()
    """The words after which it takes the arguments of `pip install`, if it does."""
    takes_directory: ClassVar[bool] = False
    """Its command can name a directory of sources, and so a patched copy."""
    gets_pythons: ClassVar[bool] = False
    """It downloads an interpreter that is not installed."""
    lists_requirements: ClassVar[bool] = False
    """Each run installs what its settings file lists, which undoes a release changed by hand."""
    takes_pip_commands: ClassVar[bool] = False
    """A `pip` command that is written for no front end in particular is right as it stands."""
    script_command: ClassVar[str] = ""
    """A pattern that shows a shell script to run its installer."""

    signs: ClassVar[tuple[str, ...]] = ()
    """Texts that show it in a log."""
    isolation_signs: ClassVar[tuple[str, ...]] = ()
    wrapper_errors: ClassVar[tuple[str, ...]] = ()
    """How lines start that only announce a failed build, whose output follows."""
    project_signs: ClassVar[tuple[str, ...]] = ()
    """Texts that show that the failing build is that of the project itself."""
    environment_line: ClassVar[str] = ""
    """A pattern whose last group is the target environment's name or prefix."""
    package_line: ClassVar[tuple[str, str] | None] = None
    """A literal, and a pattern with the groups `name`, `version` and `path`, for a failed build."""
    failed_package: ClassVar[str] = ""
    """A pattern whose group is each package that its closing errors name."""

    def __init__(
        self,
        line: CommandLine,
        env: Mapping[str, str],
        situation: Situation,
        read: Callable[[str], str | None] = lambda name: None,
    ) -> None:
        """`read` returns the text of a project's file, or None if that is unknown."""
        self.line, self.env, self.situation, self.read = line, env, situation, read
        self.direct = line.tool == self.name
        """False if a script runs the tool, so that only variables and files reach it."""

    @classmethod
    def accepts(cls, arguments: Sequence[str]) -> bool:
        return True

    @classmethod
    def wrote(cls, log: str) -> bool:
        """Whether a log that holds one of the `signs` really is this tool's."""
        return True

    @classmethod
    def guess_command(cls, situation: Situation, log: str) -> tuple[str, ...]:
        return cls.default_command

    def describe(self, situation: Situation) -> Situation:
        """Return the situation with what the command itself shows."""
        return situation._replace(
            front_end=self.name,
            installer=self.own_installer,
            isolated=self.isolated,
            settings_file=self.settings_file,
        )

    @property
    def program(self) -> tuple[str, ...]:
        return self.line.program if self.direct else self.default_command[:1]

    @property
    def assumed_command(self) -> tuple[str, ...]:
        """The command to give an option to, when a log does not show which package failed."""
        return self.default_command if self.owns_environment else (*self.pip("install", ".")[-1],)

    @property
    def installer(self) -> str:
        return self.own_installer or ("uv" if self.situation.installer == "uv" else "pip")

    @property
    def settings_file(self) -> str:
        known = (name for name in self.settings_files if self.read(name))
        return next(known, self.situation.settings_file or "".join(self.settings_files[:1]))

    @property
    def isolated(self) -> bool | None:
        """What the command and its variables say. None leaves it to the log."""
        off = self.options.get(NO_ISOLATION, ())
        if self.line.has(NO_ISOLATION, *off) or is_isolation_off(self.env, self.installer):
            return False
        return None

    @property
    def installs(self) -> bool:
        """Whether the command installs what it builds."""
        return True

    @property
    def pythons(self) -> list[str]:
        """Paths or names of the target interpreter or its environment, the likeliest first."""
        return []

    @property
    def runner(self) -> tuple[str, ...]:
        """The words that run a program in the target environment."""
        return ()

    @property
    def is_target_pip(self) -> bool:
        """Whether the command is the target environment's own pip, so that its version is known."""
        return False

    @property
    def outside_installer(self) -> tuple[str, ...]:
        """The program that installs into the target environment, if that is not its own pip."""
        return ()

    @property
    def hides_pip(self) -> bool:
        """Whether a pip may run that `show_output` cannot reach."""
        return True

    @classmethod
    def find_later_release(
        cls, ask: Ask, name: str, release: str, python: str
    ) -> LaterRelease | None:
        """Ask the index, without downloading sources. Return None if there is no clear answer."""
        return None

    def pip(self, *arguments: str) -> list[tuple[str, ...]]:
        """Return the commands that do in the target environment what `pip ARGUMENTS` would."""
        return [(*self.runner, *(("python", "-m") if self.runner else ()), "pip", *arguments)]

    def install_with_python(
        self, python: str, directory: str, arguments: Sequence[str]
    ) -> list[tuple[str, ...]]:
        """Return the commands that make an environment in `directory`, and install into it."""
        return [(python, "-m", "venv", directory), ("python", "-m", "pip", "install", *arguments)]

    def pin(self, requirements: Sequence[str]) -> list[tuple[str, ...]]:
        """Return the commands that add these to the project's requirements, if it has any."""
        return []

    def repeat(self) -> list[Edit]:
        """Return what the command needs in order to run again after a failure."""
        return []

    def show_output(self) -> list[Edit]:
        """Return what makes the tool print the output of a build that passes."""
        return []

    def pass_variable(self, name: str) -> list[Edit]:
        """Return what lets a variable of the environment reach the build."""
        return []

    def pass_option(self, option: str) -> list[Edit]:
        """Return how one of pip's options is given. Raises `NotApplicable`."""
        if self.direct and option in self.options:
            return [ReplaceCommand(self.line.add(*self.options[option]))]
        if variable := _VARIABLES.get(self.installer, {}).get(option):
            return [variable]
        raise NotApplicable(f"{option} cannot be passed through this command")

    def constrain(self, requirement: str) -> list[Edit]:
        """Return how an isolated build is held to this requirement."""
        if self.installer == "uv":
            return [Constraint(requirement, ("UV_BUILD_CONSTRAINT",))]
        version = tuple(map(int, re.findall(r"\d+", self.situation.pip_version)[:2]))
        if not version:
            return [Constraint(requirement, ("PIP_CONSTRAINT", "PIP_BUILD_CONSTRAINT"))]
        recent = version >= _BUILD_CONSTRAINT_SINCE
        return [Constraint(requirement, ("PIP_BUILD_CONSTRAINT" if recent else "PIP_CONSTRAINT",))]

    def supply(self, requirements: Sequence[str], backend: Sequence[str]) -> list[Edit]:
        """Return how an isolated build gets requirements that it does not declare.

        With no `requirements`, it is to see the target environment. A build without isolation
        also needs the `backend` there.
        """
        return [Install((*requirements, *backend)), *self.pass_option(NO_ISOLATION)]

    def declare(self, requirements: Sequence[str]) -> list[Edit]:
        """Return the edit that adds requirements to the project's own build."""
        if "requires" not in (self.read("pyproject.toml") or "").partition("[build-system]")[2]:
            requirements = ["setuptools", *requirements]
        return [Setting("pyproject.toml", ("build-system",), "requires", list(requirements))]
