"""The literals that make the sieve keep a part of a long log."""

import re
from collections.abc import Iterable

from buildmedic.logs.literals import SHORTEST_INDEXED

# Without hyperscan each short trigger costs a pass over the log, so these few stand in for every
# short literal whose messages hold one of them.
STEMS = (
    "rror:",
    "rror ",
    "error[",
    "ERROR",
    "FAIL",
    "fatal:",
    "***",
    "##[",
    "Killed",
    "TASK [",
    "not found",
)

# What JSON and HTML escape, and what `plain` changes, cannot be looked for in the raw bytes.
_UNSAFE = r"['\"<>&\\]|[^ -~]"


def triggers(rules: Iterable[tuple[str, Iterable[str]]]) -> list[bytes]:
    """From pairs of a literal and example messages that hold it."""
    chosen = set(STEMS)
    for literal, examples in rules:
        piece = max(re.split(_UNSAFE, literal), key=len)
        if len(piece) >= SHORTEST_INDEXED:
            chosen.add(piece)
        elif not _stems_cover(literal, [text for text in examples if literal in text]):
            chosen.add(piece if len(piece) >= 4 else literal)
    return sorted(trigger.encode() for trigger in chosen)


def _stems_cover(literal: str, examples: list[str]) -> bool:
    return all(any(stem in text for stem in STEMS) for text in examples or [literal])
