"""Split POSIX shell text, and write commands for a POSIX shell, PowerShell or cmd."""

import re
import shlex
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from buildmedic.model.scrubbing import shorten
from buildmedic.model.situation import ShellName, Situation

# In a variable's value, this stands for the path of the file that `write_temporary` writes.
TEMPORARY_FILE = "<temporary file>"

_WORD = r"""(?s)(?:[^\s'"\\]+|\\.?|'[^']*'?|"(?:[^"\\]+|\\.?)*"?)+"""
_QUOTED = r"""(?s)'[^']*'|\\.|"[^"$`\\]*\""""


def split_words(text: str, *, strict: bool = False) -> list[str]:
    """Split as a POSIX shell does. `shlex` alone takes seconds on a long link line.

    A word with an unclosed quote is split at blanks, or with `strict` raises ValueError.
    """
    words: list[str] = []
    for word in re.findall(_WORD, re.sub(r"\\\r?\n", " ", text)):
        try:
            words += shlex.split(word) if re.search(r"""['"\\]""", word) else [word]
        except ValueError:
            if strict:
                raise ValueError(f"unclosed quote at {shorten(word, 60)}") from None
            words += word.split()
    return words


def split_chain(text: str) -> list[list[str]] | None:
    """Return the words of each command in `a && b`, or None if `text` needs more of a shell."""
    commands: list[list[str]] = [[]]
    for word in re.findall(_WORD, text):
        if word == "&&":
            commands.append([])
        elif re.search(r"""[$`|;&<>()*?'"]|^[~#]""", re.sub(_QUOTED, "", word)):
            return None
        else:
            commands[-1] += shlex.split(word)
    return commands if all(commands) and "\n" not in text else None


class Assignment(NamedTuple):
    """A change to an environment variable."""

    name: str
    text: str | None
    """None unsets the variable."""
    mode: Literal["replace", "append", "prepend"] = "replace"
    """`append` adds words after the present value, and `prepend` directories before it."""
    default: str = ""
    """For `append`: what takes the place of the present value if there is none."""


class Shell:
    """A POSIX shell. Each method that returns a list gives statements for `chain`."""

    def quote(self, word: str) -> str:
        return shlex.quote(word)

    def join(self, argv: Iterable[str]) -> str:
        return " ".join(map(self.quote, argv))

    def chain(self, statements: Iterable[str]) -> str:
        return " && ".join(statements)

    def run_with(self, assignments: Sequence[Assignment], command: str) -> list[str]:
        """Run `command` with these variables, or set them for the session if it is empty."""
        unset = [each.name for each in assignments if each.text is None]
        words = [f"{a.name}={self._value(a)}" for a in assignments if a.text is not None]
        if not command:
            return [*(f"unset {name}" for name in unset), *_export(words)]
        if unset:
            words = ["env", *(f"-u {name}" for name in unset), *words]
        return [" ".join([*words, command])]

    def write_temporary(self, lines: Sequence[str]) -> list[str]:
        return ["constraints=$(mktemp)", f"printf '%s\\n' {self.join(lines)} > \"$constraints\""]

    def append_to(self, path: str, lines: Sequence[str], unless: str) -> list[str]:
        """Add lines to a file. Fail, and change nothing, if it already holds `unless`."""
        file = self.quote(path)
        guard = f"! grep -q {self.quote(unless)} {file}"
        return [guard, f"printf '%s\\n' {self.join(lines)} >> {file}"]

    def patch(self, path: str, diff: str) -> list[str] | None:
        """Apply a unified diff to one file. Returns None if this shell has no means to."""
        line_end = "\\r\\n" if "\r\n" in diff else "\\n"
        hunks = self.join(re.split(r"\r?\n", diff)[2:-1])
        option = "--binary " if "\r\n" in diff else ""
        return [f"printf '%s{line_end}' {hunks} | patch {option}{self.quote(path)}"]

    def remove(self, paths: Sequence[str]) -> list[str]:
        """Remove files that may not exist. A name may start with `*` as a pattern."""
        words = ("*".join(self.quote(p) if p else "" for p in path.split("*")) for path in paths)
        return [f"rm -f {' '.join(words)}"]

    def remove_trees(self, paths: Sequence[str]) -> list[str]:
        """Remove files, and directories with all that they hold."""
        return [self.join(["rm", "-rf", *paths])]

    def move(self, old: str, new: str) -> list[str]:
        """Rename a file or directory that may not exist."""
        return [f"{{ [ ! -e {self.quote(old)} ] || mv {self.join([old, new])}; }}"]

    def make_directory(self, path: str) -> list[str]:
        return [f"mkdir -p {self.quote(path)}"]

    def _value(self, assignment: Assignment) -> str:
        name, text, mode, default = assignment
        pieces = (text or "").split(TEMPORARY_FILE)
        if mode == "append":
            old = f"${{{name}:-{_in_double_quotes(default)}}}" if default else f"${name}"
            return f'"{old} {"$constraints".join(map(_in_double_quotes, pieces))}"'
        quoted = '"$constraints"'.join(self.quote(p) if p or not text else "" for p in pieces)
        # An empty entry would put the current directory on a search path.
        return f'{quoted}"${{{name}:+:${name}}}"' if mode == "prepend" else quoted


def _export(words: Sequence[str]) -> list[str]:
    return [" ".join(["export", *words])] if words else []


def _in_double_quotes(text: str) -> str:
    """An interactive shell expands `!` inside double quotes, and a backslash does not stop it."""
    return re.sub(r'([$`"\\])', r"\\\1", text).replace("!", "\"'!'\"")


class PowerShell(Shell):
    def quote(self, word: str) -> str:
        # PowerShell splits an unquoted option at a dot or colon.
        if re.fullmatch(r"-[\w=+-]*|[\w.\\/][\w.:\\/=+-]*", word):
            return word
        return self._string(word)

    def _string(self, text: str) -> str:
        return "'" + re.sub("['‘’‚‛]", r"\g<0>\g<0>", text) + "'"

    def join(self, argv: Iterable[str]) -> str:
        text = super().join(argv)
        return f"& {text}" if text.startswith("'") else text

    def chain(self, statements: Iterable[str]) -> str:
        """Windows PowerShell 5 has no `&&`."""
        return "; ".join(statements)

    def run_with(self, assignments: Sequence[Assignment], command: str) -> list[str]:
        statements = []
        for name, text, mode, default in assignments:
            variable = f"$env:{name}"
            if default:
                statements.append(
                    f"if (-not {variable}) {{ {variable} = {self._string(default)} }}"
                )
            if text is None:
                statements.append(f"{variable} = $null")
            elif mode == "append":
                statements.append(f"{variable} += {self._expression(f' {text}')}")
            elif mode == "prepend":
                statements.append(f"{variable} = {self._expression(f'{text};')} + {variable}")
            else:
                statements.append(f"{variable} = {self._expression(text)}")
        return [*statements, command] if command else statements

    def _expression(self, text: str) -> str:
        pieces = map(self._string, text.split(TEMPORARY_FILE))
        return " + $constraints + ".join(pieces).removeprefix("'' + ").removesuffix(" + ''")

    def _list(self, texts: Iterable[str]) -> str:
        return ", ".join(map(self._string, texts))

    def write_temporary(self, lines: Sequence[str]) -> list[str]:
        create = "$constraints = (New-TemporaryFile).FullName"
        return [create, f"Set-Content $constraints {self._list(lines)}"]

    def append_to(self, path: str, lines: Sequence[str], unless: str) -> list[str]:
        found = f"Select-String -Quiet -SimpleMatch {self._string(unless)} {self._string(path)}"
        return [f"if (-not ({found})) {{ Add-Content {self._string(path)} {self._list(lines)} }}"]

    def patch(self, path: str, diff: str) -> None:
        return None

    def remove(self, paths: Sequence[str]) -> list[str]:
        return [f"Remove-Item -ErrorAction Ignore {self._list(paths)}"]

    def remove_trees(self, paths: Sequence[str]) -> list[str]:
        return [f"Remove-Item -Recurse -Force -LiteralPath {self._list(paths)}"]

    def move(self, old: str, new: str) -> list[str]:
        return [f"Move-Item -ErrorAction Ignore {self._string(old)} {self._string(new)}"]

    def make_directory(self, path: str) -> list[str]:
        return [f"$null = New-Item -Force -ItemType Directory {self._string(path)}"]


class Cmd(Shell):
    """cmd has no escape for `%` or `"` that holds everywhere, so those characters are dropped."""

    def __init__(self) -> None:
        self._temporary = ""

    def quote(self, word: str) -> str:
        word = self._inert(word)
        return word if re.fullmatch(r"[\w.:\\/=+-]+", word) else f'"{word}"'

    def _inert(self, text: str) -> str:
        """Text that PowerShell would expand goes too: a log seldom says which shell is in use."""
        return re.sub(r"[\"“”„%$`\r\n]", "", text)

    def run_with(self, assignments: Sequence[Assignment], command: str) -> list[str]:
        statements = []
        for name, text, mode, default in assignments:
            value = self._inert(text or "").replace(TEMPORARY_FILE, self._temporary)
            alone = f'set "{name}={f"{self._inert(default)} {value}".strip()}"'
            if mode == "replace":
                statements.append(alone)
                continue
            # At the prompt, %NAME% stays as it is if the variable is not defined.
            joined = f"%{name}% {value}" if mode == "append" else f"{value};%{name}%"
            statements.append(f'(if defined {name} set "{name}={joined}")')
            statements.append(f"(if not defined {name} {alone})")
        return [*statements, command] if command else statements

    def write_temporary(self, lines: Sequence[str]) -> list[str]:
        """cmd expands variables before it runs a line, so the name comes from the content."""
        from zlib import crc32

        self._temporary = f"%TEMP%\\constraints-{crc32(repr(lines).encode()):08x}.txt"
        # With the redirection first, a digit that ends a line is not taken for a file handle.
        echoes = enumerate(map(self._echo, lines))
        return [f'{">>" if at else ">"} "{self._temporary}" {echo}' for at, echo in echoes]

    def _echo(self, line: str) -> str:
        escaped = re.sub(r'[\^&|<>()"]', r"^\g<0>", line.replace("%", ""))
        return f"echo {escaped}" if escaped else "echo."

    def append_to(self, path: str, lines: Sequence[str], unless: str) -> list[str]:
        file = self.quote(path)
        echoes = "&".join(map(self._echo, lines))
        return [f"(findstr /l {self.quote(unless)} {file} >nul || ({echoes}) >> {file})"]

    def patch(self, path: str, diff: str) -> None:
        return None

    def remove(self, paths: Sequence[str]) -> list[str]:
        return [f"(if exist {path} del /q {path})" for path in map(self.quote, paths)]

    def remove_trees(self, paths: Sequence[str]) -> list[str]:
        # Without one of its characters, a path could name another directory.
        quoted = [self.quote(path) for path in paths if self._inert(path) == path]
        return [f"(rmdir /s /q {path} 2>nul || del /q {path})" for path in quoted]

    def move(self, old: str, new: str) -> list[str]:
        return [f"(if exist {self.quote(old)} move {self.join([old, new])})"]

    def make_directory(self, path: str) -> list[str]:
        return [f"(if not exist {self.quote(path)} mkdir {self.quote(path)})"]


def get_shell_name(situation: Situation) -> ShellName:
    return situation.shell or ("cmd" if situation.os == "windows" else "posix")


def get_shell(situation: Situation) -> Shell:
    return {"powershell": PowerShell, "cmd": Cmd}.get(get_shell_name(situation), Shell)()
