"""The decoded lines of a log, each with its place in the file as given."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from buildmedic.logs.literals import SHORTEST_INDEXED, WORD
from buildmedic.logs.translations import translate_to_english

NEARBY = 40
_LONGEST_NEARBY_LINE = 4000
_WORTH_AN_INDEX = 60_000
_FIRST_HITS, _LAST_HITS = 400, 200
_QUOTES = {"`": "'", "‘": "'", "’": "'", "“": '"', "”": '"'}


class Line(NamedTuple):
    text: str
    """Decoded and undecorated, with its indentation."""
    number: int
    column: int = 0
    """From 1, when this was cut out of a longer line of the file; otherwise 0."""
    flagged: bool = False
    """The CI service marked it as an error."""
    source: str = ""
    """Its own file, if it was brought in from one that the log names."""

    def cut(self, start: int, text: str) -> "Line":
        """Return a new line for the text at this offset."""
        return Line(text, self.number, (self.column or 1) + start, self.flagged)

    def reworded(self, text: str) -> "Line":
        return Line(text, self.number, self.column, self.flagged)


def normalise_line(text: str) -> str:
    """Return the text as patterns see it: with one kind of quote, and single spaces."""
    for fancy, simple in _QUOTES.items():
        if fancy in text:
            text = text.replace(fancy, simple)
    return " ".join(text.split())


class Lines:
    """A run of lines that can be searched by literal."""

    def __init__(self, lines: Sequence[Line], plain_forms: Sequence[str] | None = None) -> None:
        self._lines = lines
        self.plain = plain_forms or translate_to_english(
            [normalise_line(line.text) for line in lines]
        )
        self._nearby: tuple[int, str] = (-1, "")

    def __len__(self) -> int:
        return len(self._lines)

    def __getitem__(self, index: int) -> Line:
        return self._lines[index]

    def part(self, start: int, end: int) -> "Lines":
        if (start, end) == (0, len(self)):
            return self
        return Lines(self._lines[start:end], self.plain[start:end])

    @cached_property
    def joined(self) -> str:
        return "\n".join(self.plain)

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(len(line) + 1 for line in self.plain)]

    def index_at(self, offset: int) -> int:
        """Return the line that holds this offset of `joined`."""
        return bisect_right(self._starts, offset) - 1

    def find(self, *literals: str, most: int | None = None) -> list[int]:
        """Return the indexes of the lines that hold any of these."""
        found: set[int] = set()
        for literal in self._drop_absent(literals):
            at, room = self.joined.find(literal), most or len(self)
            while at >= 0 and room:
                found.add(index := self.index_at(at + len(literal) - 1))
                at, room = self.joined.find(literal, self._starts[index + 1] - 1), room - 1
        return sorted(found)

    def present(self, literals: Iterable[str]) -> set[str]:
        text = self.joined
        if len(text) > _WORTH_AN_INDEX:
            return {each for each in self._drop_absent(literals) if each in text}
        # The inner words of a literal are whole words of the log, and are quicker to look up.
        has_words = set(text.split()).issuperset
        return {each for each in literals if has_words(each.split()[1:-1]) and each in text}

    def _drop_absent(self, literals: Iterable[str]) -> Iterable[str]:
        """Rule out most absent literals without a search. A long one covers an aligned word."""
        if len(self.joined) <= _WORTH_AN_INDEX:
            return literals
        return [
            each
            for each in literals
            if len(each) < SHORTEST_INDEXED
            or not self._words.isdisjoint([each[at : at + WORD] for at in range(WORD)])
        ]

    @cached_property
    def _words(self) -> set[str]:
        text = self.joined
        return {text[at : at + WORD] for at in range(0, len(text), WORD)}

    def find_all(self, literals: Iterable[str]) -> dict[str, list[int]]:
        """Return each literal's lines. If there are very many, return the first and the last."""
        found = {literal: self.find(literal) for literal in self.present(literals)}
        return {
            literal: at[:_FIRST_HITS] + at[_FIRST_HITS:][-_LAST_HITS:]
            for literal, at in found.items()
        }

    def search(self, pattern: str, *literals: str) -> Iterator[tuple[int, re.Match[str]]]:
        """Return each line that holds one of the literals and matches the pattern."""
        for index in self.find(*literals):
            if found := re.search(pattern, self.plain[index][:_LONGEST_NEARBY_LINE]):
                yield index, found

    def nearby(self, index: int) -> str:
        if self._nearby[0] != index:
            lines = self.plain[max(0, index - NEARBY) : index + NEARBY + 1]
            self._nearby = (index, "\n".join(line[:_LONGEST_NEARBY_LINE] for line in lines))
        return self._nearby[1]

    def indent(self, index: int) -> int:
        text = self._lines[index].text
        return len(text) - len(text.lstrip())
