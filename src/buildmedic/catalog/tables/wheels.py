"""Which compiled distributions normally come as wheels, and from which release for each Python."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

from buildmedic.catalog.tables.reading import table, version


@dataclass(frozen=True, slots=True)
class Wheels:
    distribution: str
    first: Mapping[str, str]
    """For a Python such as "3.12", the first release with wheels for it. Oldest Python first."""

    def predates(self, release: str, python: str) -> bool | None:
        """Whether a release is older than the first with wheels for this Python."""
        if python not in self.first or not version(release):
            return None
        return _padded(release) < _padded(self.first[python])

    def newest_python(self, release: str) -> str | None:
        """The newest Python that this release has wheels for, as far as the table goes."""
        fitting = [python for python in self.first if self.predates(release, python) is False]
        return fitting[-1] if fitting else None


def wheels(distribution: str) -> Wheels | None:
    return _wheels().get(re.sub(r"[-_.]+", "-", distribution).lower())


def _padded(release: str) -> tuple[int, ...]:
    return (*version(release), 0, 0)[:3]


@cache
def _wheels() -> dict[str, Wheels]:
    return {
        name: Wheels(name, {key: cell for key, cell in row.items() if cell and key[0].isdigit()})
        for row in table("wheels").rows
        for name in row["distribution"].split()
    }
