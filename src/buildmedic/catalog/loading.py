"""Load the built-in problems, and a team's own."""

import os
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from buildmedic.catalog.parsing import parse
from buildmedic.catalog.problem import Problem
from buildmedic.model import UsageError
from buildmedic.model.tomlfile import read_toml

PROBLEM_FILES = Path(__file__).parent / "problems"


class Catalog:
    def __init__(self, problems: Iterable[Problem], ignored: Iterable[str] = ()) -> None:
        self._problems = {problem.id: problem for problem in problems}
        self.ignored = frozenset(ignored)
        for name in self.ignored:
            self[name]

    def __iter__(self) -> Iterator[Problem]:
        return iter(self._problems.values())

    def __contains__(self, name: str) -> bool:
        return name in self._problems

    def __getitem__(self, name: str) -> Problem:
        if name not in self._problems:
            from difflib import get_close_matches

            close = get_close_matches(name, self._problems, n=1)
            hint = f"; did you mean '{close[0]}'?" if close else ""
            raise UsageError(f"no problem has the id '{name}'{hint}")
        return self._problems[name]


@cache
def builtin() -> Catalog:
    return Catalog(
        problem
        for path in sorted(PROBLEM_FILES.glob("*.toml"))
        for problem in parse(read_toml(path), path.name, path.stem, custom=False)
    )


def load(rules: Iterable[str | os.PathLike[str]] = (), ignore: Iterable[str] = ()) -> Catalog:
    """Ours, then each rule file or folder of them. A problem replaces an earlier one of its id."""
    problems = list(builtin())
    for path in map(Path, rules):
        for file in sorted(path.glob("*.toml")) if path.is_dir() else [path]:
            problems += parse(read_toml(file), str(file), file.stem, custom=True)
    return Catalog(problems, ignore)
