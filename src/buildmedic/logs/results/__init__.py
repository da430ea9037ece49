"""Test results, from what a runner prints or from the files that it writes.

The console readers are a file a runner. `files` tells the other inputs by their first bytes.
"""

import re
from collections.abc import Iterator

from buildmedic.logs.lines import Lines
from buildmedic.logs.results import bazel, ctest, gtest, pytest, unittest
from buildmedic.logs.results.entries import TestEntry, TestOutput

__all__ = ["TestEntry", "TestOutput", "read_tests"]


def read_tests(lines: Lines) -> TestOutput:
    """A runner inside another, such as gtest under Bazel, counts only as that test's output."""
    outer = [*bazel.entries(lines), *ctest.entries(lines)]
    inner = [*pytest.entries(lines), *unittest.entries(lines), *gtest.entries(lines)]
    if outer and inner:
        covered = {at for entry in outer for part in entry.sections + entry.forgiven for at in part}
        inner = [entry for entry in inner if entry.line not in covered]
    totals = bazel.totals(lines) or ctest.totals(lines)
    if not outer:
        totals = totals or pytest.totals(lines) or gtest.totals(lines) or unittest.totals(lines)
    gaps = () if outer else pytest.gaps(lines)
    return TestOutput([*outer, *inner], list(_runs(lines)), *(totals or (0, 0)), gaps)


def _runs(lines: Lines) -> Iterator[range]:
    for opening, closing, literals in (pytest.RUN, ctest.RUN, gtest.RUN):
        if starts := lines.find(opening):
            ends = [at for at in lines.find(*literals) if re.search(closing, lines.plain[at][:500])]
            for start, limit in zip(starts, [*starts[1:], len(lines)], strict=True):
                if closed := [end for end in ends if start < end < limit]:
                    yield range(start, closed[-1] + 1)
