"""Python hooks that refine a catalog match. A problem names one as "module.function".

An adviser takes a `Case` and returns it with more values for the catalog's texts, or as a more
exact problem. It reads only the case and the catalog's tables, never the machine. A special case
that a pattern can recognise belongs in the catalog, as a clue. Each module declares the values
that it reads as a `Parts` record.
"""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import NamedTuple

from buildmedic.catalog import Catalog
from buildmedic.catalog.matching import capture_values, read_clue
from buildmedic.model import Confidence, Situation
from buildmedic.model.debug import debug


class Case(NamedTuple):
    """One problem, with everything that the log says around it."""

    problem: str
    values: Mapping[str, str]
    """The values of the first message."""
    situation: Situation
    messages: tuple[str, ...] = ()
    """Every message grouped under this finding."""
    all_values: tuple[Mapping[str, str], ...] = ()
    """The values of each of those messages."""
    nearby: str = ""
    """The lines around the first message."""
    log: str = ""
    """The whole attempt, or as much of a long one as was kept."""
    confidence: Confidence | None = None
    """None keeps the problem's own confidence."""
    cause: str = ""
    """For a build that went on, the id of the problem that it survived."""
    culprit: str = ""
    """The package whose code is at fault, if that is known."""

    @property
    def message(self) -> str:
        return self.messages[0] if self.messages else ""

    def with_values(self, **values: str | None) -> "Case":
        known = {name: value for name, value in values.items() if value}
        return self._replace(values={**self.values, **known})

    def as_problem(self, problem: str, **values: str | None) -> "Case":
        return self._replace(problem=problem, confidence=None).with_values(**values)

    def blame(self, package: str | None) -> "Case":
        return self._replace(culprit=package or self.culprit).with_values(culprit=package)

    def with_confidence(self, confidence: Confidence) -> "Case":
        return self._replace(confidence=confidence)


Adviser = Callable[[Case], Case]


def load_adviser(name: str) -> Adviser:
    module, function = name.split(".")
    found: Adviser = getattr(import_module(f"{__name__}.{module}"), function)
    return found


def apply_advisers(case: Case, catalog: Catalog) -> Case:
    """Apply the problem's captures, adviser and clues, then those of any problem it turns into."""
    seen = set()
    while case.problem not in seen:
        seen.add(case.problem)
        problem = catalog[case.problem]
        case = case._replace(values={**capture_values(problem.capture, case.nearby), **case.values})
        if problem.adviser:
            case = load_adviser(problem.adviser)(case)
        if case.problem != problem.id:
            debug(__name__, "%s refined %s to %s", problem.adviser, problem.id, case.problem)
            continue
        for clue in problem.clues:
            known = {**case.situation.to_facts(), **case.values}
            case = case.with_values(**read_clue(clue, known, case.nearby, case.log))
    return case
