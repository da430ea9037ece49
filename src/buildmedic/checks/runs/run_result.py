"""The typed result of a watched command."""

from pathlib import Path
from typing import NamedTuple, TypedDict

from buildmedic.model import Report


class ChangeRecord(TypedDict):
    """An entry of `details["changes"]`."""

    change: str
    problem: str
    reason: str
    fix: str
    outcome: str
    kept: bool
    note: str


class RunResult(NamedTuple):
    report: Report
    exit_status: int
    seconds: float
    peak_memory: int
    log: Path
    isolated: bool | None
    kept_changes: list[ChangeRecord]
