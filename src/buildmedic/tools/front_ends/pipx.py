"""pipx. It creates an environment for each application, and removes it if the install fails."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from buildmedic.model import Situation
from buildmedic.tools.front_ends.base import (
    NO_ISOLATION,
    REINSTALL,
    Constraint,
    Edit,
    FrontEnd,
    NotApplicable,
    ReplaceCommand,
    Unsupported,
    split_requirement,
)

_ARCHIVE = r"(?:[^@:=]*/)?(?P<name>[A-Za-z0-9][\w.-]*?)-(?P<version>\d[\w.+!]*)\.(?:tar\.\w+|zip)"


class Pipx(FrontEnd):
    name = "pipx"
    programs = r"(?:-m )?pipx"
    default_command = ("pipx", "install")
    builds_directory = False
    takes_directory = True
    options: ClassVar[Mapping[str, tuple[str, ...]]] = {REINSTALL: ("--force",)}
    signs = ("pipx install", " from spec '", "determining package name from", "_pip_errors.log")
    isolation_signs = ("when getting requirements to build",)

    @classmethod
    def guess_command(cls, situation: Situation, log: str) -> tuple[str, ...]:
        """A URL is left out: the log must not choose a host."""
        named = re.search(r"(?:from spec|package name from) '(\w[^':]*|[./][^':]*)'", log)
        named = named or re.search(r"(?m)^installing (\w[\w.-]*)\.\.\.", log)
        return (*cls.default_command, named[1]) if named else ()

    def pip(self, *arguments: str) -> list[tuple[str, ...]]:
        return [(*self.program, "runpip", self._application(), *arguments)]

    def _application(self) -> str:
        specs = [word for word in self.line.arguments[1:] if not word.startswith("-")]
        return split_requirement(specs[-1])[0] if self.direct and specs else "APPLICATION"

    def supply(self, requirements: Sequence[str], backend: Sequence[str]) -> list[Edit]:
        if not (self.direct and requirements and self.line.has("install")):
            raise Unsupported("pipx builds in a new environment, which has nothing installed")
        words = [f"--preinstall={requirement}" for requirement in (*requirements, *backend)]
        argv, edits = list(self.line.add(*words)), self.pass_option(NO_ISOLATION)
        for at, word in enumerate(argv):
            # To learn an archive's name, pipx builds it where nothing is preinstalled. It is
            # therefore asked for the name, and a constraint holds that name to the file.
            if archive := re.fullmatch(_ARCHIVE, word):
                path = Path(self.situation.cwd, word)
                if not path.is_absolute():
                    raise NotApplicable("the archive's directory is unknown")
                argv[at] = f"{archive['name']}=={archive['version']}"
                variable = f"{self.installer.upper()}_CONSTRAINT"
                edits.append(Constraint(f"{archive['name']} @ {path.as_uri()}", (variable,)))
        return [ReplaceCommand(tuple(argv), installs=True), *edits]
