"""Decode JSON that was on one line until a terminal or a mail program wrapped it.

Lines are joined only if they then parse as one object, so a cut one swallows nothing after it.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate

from buildmedic.logs.lines import Line
from buildmedic.logs.unwrap import quoted_strings

_OPENING = r'(?:> ?)*(?:.{0,300}=> |\[)?(?=\{"\w)'
_MOST_LINES, _MOST_TRIES, _WIDEST = 20_000, 20, 1000


def decode(lines: list[Line]) -> list[Line]:
    result: list[Line] = []
    done = searched = 0
    for index, line in enumerate(lines):
        if index < searched or '{"' not in line.text or len(line.text) > _WIDEST:
            continue
        if not _closes(line.text) and (opening := re.match(_OPENING, line.text)):
            searched, decoded = _read_object(lines, index, opening.end())
            if decoded:
                result += [*lines[done:index], *decoded]
                done = searched
    return result + lines[done:]


def _closes(text: str) -> bool:
    return text.rstrip(" ,]").endswith("}")


def _read_object(lines: list[Line], first: int, start: int) -> tuple[int, list[Line]]:
    """Return where the search ended, and the decoded lines if the object ends there."""
    marks = len(lines[first].text) - len(lines[first].text.lstrip("> "))
    tries, limit = 0, min(len(lines), first + _MOST_LINES)
    for last in range(first + 1, limit):
        if "=> {" in lines[last].text and lines[last].text[marks:].startswith(("fatal: ", "ok: ")):
            return last, []
        if _closes(lines[last].text):
            parts = _restore_spaces([line.text[marks:] for line in lines[first : last + 1]])
            if _parses("".join(parts), start - marks):
                return last + 1, list(_locate_lines(lines[first : last + 1], parts, marks))
            if (tries := tries + 1) == _MOST_TRIES:
                return last, []
    return limit, []


def _restore_spaces(rows: list[str]) -> list[str]:
    """Restore the spaces that word wrapping dropped. A terminal cuts at a column and drops none."""
    width = max(map(len, rows))
    by_column = all(len(row) >= width - 1 for row in rows[:-1])
    return [
        row if len(row) == width and (by_column or " " not in row) else row.rstrip() + " "
        for row in rows
    ]


def _parses(text: str, start: int) -> bool:
    import json

    try:
        json.JSONDecoder().raw_decode(text, start)
    except (ValueError, RecursionError):
        return False
    return True


def _locate_lines(rows: list[Line], parts: list[str], marks: int) -> Iterator[Line]:
    starts = [0, *accumulate(map(len, parts[:-1]))]
    for line in quoted_strings.decode([Line("".join(parts), 0)]):
        offset = max(0, line.column - 1)
        row = bisect_right(starts, offset) - 1
        yield rows[row].cut(marks + offset - starts[row], line.text)
