"""conda, mamba and micromamba with an environment file, whose `pip:` section pip installs."""

import re
from collections.abc import Sequence

from buildmedic.model import Situation
from buildmedic.tools.front_ends.base import Edit, FrontEnd, ReplaceCommand

_FILE = "environment.yml"


class CondaFile(FrontEnd):
    name = "conda"
    programs = r"conda|(?:micro)?mamba"
    default_command = ("conda", "env", "update", "-f", _FILE)
    settings_files = (_FILE,)
    lists_requirements = True
    signs = (
        *("CondaEnvException", "Pip subprocess error", "Installing pip dependencies"),
        *("pip failed to install packages", "Installing pip packages"),
    )
    environment_line = r"(?m)(?:environment location|Prefix): ([/A-Z].*\S)|\['(/.*?)/bin/python'"

    @classmethod
    def accepts(cls, arguments: Sequence[str]) -> bool:
        creates = not {"create", "update"}.isdisjoint(arguments[:2])
        return creates and (
            "env" in arguments or any(w.endswith((".yml", ".yaml")) for w in arguments)
        )

    @classmethod
    def guess_command(cls, situation: Situation, log: str) -> tuple[str, ...]:
        command: tuple[str, ...] = cls.default_command
        if "libmamba" in log:
            command = ("micromamba" if "micromamba" in log else "mamba", *command[1:], "-y")
        return (*command, "-p", situation.environment) if situation.environment else command

    @property
    def settings_file(self) -> str:
        return self.line.option("-f", "--file") or _FILE

    @property
    def runner(self) -> tuple[str, ...]:
        if prefix := self.line.option("-p", "--prefix"):
            return (*self.program, "run", "-p", prefix)
        named = re.search(r"(?m)^name: *['\"]?(\w[\w.-]*)", self.read(self.settings_file) or "")
        name = self.line.option("-n", "--name") or (named[1] if named else "ENVIRONMENT")
        return (*self.program, "run", "-n", name)

    def repeat(self) -> list[Edit]:
        """The environment now exists, so `create` would refuse it or start again from nothing."""
        if not self.direct or not self.line.has("create"):
            return []
        # Only mamba's `env update` takes -y, and none takes channels.
        is_conda = "mamba" not in self.program[0]
        words = ["-y"] if not is_conda and self.line.has("-y", "--yes") else []
        for names in (("-f", "--file"), ("-p", "--prefix"), ("-n", "--name")):
            if value := self.line.option(*names):
                words += [names[0], value]
        return [ReplaceCommand((*self.line.argv[: self.line.body], "env", "update", *words))]
