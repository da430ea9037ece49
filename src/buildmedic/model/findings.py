"""What is wrong, and what shows it."""

import re
from collections.abc import Mapping
from dataclasses import Field, dataclass, field, fields
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from buildmedic.model.fixes import Fix

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")
"""Worst first."""

# confirmed: the input states the cause, or a probe showed it. likely: an inference that is rarely
# wrong. possible: everything else.
Confidence = Literal["confirmed", "likely", "possible"]

MissingKind = Literal[
    "header",
    "library",
    "runtime-library",
    "program",
    "pkg-config",
    "cmake-package",
    "cmake-file",
    "module",
]

EVIDENCE_CHARS = 500

# Marks a field that guides our own decisions and is not part of the JSON report.
UNSAVED = {"unsaved": True}

# One component of a path: a temporary directory or file, as systems and build tools name them.
TEMPORARY_NAME = (
    r"(?i:\.?te?mp|T|\.cache|\.?tmp[._-]?\w{6,}|pip-[a-z-]+-\w{6,}|build-env-\w{8}|cmTC_\w+"
    r"|pytest-\d+|cc\w{6}(?=\.))"
)
_TEMPORARY_PREFIX = rf"[^\s'\"]*[/\\]{TEMPORARY_NAME}[/\\][^\s'\"]*[/\\]"
_HASH_OR_ADDRESS = r"\b(?:0x[0-9a-fA-F]+|[0-9a-f]{12,})\b"
# These have a whole message as their subject, with its ports, process ids and measured values.
_FREE_TEXT = ("test-failed", "python-exception", "build-error", "step-failed", "cause-not-in-log")
_PYTHON_TAG = r"\b(python|cpython-|cp|py|pypy)\d\.?\d+t?"
_PLAIN_QUOTES = str.maketrans("‘’`“”", "'''\"\"")


@dataclass(frozen=True, slots=True)
class ContextLine:
    """A line near a piece of evidence."""

    line: int
    text: str


@dataclass(frozen=True, slots=True)
class Evidence:
    """A line of a log, or a fact about a file or the machine, that shows a finding."""

    text: str
    line: int | None = None
    """Counts newlines in the file as given, as `grep -n` does."""
    column: int | None = None
    """Counts characters from 1; set when the message is one of many on its line."""
    source: str | None = None
    """The log or binary that it comes from."""
    context: tuple[ContextLine, ...] = ()


@dataclass(frozen=True, slots=True)
class Location:
    """A place in the sources being built."""

    path: str
    line: int | None = None
    column: int | None = None


class Missing(NamedTuple):
    kind: MissingKind
    name: str


class Doubt(NamedTuple):
    """Why a finding whose problem is known is still a guess."""

    text: str
    """The sentences of `why` that list the causes."""
    settled: Confidence
    """The confidence once other evidence selects a cause."""


@dataclass(frozen=True, slots=True)
class Finding:
    """One problem, with its evidence and fixes."""

    problem: str
    severity: Severity
    confidence: Confidence
    summary: str
    evidence: tuple[Evidence, ...] = ()
    fixes: tuple[Fix, ...] = ()
    why: str = ""
    caution: str = ""
    """Advice to distrust, such as a tool's own misleading hint."""
    subject: str = ""
    """What the problem is about: the header, library, symbol or test."""
    trail: tuple[str, ...] = ()
    """The tools that were running, outermost first."""
    activity: str = ""
    """What the innermost tool was doing, such as "compiling src/a.c"."""
    command: str = field(default="", repr=False)
    """The command that failed, as the log shows it. It is for parsing, never for running."""
    package: str = ""
    attempt: str = ""
    """Which of several builds in one input it belongs to."""
    location: Location | None = None
    count: int = 1
    values: Mapping[str, str] = field(default_factory=dict, hash=False)
    """The named parts of the message, which fill the catalog's texts."""
    cause: "Finding | None" = field(default=None, compare=False, repr=False, metadata=UNSAVED)
    """For a build that passed with a wrong product: the error that it survived."""
    missing: Missing | None = field(default=None, compare=False, repr=False, metadata=UNSAVED)
    """The one thing that was not found, if that is the problem."""
    unexplained: bool = field(default=False, compare=False, repr=False, metadata=UNSAVED)
    """The input names failed tests, but does not say why they failed."""
    at_import: bool = field(default=False, compare=False, repr=False, metadata=UNSAVED)
    """The product was built, and then did not import."""
    doubt: Doubt | None = field(default=None, compare=False, repr=False, metadata=UNSAVED)

    @property
    def is_established(self) -> bool:
        """Whether this is what failed, even if its remedy is in doubt."""
        return self.confidence != "possible" or self.doubt is not None

    @property
    def identity(self) -> str:
        """A key that is the same in every run, for grouping, loop detection and history."""
        return f"{self.problem}:{normalise_subject(self.subject)}"


def saved_fields(record: Any) -> list[Field[Any]]:
    """Return the fields of a dataclass that the JSON report holds."""
    return [each for each in fields(record) if not each.metadata.get("unsaved")]


def normalise_subject(subject: str) -> str:
    """Remove what differs between runs: temporary directories, hashes and addresses."""
    subject = subject[:EVIDENCE_CHARS]
    if subject.count("/") + subject.count("\\") >= 3:
        subject = re.sub(_TEMPORARY_PREFIX, "", subject)
    return " ".join(re.sub(_HASH_OR_ADDRESS, "#", subject).split())


@lru_cache(maxsize=4096)
def make_cause_key(problem: str, subject: str) -> str:
    """Return a finding's identity, without what differs between the jobs of a matrix."""
    subject = re.sub(_PYTHON_TAG, r"\1#", normalise_subject(subject).translate(_PLAIN_QUOTES))
    if problem in _FREE_TEXT:
        subject = re.sub(r"\b\d+(?:\.\d+)*(?:e[+-]?\d+)?", "#", subject)
    return f"{problem}:{subject}"
