"""Tell quickly which of many literals a chunk of text holds.

A literal of 15 bytes or more always covers one aligned 8-byte word of the text. Python can
intersect a set with a buffer's words at C speed, which rules out nearly every literal without a
search for each. Hyperscan, when installed, gives the same answer faster.
"""

import contextlib
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from buildmedic.process.second_core import SecondCore

WORD = 8
SHORTEST_INDEXED = 2 * WORD - 1
# Each search for one byte costs as much as searching this many bytes for a literal.
_BYTE_SEARCH_COST = 1000
_SAMPLE, _CHUNKS_A_SAMPLE = 16 << 10, 64
_CHUNKS_ALONE, _SHARED_BYTES = 32, 1 << 20


class Engine(Protocol):
    def present(self, chunk: bytes) -> set[bytes]: ...


class WordIndex:
    def __init__(self, literals: Iterable[bytes]) -> None:
        literals = list(literals)
        self._short = [text for text in literals if len(text) < SHORTEST_INDEXED]
        long = [text for text in literals if len(text) >= SHORTEST_INDEXED]
        # For each place that a literal can have against the words: its first whole word there.
        self._by_word: dict[int, list[tuple[bytes, int]]] = defaultdict(list)
        # Words of text differ little in their low bits, which a dict handles better than a set.
        self._words: dict[int, None] = {}
        for shift in range(WORD):
            whole = [text[shift : len(text) - (len(text) - shift) % WORD] for text in long]
            firsts = _split_words(b"".join([text[:WORD] for text in whole]))
            lasts = _split_words(b"".join([text[-WORD:] for text in whole]))
            self._words |= dict.fromkeys([*firsts, *lasts])
            for text, first, last in zip(long, firsts, lasts, strict=True):
                self._by_word[first].append((text, last))
        self._chunks = 0
        self._frequency: Counter[int] = Counter()

    def candidates(self, chunk: bytes) -> set[bytes]:
        """Return every literal that is present, and a few that are not."""
        seen = self._words.keys() & _split_words(chunk)
        found = set(self._short)
        for word in seen:
            found.update(literal for literal, last in self._by_word.get(word, ()) if last in seen)
        return found

    def present(self, chunk: bytes) -> set[bytes]:
        if self._chunks % _CHUNKS_A_SAMPLE == 0:
            self._frequency = Counter(chunk[:_SAMPLE])
        self._chunks += 1
        return {literal for literal in self.candidates(chunk) if self._holds(chunk, literal)}

    def _holds(self, chunk: bytes, literal: bytes) -> bool:
        """Return `literal in chunk`. Search for its rarest byte, which is ten times faster."""
        rarest = min(literal, key=self._frequency.__getitem__)
        if self._frequency[rarest] < _SAMPLE // _BYTE_SEARCH_COST:
            offset = literal.index(rarest)
            at = offset - 1
            for _ in range(len(chunk) // _BYTE_SEARCH_COST):
                if (at := chunk.find(rarest, at + 1)) < 0:
                    return False
                if chunk.startswith(literal, at - offset):
                    return True
        return literal in chunk


def _split_words(data: bytes) -> memoryview:
    return memoryview(data)[: len(data) // WORD * WORD].cast("Q")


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


class TwoCores:
    """Once a log has proved long, a forked copy of the engine searches a part of each chunk."""

    def __init__(self, engine: Engine, longest: int, chunks_alone: int = _CHUNKS_ALONE) -> None:
        self._engine, self._overlap, self._left = engine, longest, chunks_alone
        self._other: SecondCore[set[bytes]] | None = None

    def present(self, chunk: bytes) -> set[bytes]:
        self._left -= 1
        if self._left == -1:
            self._other = self._fork()
        middle = max(len(chunk) // 2, len(chunk) - _SHARED_BYTES)
        # After an error or Ctrl-C, the other one's next answer would be for an earlier chunk.
        other, self._other = self._other, None
        if other:
            with contextlib.suppress(OSError, EOFError):
                other.start(memoryview(chunk)[middle:])
                found = self._engine.present(chunk[: middle + self._overlap]) | other.wait()
                self._other = other
                return found
        return self._engine.present(chunk)

    def _fork(self) -> "SecondCore[set[bytes]] | None":
        from buildmedic.process.second_core import SecondCore, can_fork

        with contextlib.suppress(OSError):
            if can_fork() and len(os.sched_getaffinity(0)) > 1:
                return SecondCore(self._engine.present, _SHARED_BYTES)
        return None


def count_newlines(data: bytes) -> int:
    """Count newlines. `replace` uses memchr, so it is three times as fast as `count`."""
    return len(data) - len(data.replace(b"\n", b""))


def choose_engine(literals: Sequence[bytes]) -> Engine:
    engine: Engine
    try:
        engine = Hyperscan(literals)
    except Exception:  # not installed, or built for a CPU that this is not
        engine = WordIndex(literals)
    return TwoCores(engine, max(map(len, literals)))
