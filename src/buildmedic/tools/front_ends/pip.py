"""pip."""

from typing import ClassVar

from buildmedic.model import Situation
from buildmedic.tools.front_ends.base import NO_ISOLATION, Edit, FrontEnd, ReplaceCommand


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
