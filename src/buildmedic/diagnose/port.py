"""The read-only half of `port`: what in these sources cannot build here, and the patch for it."""

import contextlib
import os
import sys
from collections.abc import Mapping
from pathlib import Path

from buildmedic.checks.sources.blocker_findings import report_blockers, write_port_command
from buildmedic.checks.sources.patch import write_patch
from buildmedic.checks.sources.scan import SourceScan, scan_sources
from buildmedic.formats.quantities import format_count, format_list
from buildmedic.formats.text import decode
from buildmedic.host.interpreters import find_python
from buildmedic.host.machine import Machine
from buildmedic.model import Report, StrPath
from buildmedic.model.report import Verdict


def scan_project(
    directory: Path, python: StrPath | None, env: Mapping[str, str] | None
) -> SourceScan:
    """Raises `UsageError` if there is no such interpreter."""
    found = find_python(python, env=env)
    machine = Machine(directory, env, found if python else None, runs_from_project=False)
    with contextlib.closing(machine):
        return scan_sources(directory, machine)


def report_scan(scan: SourceScan) -> Report:
    findings = report_blockers(scan, scan.blockers, diffs=True)
    gaps = list(scan.gaps)
    if switch := scan.cuda_switch:
        gaps.append(
            f"No GPU is visible, so the CUDA code is built only if {switch.name} is set "
            f"({switch.place})."
        )
    if sys.platform != "linux":
        gaps.append("Conditions in the sources were evaluated as on Linux.")
    return Report(
        "port",
        _decide_verdict(scan),
        tuple(findings),
        gaps=tuple(gaps),
        headline=_write_headline(scan),
        facts=scan.installed.machine.situation._replace(
            python=scan.installed.get_release("Python"),
            torch=scan.installed.get_release("torch"),
            numpy=scan.installed.get_release("NumPy"),
        ).to_facts(),
        details={
            "project": os.fspath(scan.tree.root),
            "files": scan.file_count,
            "blockers": serialize_blockers(scan),
            "patch": decode(write_patch(scan.blockers)),
        },
    )


def serialize_blockers(scan: SourceScan) -> list[dict[str, object]]:
    return [
        {
            "problem": each.problem,
            "rule": each.rule,
            "path": each.file.path,
            "line": each.line,
            "name": each.name,
            "impact": each.impact,
            "edited": bool(each.edits),
            "changes_product": bool(each.edits and each.marked),
        }
        for each in scan.blockers
    ]


def _decide_verdict(scan: SourceScan) -> Verdict:
    if any(blocker.impact == "build" for blocker in scan.blockers):
        return "failed"
    if scan.blockers:
        return "suspect"
    return "passed" if scan.file_count and not scan.gaps else "unknown"


def _write_headline(scan: SourceScan) -> str:
    edited, manual = len(scan.editable), len(scan.blockers) - len(scan.editable)
    if not scan.file_count and not scan.blockers:
        return f"There are no C, C++, CUDA or Python sources in {scan.tree.root}."
    if not scan.blockers:
        against = format_list(library.title for library in scan.installed.libraries.values())
        return (
            f"Nothing to port in {format_count(scan.file_count, 'file')}, read against "
            f"{against or 'no headers'}. Nothing was compiled."
        )
    lines = []
    if manual:
        lines.append(f"A person must port {format_count(manual, 'place')}.")
    if edited:
        command = write_port_command(scan, "--apply")
        lines.append(f"To edit {format_count(edited, 'place')}: {command}")
    return "\n".join(lines)
