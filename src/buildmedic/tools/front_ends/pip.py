"""pip."""

import re
from typing import TYPE_CHECKING, ClassVar

from buildmedic.model import Situation
from buildmedic.tools.front_ends.base import (
    NO_ISOLATION,
    Ask,
    Edit,
    FrontEnd,
    LaterRelease,
    ReplaceCommand,
)

if TYPE_CHECKING:
    from packaging.version import Version


class Pip(FrontEnd):
    name = "pip"
    programs = r"(?:-m )?pip[\d.]*"
    default_command: ClassVar[tuple[str, ...]] = ("pip", "install")
    own_installer = "pip"
    owns_environment = False
    builds_directory = False
    config_option = True
    install_verb: ClassVar[tuple[str, ...]] = ("install",)
    takes_directory = True
    takes_pip_commands = True
    failed_package = (
        r"(?:wheels? for|Failed to build|install for) '?"
        r"(?!(?:one|installable|some)(?![\w.-]*\w))([\w.-]*\w)"
    )
    signs: ClassVar[tuple[str, ...]] = (
        *("pip install", "Collecting ", "pip-build-env", "pip-install-", "Building wheel"),
        "with pip.",
    )
    isolation_signs: ClassVar[tuple[str, ...]] = (
        "pip-build-env-",
        "Installing build dependencies",
        "Getting requirements to build",
    )

    @classmethod
    def guess_command(cls, situation: Situation, log: str) -> tuple[str, ...]:
        if not situation.requirement:
            return ()
        # An extension that found torch outside a build environment was built without isolation.
        options = [NO_ISOLATION] if situation.uses_torch and not situation.isolated else []
        wanted = ["-r", situation.pinned_in] if situation.pinned_in else [situation.requirement]
        return (*cls.default_command, *options, *wanted)

    @property
    def installs(self) -> bool:
        return not self.direct or self.line.has("install")

    @property
    def pythons(self) -> list[str]:
        return list(filter(None, [self.line.option("--python")]))

    @property
    def is_target_pip(self) -> bool:
        return self.direct and not self.pythons

    @property
    def hides_pip(self) -> bool:
        return not self.direct

    @classmethod
    def find_later_release(
        cls, ask: Ask, name: str, release: str, python: str
    ) -> LaterRelease | None:
        """List releases with an impossible requirement: `pip index` ignores --only-binary."""
        from buildmedic.tools.python_requirements import parse_release

        def list_releases(*options: str) -> "list[Version]":
            said = ask(["download", "--no-deps", f"{name}>1,<1", *options], "")
            found = re.search(r"\(from versions: ([^)]*)\)", said)
            listed = map(parse_release, found[1].split(", ") if found else ())
            return [each for each in listed if each and not each.is_prerelease]

        if not (current := parse_release(release)):
            return None
        wheels = list_releases("--only-binary", ":all:")
        if wheels and max(wheels) > current:
            return LaterRelease(True, str(max(wheels)), wheel=True)
        every = list_releases()
        if current not in every:
            return None
        return LaterRelease(True, str(max(every))) if max(every) > current else LaterRelease(False)

    def pip(self, *arguments: str) -> list[tuple[str, ...]]:
        python = ("--python", *self.pythons) if self.pythons else ()
        return [(*self.program, *python, *arguments)]

    def show_output(self) -> list[Edit]:
        arguments = self.line.arguments
        if not self.line.has("install", "wheel", "download"):
            return []
        if any(word == "--verbose" or word.startswith("-v") for word in arguments):
            return []
        # Each -q cancels one -v.
        quiet = arguments.count("--quiet")
        quiet += sum(word.count("q") for word in arguments if word.rstrip("q") == "-")
        return [ReplaceCommand(self.line.add("-" + "v" * (1 + quiet)))]

    def pass_option(self, option: str) -> list[Edit]:
        return (
            [ReplaceCommand(self.line.add(option))] if self.direct else super().pass_option(option)
        )
