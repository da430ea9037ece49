"""A build command with the changes made to it so far."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from buildmedic.tools.command_line import CommandLine
from buildmedic.tools.command_parser import parse_command
from buildmedic.tools.shell import TEMPORARY_FILE, Assignment

if TYPE_CHECKING:
    from buildmedic.findings.plan.operations import Operation

    Operations = tuple[Operation, ...]
else:  # Most plans have none, and their classes are slow to define.
    Operations = tuple

Pairs = tuple[tuple[str, str], ...]


class Plan(NamedTuple):
    argv: tuple[str, ...]
    """Empty if the command is unknown."""
    base_env: Mapping[str, str] | None = None
    """The user's environment, or None if only a log is known."""
    assignments: tuple[Assignment, ...] = ()
    operations: Operations = ()
    constraints: tuple[str, ...] = ()
    """The lines of the file that `TEMPORARY_FILE` stands for."""
    flags: Pairs = ()
    """Each appended flag, after the name of its variable."""
    cmake_entries: Pairs = ()
    """What an existing CMake cache must hold, since it no longer reads the environment."""
    wrapped: Pairs = ()
    """What wrappers on PATH add: a flag after its variable's name, "jobs" or "cmake"."""
    wrapper_assignments: tuple[Assignment, ...] = ()
    jobs: int | None = None

    @property
    def line(self) -> CommandLine:
        return parse_command(self.argv)

    @property
    def env(self) -> dict[str, str]:
        """The environment with the changes, but without the wrappers."""
        return apply_assignments(self.base_env or {}, self.assignments)

    @property
    def variables(self) -> dict[str, str]:
        """`env`, and the variables that the command sets itself."""
        names = (word.partition("=")[0] for word in self.argv if "=" in word)
        inline = (name for name in names if name.isidentifier() and self.sets_inline(name))
        return {**self.env, **{name: self.get(name) for name in inline}}

    def make_environment(self, constraints_file: str) -> dict[str, str]:
        env = apply_assignments(self.env, self.wrapper_assignments)
        return {name: text.replace(TEMPORARY_FILE, constraints_file) for name, text in env.items()}

    def get(self, name: str) -> str:
        at = self._find_inline(name)
        return self.env.get(name, "") if at is None else self.argv[at].partition("=")[2]

    def sets_inline(self, name: str) -> bool:
        return self._find_inline(name) is not None

    def assign(self, assignment: Assignment) -> "Plan":
        """A variable that the command sets, as in `make CFLAGS=-O2`, is changed in the command."""
        name = assignment.name
        value = apply_assignments({name: self.get(name)}, [assignment]).get(name)
        if (at := self._find_inline(name)) is not None:
            word = [] if value is None else [f"{name}={value}"]
            return self._replace(argv=(*self.argv[:at], *word, *self.argv[at + 1 :]))
        if self.base_env is not None and value == self.env.get(name):
            return self
        return self._replace(assignments=merge_assignments([*self.assignments, assignment]))

    def append_word(self, name: str, word: str, default: str = "") -> "Plan":
        """Append to a variable unless it has the word. Only the last `-std` counts."""
        old = self.get(name)
        if old.endswith(word) or (f" {word} " in f" {old} " and not word.startswith("-std=")):
            return self
        return self.assign(Assignment(name, word, "append", default))

    def add_arguments(self, *words: str) -> "Plan":
        return self._replace(argv=self.line.add(*words))

    def add_cmake_entry(self, name: str, value: str) -> "Plan":
        return self._replace(cmake_entries=tuple({**dict(self.cmake_entries), name: value}.items()))

    def add_operations(self, *operations: "Operation") -> "Plan":
        return self._replace(operations=(*self.operations, *operations))

    def wrap(self, name: str, value: str) -> "Plan":
        return self._replace(wrapped=tuple(dict.fromkeys((*self.wrapped, (name, value)))))

    def _find_inline(self, name: str) -> int | None:
        line = self.line
        end = len(self.argv) if line.tool in ("make", "configure") else line.start
        if not line.tool and self.argv and os.path.basename(self.argv[0]) == "env":
            end = next((n for n, word in enumerate(self.argv) if n and "=" not in word), end)
        places = [at for at in range(end) if self.argv[at].startswith(f"{name}=")]
        return places[-1] if places else None


def apply_assignments(env: Mapping[str, str], assignments: Iterable[Assignment]) -> dict[str, str]:
    env = dict(env)
    for name, text, mode, default in assignments:
        if text is None:
            env.pop(name, None)
        elif mode == "append":
            env[name] = f"{env.get(name) or default} {text}".strip()
        elif mode == "prepend" and env.get(name):
            env[name] = f"{text}{os.pathsep}{env[name]}"
        else:
            env[name] = text
    return env


def merge_assignments(assignments: Iterable[Assignment]) -> tuple[Assignment, ...]:
    """Return one assignment for each variable, with the same effect."""
    merged: dict[str, Assignment] = {}
    for new in assignments:
        old = merged.get(new.name)
        if old and new.mode != "replace":
            earlier = {} if old.text is None else {new.name: old.text}
            new = old._replace(text=apply_assignments(earlier, [new])[new.name])
        merged[new.name] = new
    return tuple(merged.values())


def split_assignments(words: Iterable[str]) -> tuple[list[Assignment], list[str]]:
    """Split `NAME=value program ...` into its assignments and its command."""
    rest, assignments = list(words), []
    while rest and (found := re.fullmatch(r"(?s)([A-Za-z_]\w*)=(.*)", rest[0])):
        assignments.append(Assignment(found[1], found[2]))
        del rest[0]
    return assignments, rest
