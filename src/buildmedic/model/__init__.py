"""The frozen records that every layer shares."""

from buildmedic.model.blocks import (
    Bar,
    Bars,
    Block,
    Fields,
    Node,
    Point,
    Series,
    Span,
    Table,
    Timeline,
    Tree,
    Trend,
)
from buildmedic.model.errors import BuildmedicError, InputError, UsageError
from buildmedic.model.findings import (
    Confidence,
    ContextLine,
    Evidence,
    Finding,
    Location,
    Severity,
)
from buildmedic.model.fixes import Action, Fix, Mode, Step
from buildmedic.model.report import Facts, Report, Verdict, verdict_of
from buildmedic.model.results import TestResult, TestStatus

__all__ = [
    "Action",
    "Bar",
    "Bars",
    "Block",
    "BuildmedicError",
    "Confidence",
    "ContextLine",
    "Evidence",
    "Facts",
    "Fields",
    "Finding",
    "Fix",
    "InputError",
    "Location",
    "Mode",
    "Node",
    "Point",
    "Report",
    "Series",
    "Severity",
    "Span",
    "Step",
    "Table",
    "TestResult",
    "TestStatus",
    "Timeline",
    "Tree",
    "Trend",
    "UsageError",
    "Verdict",
    "verdict_of",
]
