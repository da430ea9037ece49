"""List a built-in rule file's problems and their literals without parsing it.

Parsing the whole catalog takes longer than explaining a log, and a log holds the literals of only
a few problems. Our own files keep to a layout that this scan understands, which a test checks.
"""

import re
from functools import cached_property
from pathlib import Path

from buildmedic.catalog.parsing import parse
from buildmedic.catalog.problem import Problem
from buildmedic.formats.toml import parse_toml

_HEAD = "\n[[problem]]\n"
_ID = re.compile(r'\[\[problem\]\]\nid = "([^"]+)')
_STRING = r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"' + r"|'''.*?'''(?!')|'[^'\n]*'"
_LITERALS = re.compile(rf"\nliteral = (\[(?:\s*(?:{_STRING}),?)*\s*\]|{_STRING})")
_STRINGS = re.compile(_STRING)


class RuleFile:
    """A built-in rule file. A problem is parsed only when it is asked for."""

    def __init__(self, path: Path) -> None:
        self.path, self._text = path, path.read_text(encoding="utf-8")
        self.ids: list[str] = _ID.findall(self._text)
        self._parsed: dict[str, Problem] = {}

    @cached_property
    def literals(self) -> frozenset[str]:
        return frozenset(_find_literals(self._text))

    def find_worded(self, literals: frozenset[str]) -> list[str]:
        """Return the ids of the problems that have any of these literals."""
        if literals.isdisjoint(self.literals):
            return []
        return [name for name, own in self._literals_by_id if not literals.isdisjoint(own)]

    def get_problem(self, name: str) -> Problem:
        if name not in self._parsed:
            table = parse_toml(_HEAD + self._blocks[name], self.path)
            self._parsed[name] = parse(table, self.path.name, self.path.stem, custom=False)[0]
        return self._parsed[name]

    @cached_property
    def _blocks(self) -> dict[str, str]:
        return dict(zip(self.ids, f"\n{self._text}".split(_HEAD)[1:], strict=True))

    @cached_property
    def _literals_by_id(self) -> list[tuple[str, list[str]]]:
        return [(name, _find_literals(block)) for name, block in self._blocks.items()]


def _find_literals(text: str) -> list[str]:
    strings = _STRINGS.findall(" ".join(_LITERALS.findall(text)))
    return [s[1:-1] if s[0] == '"' and "\\" not in s else _unquote(s) for s in strings]


def _unquote(string: str) -> str:
    if string.startswith("'''"):
        return string[3:-3]
    return str(parse_toml(f"text = {string}", Path())["text"]) if string[0] == '"' else string[1:-1]
