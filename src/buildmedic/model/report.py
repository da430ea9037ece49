"""What every command returns."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, is_dataclass
from importlib import import_module
from typing import Any, Literal

from buildmedic import model
from buildmedic.model.findings import UNSAVED, Finding, saved_fields
from buildmedic.model.results import TestCounts, TestResult
from buildmedic.model.scrubbing import scrub_record, shorten
from buildmedic.model.situation import Facts, Situation

SCHEMA = 1
_COMMAND_CHARS = 2000

# suspect: the build exited with 0, but its product is wrong.
Verdict = Literal["failed", "suspect", "passed", "unknown"]
# "passed" is last because it claims that everything was checked.
WORST_FIRST: tuple[Verdict, ...] = ("failed", "suspect", "unknown", "passed")


@dataclass(frozen=True, slots=True)
class Report:
    """The result of a command."""

    command: str
    verdict: Verdict
    findings: tuple[Finding, ...] = ()
    """The first is the root cause."""
    tests: tuple[TestResult, ...] = ()
    gaps: tuple[str, ...] = ()
    """What this input cannot tell, and where to look."""
    headline: str = ""
    """One closing line."""
    facts: Facts = field(default_factory=dict, hash=False)
    folded: tuple[Finding, ...] = ()
    """Errors that follow from a finding, and harmless ones."""
    decisions: tuple[str, ...] = ()
    """The reason for each ranking decision."""
    blocks: "tuple[model.Block, ...]" = ()
    """Tables and charts for people. `details` has the same data for programs."""
    details: Mapping[str, Any] = field(default_factory=dict, hash=False)
    test_counts: TestCounts | None = None
    """None if the input has no totals. `tests` may name only those that did not pass."""
    has_separate_builds: bool = field(default=False, compare=False, metadata=UNSAVED)
    """It merges several builds, and its headline sums them up."""

    @property
    def situation(self) -> Situation:
        """`facts` as a typed record."""
        return Situation.from_facts(self.facts)

    @property
    def exit_status(self) -> int:
        return 1 if self.verdict in ("failed", "suspect") else 0

    def __repr__(self) -> str:
        parts = [f"{self.command}: {self.verdict}"]
        if self.findings:
            first = self.findings[0]
            parts.append(f"{first.problem} {shorten(first.summary, 80)!r}")
        if self.findings[1:]:
            parts.append(f"and {len(self.findings) - 1:,} more")
        return f"<Report of {', '.join(parts)}>"

    def _repr_markdown_(self) -> str:
        return self._render("markdown")

    def _repr_html_(self) -> str:
        """What a notebook shows. It has no colours of its own, so it suits any theme."""
        from html import escape

        return f'<pre style="white-space: pre-wrap">{escape(self._render("text"))}</pre>'

    def _render(self, format: str) -> str:
        # Notebooks look for these methods on the record, although formats are a higher layer.
        return str(import_module("buildmedic.render").render(self, format))

    def to_json(self) -> dict[str, Any]:
        """The report as `--json` prints it, with secrets masked."""
        return {"schema": SCHEMA, **_to_json_value(scrub_record(self))}


def verdict_of(findings: Iterable[Finding]) -> Verdict:
    return "failed" if any(finding.severity == "error" for finding in findings) else "passed"


def worst_verdict(verdicts: Iterable[Verdict]) -> Verdict:
    """Return the verdict of a whole, given those of its parts. With no parts it is unknown."""
    return min(verdicts, key=WORST_FIRST.index, default="unknown")


def _to_json_value(value: Any) -> Any:
    if is_dataclass(value):
        record = {f.name: _to_json_value(getattr(value, f.name)) for f in saved_fields(value)}
        if isinstance(value, Finding):
            record |= {"identity": value.identity, "command": value.command[:_COMMAND_CHARS]}
        return record
    if isinstance(value, Mapping):
        return {str(key): _to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json_value(item) for item in value]
    return value
