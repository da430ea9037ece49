"""Tell quickly which of many literals a chunk of text holds.

A literal of 15 bytes or more always covers one aligned 8-byte word of the text. Python can
intersect a set with a buffer's words at C speed, which rules out nearly every literal without a
search for each. Hyperscan, when installed, gives the same answer faster.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from sys import byteorder
from typing import Protocol

WORD = 8
SHORTEST_INDEXED = 2 * WORD - 1


class Engine(Protocol):
    def present(self, chunk: bytes) -> set[bytes]: ...


class WordIndex:
    def __init__(self, literals: Iterable[bytes]) -> None:
        self._short: list[bytes] = []
        # For each place that a literal can have against the words: its first whole word there.
        self._by_word: dict[int, list[tuple[bytes, int]]] = defaultdict(list)
        self._words: set[int] = set()
        for literal in literals:
            if len(literal) < SHORTEST_INDEXED:
                self._short.append(literal)
                continue
            for shift in range(WORD):
                last = shift + (len(literal) - shift) // WORD * WORD - WORD
                first_word = int.from_bytes(literal[shift : shift + WORD], byteorder)
                last_word = int.from_bytes(literal[last : last + WORD], byteorder)
                self._by_word[first_word].append((literal, last_word))
                self._words.update((first_word, last_word))
        self._bytes_of_short = set(b"".join(self._short))

    def candidates(self, chunk: bytes) -> set[bytes]:
        """Every literal that is present, and a few that are not."""
        seen = self._words.intersection(memoryview(chunk)[: len(chunk) // WORD * WORD].cast("Q"))
        found = set(self._short)
        for word in seen:
            found.update(literal for literal, last in self._by_word.get(word, ()) if last in seen)
        return found

    def present(self, chunk: bytes) -> set[bytes]:
        # One byte is found, or missed, ten times faster than a short literal.
        absent = {byte for byte in self._bytes_of_short if byte not in chunk}
        candidates = (text for text in self.candidates(chunk) if absent.isdisjoint(text))
        return {literal for literal in candidates if literal in chunk}


class Hyperscan:
    def __init__(self, literals: Sequence[bytes]) -> None:
        import hyperscan

        self._literals = literals
        self._database = hyperscan.Database(mode=hyperscan.HS_MODE_BLOCK)
        self._database.compile(
            expressions=list(literals),
            ids=list(range(len(literals))),
            flags=hyperscan.HS_FLAG_SINGLEMATCH,
            literal=True,
        )

    def present(self, chunk: bytes) -> set[bytes]:
        found: set[bytes] = set()
        self._database.scan(chunk, lambda number, *_: found.add(self._literals[number]))
        return found


def best_engine(literals: Sequence[bytes]) -> Engine:
    try:
        return Hyperscan(literals)
    except Exception:  # not installed, or built for a CPU that this is not
        return WordIndex(literals)
