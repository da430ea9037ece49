"""uv's two interfaces: the one that follows pip, and projects."""

import re
from collections.abc import Mapping, Sequence

from buildmedic.tools.front_ends.base import (
    NO_CACHE,
    NO_ISOLATION,
    REINSTALL,
    Ask,
    Edit,
    FrontEnd,
    LaterRelease,
    ReplaceCommand,
)
from buildmedic.tools.front_ends.pip import Pip
from buildmedic.tools.settings_file import Setting
from buildmedic.tools.shell import Assignment

_PROJECT_COMMANDS = ("sync", "run", "add", "lock", "remove", "export")
_OPTIONS = {NO_CACHE: "--no-cache", REINSTALL: "--reinstall"}
# RUST_LOG selects the build's part of `uv -v`. Wrapping would split a compiler's messages.
_SHOW_OUTPUT = {"RUST_LOG": "uv_build_frontend=debug", "UV_NO_WRAP": "1"}


def _find_verb(arguments: Sequence[str]) -> str:
    return next((w for w in arguments if w in (*_PROJECT_COMMANDS, "pip", "build", "tool")), "")


def make_uv_pip(program: Sequence[str], arguments: Sequence[str]) -> tuple[str, ...]:
    """Return uv's form of a pip command. uv never asks for confirmation, and has no -y."""
    return (*program, "pip", *(_OPTIONS.get(word, word) for word in arguments if word != "-y"))


def _show_output(env: Mapping[str, str], verbose: bool) -> list[Edit]:
    names = ["UV_NO_WRAP"] if verbose else list(_SHOW_OUTPUT)
    return [Assignment(name, _SHOW_OUTPUT[name]) for name in names if name not in env]


class UvPip(Pip):
    """Also `uv build` and `uv tool`, which read the same variables."""

    name = "uv-pip"
    programs = r"(?:-m )?uv"
    default_command = ("uv", "pip", "install")
    install_verb = ("pip", "install")
    gets_pythons = True
    takes_pip_commands = False
    script_command = r"\buv (?:pip|sync|build)\b|--installer[= ]uv"
    own_installer = "uv"
    signs = (
        *("/uv/builds-v", "\\uv\\cache", "The build backend returned", "No solution found when"),
        *("uv pip ", "uv sync", " environment at: "),
    )
    isolation_signs = ("/builds-v0/", "\\builds-v0\\")

    @property
    def isolated(self) -> bool | None:
        """Unlike old pip, uv isolates every build."""
        if super().isolated is False:
            return False
        return True if self.direct and not self.line.has(f"{NO_ISOLATION}-package") else None

    @property
    def installs(self) -> bool:
        return not self.direct or (self.line.has("pip") and self.line.has("install", "sync"))

    @property
    def pythons(self) -> list[str]:
        if named := self.line.option("--python", "-p"):
            return [named]
        if self.line.has("--system"):
            return []
        active = (self.env.get(name) for name in ("UV_PYTHON", "VIRTUAL_ENV", "CONDA_PREFIX"))
        return [*filter(None, active), "./.venv"]

    @property
    def is_target_pip(self) -> bool:
        return False

    @property
    def outside_installer(self) -> tuple[str, ...]:
        return self.program if self.direct else ()

    @property
    def hides_pip(self) -> bool:
        return True

    @classmethod
    def find_later_release(
        cls, ask: Ask, name: str, release: str, python: str
    ) -> LaterRelease | None:
        quiet = ("--no-header", "--no-annotate", "--no-deps", "--only-binary", ":all:")
        said = ask(["pip", "compile", "-", *quiet, "--python", python], f"{name}>{release}\n")
        if found := re.search(r"(?m)^[\w.-]+==(\d[\w.!+]*)$", said):
            return LaterRelease(True, found[1], wheel=True)
        if re.search(r"no (?:usable wheels|wheels with a matching)", said):
            return LaterRelease(True)
        if re.search(rf"Because only \S+[<=]={re.escape(release)} is available", said):
            return LaterRelease(False)
        return None

    def pip(self, *arguments: str) -> list[tuple[str, ...]]:
        named = self.line.option("--python", "-p")
        return [make_uv_pip(self.program, [*arguments, "--python", named] if named else arguments)]

    def install_with_python(
        self, python: str, directory: str, arguments: Sequence[str]
    ) -> list[tuple[str, ...]]:
        create = (*self.program, "venv", "--python", python, directory)
        return [create, (*self.program, *self.install_verb, *arguments)]

    def show_output(self) -> list[Edit]:
        return _show_output(self.env, self.line.has("-v", "-vv", "--verbose"))

    def pass_option(self, option: str) -> list[Edit]:
        return super().pass_option(_OPTIONS.get(option, option) if self.direct else option)


class UvProject(FrontEnd):
    """`uv sync` ignores UV_BUILD_CONSTRAINT, and removes what `uv pip install` added."""

    name = "uv-project"
    programs = UvPip.programs
    default_command = ("uv", "sync")
    own_installer = "uv"
    settings_files = ("pyproject.toml",)
    config_option = True
    always_isolates = True
    signs = ("uv sync", "uv add", "uv lock", "Creating virtual environment at", "included because")
    isolation_signs = UvPip.isolation_signs

    @classmethod
    def accepts(cls, arguments: Sequence[str]) -> bool:
        return _find_verb(arguments) in _PROJECT_COMMANDS

    @classmethod
    def wrote(cls, log: str) -> bool:
        if re.search(r"\buv (?:sync|add|lock)\b", log):
            return True
        if re.search(r"Activate with: |Using Python \S+ environment at|(?<![`'])uv pip ", log):
            return False
        # A dependency chain that starts at a project with no release, or with uv's first version.
        chain = r"was included because [`'][\w.:-]+[`'](?: \(v0\.[01](?:\.0)?\))? depends"
        return "Creating virtual environment at" in log or bool(re.search(chain, log))

    @property
    def isolated(self) -> bool | None:
        return False if self.line.has(f"{NO_ISOLATION}-package") else super().isolated

    @property
    def pythons(self) -> list[str]:
        active = self.env.get("VIRTUAL_ENV") if self.line.has("--active") else None
        return [active or self.env.get("UV_PROJECT_ENVIRONMENT") or "./.venv"]

    def pip(self, *arguments: str) -> list[tuple[str, ...]]:
        return [make_uv_pip(self.program, arguments)]

    def pin(self, requirements: Sequence[str]) -> list[tuple[str, ...]]:
        return [(*self.program, "add", *requirements)]

    def show_output(self) -> list[Edit]:
        return _show_output(self.env, self.line.has("-v", "-vv", "--verbose"))

    def pass_option(self, option: str) -> list[Edit]:
        if not self.direct or option not in (*_OPTIONS, NO_ISOLATION):
            return super().pass_option(option)
        word, package = _OPTIONS.get(option, option), self.situation.package
        if package and option != NO_CACHE:
            word = f"{word}-package={package}"
        # The words after `uv run`'s options belong to the program that it runs.
        return [ReplaceCommand(self.line.add(word, after=_find_verb(self.line.arguments)))]

    def _setting(self, table: tuple[str, ...], key: str, value: list[str]) -> Setting:
        """uv ignores the project's `[tool.uv]` if there is a uv.toml beside it."""
        if table and self.read("uv.toml"):
            return Setting("uv.toml", table, key, value)
        return Setting("pyproject.toml", ("tool", "uv", *table), key, value)

    def constrain(self, requirement: str) -> list[Edit]:
        if self.situation.package:
            return self.supply([requirement], ())
        return [self._setting((), "build-constraint-dependencies", [requirement])]

    def supply(self, requirements: Sequence[str], backend: Sequence[str]) -> list[Edit]:
        if not requirements:
            return self.pass_option(NO_ISOLATION)
        if not (package := self.situation.package):
            return self.declare(requirements)
        return [self._setting(("extra-build-dependencies",), package, list(requirements))]
