"""For each Python, which of the pins have a wheel, only a source release, or nothing."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date

from buildmedic.host.requirements.records import Entry
from buildmedic.host.resolver import IndexFailure, Question, Release, Resolver
from buildmedic.tools.python_requirements import is_wanted

_AT_ONCE = 4
_FEW = 3


@dataclass(frozen=True, slots=True)
class PinSurvey:
    python: str
    releases: Mapping[str, Release]
    absent: tuple[str, ...]
    """The pins that cannot be installed on this Python at all."""

    @property
    def without_wheels(self) -> list[str]:
        return [name for name, release in self.releases.items() if not release.has_wheel]

    @property
    def cost(self) -> tuple[int, int]:
        return len(self.absent), len(self.without_wheels)


def survey_pins(
    resolver: Resolver, entries: Sequence[Entry], pythons: Sequence[str], whole: str = ""
) -> list[PinSurvey]:
    """Return a survey for each Python, in their order. Raises `IndexFailure`.

    Each absent pin costs a question. So for a Python that is far worse than the best, other than
    `whole`, the survey lists only some of them and has no releases.
    """

    def survey(python: str) -> PinSurvey:
        return look_up_each(
            resolver, entries, python, most_absent=None if python == whole else most
        )

    most = _FEW
    while True:
        # The first one fills uv's cache, and is the only one to wait for an index that is down.
        first = survey(pythons[-1])
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            surveys = [*pool.map(survey, pythons[:-1]), first]
        if any(len(each.absent) < most for each in surveys):
            return surveys
        most *= 2


def look_up_each(
    resolver: Resolver,
    entries: Iterable[Entry],
    python: str,
    *,
    before: date | None = None,
    lowest: bool = False,
    most_absent: int | None = None,
) -> PinSurvey:
    left = [entry for entry in entries if is_wanted(entry.requirement, python)]
    absent: list[str] = []
    while left and len(absent) != most_absent:
        names = [entry.name for entry in left]
        lines = [str(entry.requirement) for entry in left]
        answer = resolver.look_up(Question(lines, python, before, lowest=lowest), names)
        if not answer.error:
            return PinSurvey(python, answer.releases, tuple(absent))
        if not (blamed := answer.list_blamed(names)):
            raise IndexFailure(answer.error)
        # The explanation starts with its subject, and may use other names as plain words.
        absent.append(min(blamed, key=lambda name: answer.error.find(f" {name}") % (1 << 30)))
        left = [entry for entry in left if entry.name != absent[-1]]
    return PinSurvey(python, {}, tuple(absent))


def list_best(surveys: Sequence[PinSurvey]) -> list[PinSurvey]:
    least = min(survey.cost for survey in surveys)
    return [survey for survey in surveys if survey.cost == least]
