"""Evidence set among the lines of the log that surround it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from buildmedic.model import Evidence


@dataclass(frozen=True, slots=True)
class Row:
    line: int | None
    text: str
    marked: bool


@dataclass(frozen=True, slots=True)
class Excerpt:
    source: str | None
    rows: list[Row]

    def follows_gap(self, index: int) -> bool:
        """Whether lines of the log are left out above this row."""
        line = self.rows[index].line
        above = [row.line for row in self.rows[:index] if row.line]
        return bool(line and above and not 0 <= line - above[-1] <= 1)


def excerpts(evidence: Sequence[Evidence]) -> list[Excerpt]:
    """An excerpt for each source, in which no line of the log shows twice."""
    by_source: dict[str | None, list[Row]] = {}
    for quoted in evidence:
        rows = by_source.setdefault(quoted.source, [])
        earlier = {(row.line, row.text): index for index, row in enumerate(rows)}
        for row in _rows(quoted):
            index = earlier.get((row.line, row.text)) if row.line else None
            if index is None:
                rows.append(row)
            elif row.marked:
                rows[index] = replace(rows[index], marked=True)
    return [Excerpt(source, rows) for source, rows in by_source.items()]


def _rows(evidence: Evidence) -> list[Row]:
    lines = evidence.text.split("\n")
    wanted = [line.strip() for line in lines if line.strip()]
    first = evidence.line or 0

    def quotes(line: int, text: str) -> bool:
        return first <= line < first + len(lines) and any(part in text for part in wanted)

    context = [Row(c.line, c.text, quotes(c.line, c.text)) for c in evidence.context]
    if wanted and all(any(part in row.text for row in context if row.marked) for part in wanted):
        return context
    # The context leaves the message out, or has it still encoded: the decoded text takes its place.
    before = [row for row in context if (row.line or 0) < first]
    after = [row for row in context if (row.line or 0) > first and not row.marked]
    own = [Row(None if number else evidence.line, line, True) for number, line in enumerate(lines)]
    return [*before, *own, *after]
