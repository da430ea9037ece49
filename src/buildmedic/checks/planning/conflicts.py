"""Where the pins cannot all hold, find the smallest change to them that resolves."""

import itertools
import shlex
from collections.abc import Sequence
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from buildmedic.checks.planning.names import quote_entry
from buildmedic.checks.planning.pin_survey import look_up_each
from buildmedic.checks.planning.solving import Solution, Solver
from buildmedic.findings.factory import make_finding
from buildmedic.formats.quantities import format_list
from buildmedic.host.requirements.records import Entry
from buildmedic.host.resolver import Question
from buildmedic.model import Evidence, Finding, Fix

_MOST_SINGLE_TRIES = 6
_MOST_CHANGES = 8
_QUOTED = 490


def report_conflict(
    solver: Solver,
    failed: Solution,
    entries: Sequence[Entry],
    absent: Sequence[str],
    command: Sequence[str],
) -> Finding:
    """`absent` are the pins that the index cannot meet even alone. A fix extends `command`."""
    by_name = {entry.name: entry for entry in entries}
    blamed = list(dict.fromkeys([*absent, *failed.resolution.list_blamed(by_name)]))
    evidence = [quote_entry(each) for each in entries if each.name in blamed[:3]]
    evidence.append(Evidence(_quote_explanation(failed.resolution.error), source="uv"))
    names = format_list(blamed, 6) or "the requirements"
    values = {"python": failed.question.python, "names": names}
    finding = make_finding("pins-cannot-hold", values, evidence=evidence)
    question = replace(failed.question, before=None, earlier={})
    choices = _list_changes(solver, question, by_name, blamed, absent)
    fixes = tuple(_make_fix(change, by_name, command) for change in choices[:3] if change)
    each_alone = (make_finding(finding.problem, {**values, "blamed": name}) for name in blamed)
    known = [fix for found in each_alone for fix in found.fixes if fix not in finding.fixes]
    return replace(finding, fixes=(*known, *(fixes or finding.fixes))[:3])


def _quote_explanation(error: str) -> str:
    """uv ends with the requirements that conflict, after a long account of their releases."""
    text = " ".join(error.partition("hint:")[0].split())
    return text if len(text) <= _QUOTED else f"...{text[-_QUOTED:].partition(' ')[2]}"


def _list_changes(
    solver: Solver,
    question: Question,
    by_name: dict[str, Entry],
    blamed: list[str],
    absent: Sequence[str],
) -> list[dict[str, str]]:
    """Return the changes that resolve, the smallest first. An empty release leaves a name out."""
    # An export of a conda environment names many releases and packages that only conda has.
    bare = [Entry(Requirement(name), "") for name, entry in by_name.items() if entry.from_conda]
    left_out = dict.fromkeys(look_up_each(solver.resolver, bare, question.python).absent, "")
    kept = [
        r for r in question.requirements if canonicalize_name(Requirement(r).name) not in left_out
    ]
    question, blamed = (
        replace(question, requirements=kept),
        [n for n in blamed if n not in left_out],
    )
    if left_out and not solver.solve(question).resolution.error:
        return [left_out]
    singles = []
    for name in [n for n in blamed if {*absent} <= {n, *left_out}][:_MOST_SINGLE_TRIES]:
        if version := _find_nearest(solver, question, by_name[name], [name]):
            singles.append((_measure(by_name[name], version), {name: version}))
    choices = [change for _, change in sorted(singles, key=lambda each: each[0])]
    choices = choices or [_change_several(solver, question, by_name, blamed)]
    return [{**change, **left_out} for change in choices if change]


def _restate(question: Question, names: Sequence[str], added: Sequence[str] = ()) -> Question:
    """Return the question with no version asked of these packages, but for `added`."""

    def loosen(line: str) -> str:
        requirement = Requirement(line)
        if canonicalize_name(requirement.name) in names:
            requirement.specifier = Requirement("any").specifier
        return str(requirement)

    constraints = (*map(loosen, question.constraints), *added)
    sources = {name: each for name, each in question.from_source.items() if name not in names}
    requirements = [*map(loosen, question.requirements)]
    return replace(
        question, requirements=requirements, constraints=constraints, from_source=sources
    )


def _get_version(entry: Entry) -> Version:
    clause = next(iter(entry.requirement.specifier), None)
    try:
        return Version(Version(clause.version.removesuffix(".*") if clause else "0").public)
    except ValueError:
        return Version("0")


def _find_nearest(
    solver: Solver, question: Question, entry: Entry, loosened: Sequence[str]
) -> str | None:
    """Return the release nearest to a pin that resolves, if the `loosened` pins may change."""
    name, pinned = entry.name, _get_version(entry)

    def ask(specifier: str) -> Version | None:
        solution = solver.solve(_restate(question, loosened, [name + specifier]))
        release = solution.resolution.releases.get(name)
        return Version(release.version) if release else None

    below, above = ask(f"<={pinned}"), ask(f">={pinned}")
    if above:
        # uv takes the newest. Asking for the lowest would take ancient releases of all the rest.
        solution = solver.solve(_restate(question, loosened, [f"{name}=={above}"]))
        others = [each.pin for each in solution.resolution.releases.values() if each.name != name]
        bounded = _restate(solution.question, loosened, [f"{name}>={pinned}", *others])
        lowest = solver.resolver.resolve(replace(bounded, lowest=True)).releases.get(name)
        above = Version(lowest.version) if lowest else above
    found = [str(each) for each in (above, below) if each]
    return min(found, key=lambda version: _measure(entry, version), default=None)


def _measure(entry: Entry, version: str) -> tuple[int, ...]:
    """Order changes by the first number that differs, and by how much."""
    pairs = itertools.zip_longest(
        _get_version(entry).release, Version(version).release, fillvalue=0
    )
    return next(((-at, abs(a - b)) for at, (a, b) in enumerate(pairs) if a != b), (-9, 0))


def _change_several(
    solver: Solver, question: Question, by_name: dict[str, Entry], blamed: list[str]
) -> dict[str, str]:
    """Loosen what uv blames until it resolves, then restore each pin that can be restored."""
    loosened = list(blamed)
    while (answer := solver.solve(_restate(question, loosened)).resolution).error:
        more = [name for name in answer.list_blamed(by_name) if name not in loosened]
        if not more or len(loosened) > len(blamed) + _MOST_CHANGES:
            return {}
        loosened += more
    for name in list(loosened):
        rest = [other for other in loosened if other != name]
        if not solver.solve(_restate(question, rest)).resolution.error:
            loosened = rest
    change = {}
    for at, name in enumerate(loosened):
        if not (version := _find_nearest(solver, question, by_name[name], loosened[at:])):
            return {}
        change[name] = version
        question = _restate(question, [name], [f"{name}=={version}"])
    return change


def _make_fix(change: dict[str, str], by_name: dict[str, Entry], command: Sequence[str]) -> Fix:
    pins = {name: f"{name}=={version}" for name, version in change.items() if version}
    parts = (f"{by_name[n].requirement} to {pin} ({by_name[n].origin})" for n, pin in pins.items())
    left_out = [name for name in change if name not in pins]
    summaries = [f"Change {format_list(parts, _MOST_CHANGES * 2)}"] if pins else []
    if left_out:
        summaries.append(f"Go without {format_list(left_out, 20)}, which only conda has")
    options = [*(f"--pin={pin}" for pin in pins.values()), *(f"--without={n}" for n in left_out)]
    return Fix(". ".join(summaries), shlex.join([*command, *options]))
