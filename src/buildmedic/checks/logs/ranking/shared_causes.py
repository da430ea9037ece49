"""Group the findings of several logs or jobs by cause, and say which of them each cause hit."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from buildmedic.formats.quantities import format_count
from buildmedic.model import Finding, Report, Table
from buildmedic.model.findings import SEVERITIES, make_cause_key
from buildmedic.model.scrubbing import shorten

_MOST_ROWS = 20
_MOST_NAMES = 6
_SUMMARY_CHARS = 120


class SharedCause(NamedTuple):
    finding: Finding
    names: list[str]


def group_causes(reports: Mapping[str, Report]) -> list[SharedCause]:
    """Return each cause once: errors first, and then by how many of the reports have it."""
    causes: dict[tuple[str, str], SharedCause] = {}
    for name, report in reports.items():
        for finding in report.findings:
            # With no subject, only the package tells two cases of one problem apart.
            package = "" if finding.subject else finding.package
            key = make_cause_key(finding.problem, finding.subject), package
            kept, names = causes.get(key, (finding, []))
            worst = min(kept, finding, key=_rank_severity)
            causes[key] = SharedCause(worst, names if name in names[-1:] else [*names, name])
    return sorted(causes.values(), key=lambda c: (_rank_severity(c.finding), -len(c.names)))


def _rank_severity(finding: Finding) -> int:
    return SEVERITIES.index(finding.severity)


def shorten_paths(paths: Sequence[str]) -> list[str]:
    """Remove the directories, or the archive, that all the paths share."""
    start = os.path.commonprefix(list(paths))  # noqa: RUF071
    shared = re.sub(r"[^/\\:]*$", "", start)
    return [path.removeprefix(shared) for path in paths]


def add_cause_table(merged: Report, reports: Mapping[str, Report], noun: str) -> Report:
    """Lead `merged` with the causes of `reports`, each of which is a `noun`, such as "job"."""
    causes = group_causes(reports)
    rows = [(f"{len(c.names):,}", _describe(c.finding), _list_names(c.names)) for c in causes]
    title = "Causes"
    if len(rows) > _MOST_ROWS:
        title += f" ({_MOST_ROWS} of {len(rows):,}; --json lists them all)"
    table = Table(title, ("count", "cause", f"{noun}s"), tuple(rows[:_MOST_ROWS]), leads=True)
    listed = [
        {
            "problem": finding.problem,
            "identity": finding.identity,
            "severity": finding.severity,
            "summary": finding.summary,
            "count": len(names),
            f"{noun}s": names,
        }
        for finding, names in causes
    ]
    verdicts = [{"name": name, "verdict": report.verdict} for name, report in reports.items()]
    return replace(
        merged,
        headline=_make_headline(reports, causes, noun),
        blocks=(table, *merged.blocks) if rows else merged.blocks,
        details={**merged.details, "causes": listed, f"{noun}s": verdicts},
        has_separate_builds=True,
    )


def _list_names(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES:,} more" if names[_MOST_NAMES:] else ""
    return ", ".join(names[:_MOST_NAMES]) + more


def _describe(finding: Finding) -> str:
    text = shorten(finding.summary, _SUMMARY_CHARS)
    if finding.confidence == "possible":
        text += " (a guess)"
    return text if finding.severity == "error" else f"{finding.severity}: {text}"


def _make_headline(reports: Mapping[str, Report], causes: Sequence[SharedCause], noun: str) -> str:
    verdicts = [report.verdict for report in reports.values()]
    text = f"{verdicts.count('failed'):,} of {format_count(len(verdicts), noun)} failed"
    if errors := sum(cause.finding.severity == "error" for cause in causes):
        text += f", from {format_count(errors, 'cause')}"
    for verdict, words in (("suspect", "with a wrong product"), ("unknown", "with no outcome")):
        if verdict in verdicts:
            text += f"; {verdicts.count(verdict):,} {words}"
    return f"{text}."
