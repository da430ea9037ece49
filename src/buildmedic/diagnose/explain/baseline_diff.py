"""Compare the versions and flags of a good and a bad build, and relate them to the cause."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import IntEnum
from typing import NamedTuple

from buildmedic.findings.fix_templates import MOST_FIXES
from buildmedic.logs.versions import BuildVersions, Kind, LoggedValue
from buildmedic.model import Finding, Fix, Report, Table
from buildmedic.model.findings import normalise_subject
from buildmedic.model.scrubbing import MASK, scrub, shorten

_KINDS: tuple[Kind, ...] = ("image", "tool", "package", "flag", "variable")
_MOST_SHOWN, _MOST_IN_WHY = 15, 2
_COMPILERS = ("gcc", "clang", "appleclang", "msvc", "cuda", "rustc")
_OF_PYTHON_VERSION = (
    *("built-for-other-python", "python-version-unsupported", "python-too-old", "python2-only"),
    *("async-keyword", "python-headers-missing", "setuptools-api-removed", "stdlib-removed"),
)


class Tie(IntEnum):
    """How closely a change is connected with the cause."""

    NONE = 0
    IN_STEP = 1
    IN_CAUSE = 2
    IN_ERROR = 3


_TIES = {
    Tie.IN_ERROR: "the error names it",
    Tie.IN_CAUSE: "the cause involves it",
    Tie.IN_STEP: "used in the failing step",
}


class VersionChange(NamedTuple):
    kind: Kind
    name: str
    before: str | None
    after: str | None
    """None where the log does not have it at all."""
    line: int | None
    """In the bad log."""
    tie: Tie = Tie.NONE

    @property
    def sentence(self) -> str:
        before, after = (self._spelled(value or "") for value in (self.before, self.after))
        if self.before is None:
            return f"{after} is new"
        if self.after is None:
            return f"{before} is gone"
        new = after if self.kind == "flag" else shorten(self.after, 80) or "empty"
        return f"{before} became {new}"

    def to_json(self) -> dict[str, object]:
        return {**self._asdict(), "tie": _TIES.get(self.tie), "summary": self.sentence}

    def _spelled(self, value: str) -> str:
        joint = "=" if self.kind in ("flag", "variable") else " "
        joint = "" if re.fullmatch(r"[-/]O|/std:", self.name) else joint
        return self.name + (joint + shorten(value, 80) if value else "")


def list_changes(
    good: BuildVersions, bad: BuildVersions, cause: Finding | None
) -> list[VersionChange]:
    """Return what differs. The changes that the cause mentions come first."""
    changes = [_mask_secret(change) for change in _find_changes(good, bad)]
    changes = (
        [change._replace(tie=_find_tie(change, cause)) for change in changes] if cause else changes
    )
    # A build that failed stopped early, so what it lacks says nothing unless the error names it.
    changes = [
        c for c in changes if c.after is not None or c.kind == "flag" or c.tie is Tie.IN_ERROR
    ]
    tools = {change.name for change in changes if change.kind == "tool"}
    changes = [c for c in changes if c.kind != "package" or c.name not in tools]
    changes.sort(key=lambda c: (-c.tie, None in (c.before, c.after), _KINDS.index(c.kind), c.name))
    return changes


def add_changes(report: Report, good: BuildVersions, bad: BuildVersions) -> Report:
    cause = report.findings[0] if report.findings else None
    changes = list_changes(good, bad, cause)
    gaps = [] if good.complete and bad.complete else ["Too many versions are named to compare all."]
    if not changes:
        shared = len(good.values.keys() & bad.values.keys())
        gaps.append(
            f"None of the {shared:,} versions and flags that both logs show has changed. Look at "
            "the sources, or at what the logs do not show."
            if shared
            else "The two logs show no version or flag to compare. Have the job print them: "
            "pip install -v, pip list, the compiler's --version."
        )
    findings = (_mention_changes(cause, changes), *report.findings[1:]) if cause else ()
    listed = [change.to_json() for change in changes]
    return replace(
        report,
        findings=findings,
        gaps=(*report.gaps, *gaps),
        blocks=(*([_make_table(changes)] if changes else []), *report.blocks),
        details={**report.details, "changes": listed},
    )


def _find_changes(good: BuildVersions, bad: BuildVersions) -> Iterator[VersionChange]:
    kinds_known = {kind for kind, _ in good.values}
    for (kind, name), seen in bad.values.items():
        earlier = good.values.get((kind, name), [])
        new = _subtract(seen, earlier)
        if new and earlier:
            before = (_subtract(earlier, seen) or earlier)[-1]
            yield VersionChange(kind, name, before.value, new[-1].value, new[-1].line)
        elif new and kind in kinds_known and _could_have_been_seen(kind, name, good, bad):
            yield VersionChange(kind, name, None, new[-1].value, new[-1].line)
    lists_packages = any(kind == "package" for kind, _ in bad.values)
    dropped = {flag for program in bad.always for flag in good.always.get(program, ())}
    for (kind, name), earlier in good.values.items():
        missed = name in dropped if kind == "flag" else kind == "package" and lists_packages
        if missed and (kind, name) not in bad.values:
            yield VersionChange(kind, name, earlier[-1].value, None, None)


def _subtract(seen: Sequence[LoggedValue], others: Sequence[LoggedValue]) -> list[LoggedValue]:
    known = {_normalise_value(other.value) for other in others}
    return [one for one in seen if _normalise_value(one.value) not in known]


def _normalise_value(value: str) -> str:
    """Remove temporary directories from a path, since they differ in every run."""
    return normalise_subject(value) if "/" in value else value


def _could_have_been_seen(kind: Kind, name: str, good: BuildVersions, bad: BuildVersions) -> bool:
    """Return whether the good log would show this. Ninja and pip print only failed commands."""
    if kind == "flag":
        return any(
            name in flags and program in good.always for program, flags in bad.always.items()
        )
    # A digest is known under its tag, and a new tag has a row of its own.
    return kind != "tool" and not (kind == "image" and ":" in name)


def _mask_secret(change: VersionChange) -> VersionChange:
    """Mask a secret value now, since it is not recognisable later without its name."""
    pairs = (f"{change.name}={value}" for value in (change.before, change.after) if value)
    if all(scrub(pair) == pair for pair in pairs):
        return change
    return change._replace(before=change.before and MASK, after=change.after and MASK)


def _find_tie(change: VersionChange, cause: Finding) -> Tie:
    name = re.sub(r"^-[DU]|^--define=|^lib(?=\w\w)|-dev(?:el)?$|^python3-", "", change.name)
    name = name.rpartition("/")[2].partition(":")[0] if change.kind == "image" else name
    spelled = "[-_.]".join(map(re.escape, re.split(r"(?<=\w)[-_.]", name)))
    word = re.compile(rf"(?i)(?<![a-z0-9_])(?:lib)?{spelled}(?![a-z0-9_])")
    reported = " ".join(evidence.text for evidence in cause.evidence)
    if change.kind in ("flag", "variable"):
        words = set(re.split(r"[\s,=]+", change.after or "")) - set(
            re.split(r"[\s,=]+", change.before or "")
        )
        # gcc ends a message with the flag that made it an error: [-Werror=unused-variable].
        if any(len(w) > 3 and re.search(rf"(?<!\w){re.escape(w)}(?!\w)", reported) for w in words):
            return Tie.IN_ERROR
    if change.name == "python":
        # Every traceback has the word, and a patch release breaks next to nothing.
        minors = {".".join((value or "").split(".")[:2]) for value in (change.before, change.after)}
        if len(minors) == 1:
            return Tie.NONE
        is_cure = any(fix.kind == "older-python" for fix in cause.fixes)
        return Tie.IN_CAUSE if is_cure or cause.problem in _OF_PYTHON_VERSION else Tie.IN_STEP
    if change.after is None and change.kind == "package":
        return Tie.IN_ERROR if word.match(cause.subject) and " " not in cause.subject else Tie.NONE
    if word.search(_strip_directories(f"{cause.summary} {reported}")) and len(name) > 2:
        return Tie.IN_ERROR
    if word.search(_strip_directories(cause.why)) and len(name) > 2:
        return Tie.IN_CAUSE
    around = [near.text for e in cause.evidence for near in e.context if near.line != change.line]
    advice = [f"{fix.summary} {fix.command or ''}" for fix in cause.fixes]
    if change.kind == "tool" and change.name in _COMPILERS:
        used = bool(cause.command or cause.location or set(cause.trail) & {"ld", "nvcc"})
    elif change.kind == "flag":
        used = word.search(cause.command) is not None
    else:
        text = _strip_directories(" ".join([*around, *advice, cause.package]))
        used = len(name) > 2 and word.search(text.replace("pip install", "")) is not None
    return Tie.IN_STEP if used else Tie.NONE


def _strip_directories(text: str) -> str:
    """Reduce each path to its file name and its package or include directory."""
    owners = re.findall(r"(?:-packages|include)[/\\]([\w.-]+)[/\\]", text)
    return " ".join([*(re.split(r"[/\\]", word)[-1] for word in text.split()), *owners])


def _mention_changes(cause: Finding, changes: Sequence[VersionChange]) -> Finding:
    tied = [change for change in changes if change.tie >= Tie.IN_CAUSE][:_MOST_IN_WHY]
    if not tied:
        return cause
    why = f"{cause.why} Since the good log, {' and '.join(c.sentence for c in tied)}."
    fixes, first = cause.fixes, tied[0]
    # No command goes with it: a log never chooses what is installed.
    if first.before and first.after and first.kind in ("package", "tool", "image"):
        back = Fix(f"Go back to {first.name} {first.before}, to see whether that is the cause")
        fixes = (*fixes, back)[:MOST_FIXES]
    return replace(cause, why=why.strip(), fixes=fixes)


def _make_table(changes: Sequence[VersionChange]) -> Table:
    rows = [(str(c.kind), c.sentence, _TIES.get(c.tie, "")) for c in changes[:_MOST_SHOWN]]
    if len(changes) > _MOST_SHOWN:
        rows.append(("", f"and {len(changes) - _MOST_SHOWN:,} more (--json lists them)", ""))
    header = ("kind", "change", "tie to the cause")
    return Table("What changed since the good log", header, tuple(rows))
