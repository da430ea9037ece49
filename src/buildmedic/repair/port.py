"""The `port` command: report what cannot build here, and write or apply the patch for it."""

import os
import shlex
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from buildmedic.checks.sources.patch import apply_edits, describe_places, write_patch
from buildmedic.checks.sources.scan import SourceScan
from buildmedic.diagnose.port import report_scan, scan_project, serialize_blockers
from buildmedic.formats.files import write_atomically
from buildmedic.formats.quantities import format_count
from buildmedic.host.project import find_project_directory
from buildmedic.host.state import find_state_directory, store_files
from buildmedic.model import InputError, Report, StrPath, Table, UsageError
from buildmedic.repair.journal import Journal
from buildmedic.sources.source_file import SourceFile


def port(
    project: StrPath = ".",
    *,
    python: StrPath | None = None,
    patch: StrPath | None = None,
    apply: bool = False,
    env: Mapping[str, str] | None = None,
) -> Report:
    """Report what in the project's sources cannot build with the installed torch, CUDA and Python.

    `patch` names a file for the diff of the mechanical edits. `apply` makes them in place, all or
    none, and the report is then of what is left. The project's code is never run.
    """
    directory = find_project_directory(project)
    if apply:
        Journal.recover(directory)
    scan = scan_project(directory, python, env)
    if patch is not None:
        _write_patch_file(Path(patch), scan)
    if not (apply and scan.editable):
        report = report_scan(scan)
        if patch is not None and scan.editable:
            return replace(report, headline=f"{report.headline}\nThe patch is in {patch}.")
        return report
    saved = save_patch(scan, os.environ if env is None else env)
    changed = apply_edits(scan.blockers)
    _write_files(scan.tree.root, changed)
    left = report_scan(scan_project(directory, python, env))
    undo = f"patch -R -p1 -d {shlex.quote(str(scan.tree.root))} -i {shlex.quote(str(saved))}"
    done = f"Edited {format_count(len(changed), 'file')}. To undo: {undo}"
    return replace(
        left,
        headline=f"{done}\n{left.headline}",
        blocks=(_tabulate_edits(scan),),
        details={
            **left.details,
            "applied": serialize_blockers(scan),
            "saved_patch": str(saved),
        },
    )


def save_patch(scan: SourceScan, env: Mapping[str, str]) -> Path:
    """Keep the patch in the state directory, and return its path."""
    name, text = "port.patch", os.fsdecode(write_patch(scan.blockers))
    try:
        return store_files(find_state_directory(env), "patches", {name: text}) / name
    except OSError as error:
        raise InputError(f"cannot save the patch, so nothing was edited: {error}") from None


def _write_patch_file(path: Path, scan: SourceScan) -> None:
    target = Path(os.path.realpath(path))
    if target.is_relative_to(scan.tree.root):
        relative = target.relative_to(scan.tree.root).as_posix()
        if relative in scan.tree.paths and not relative.endswith((".patch", ".diff")):
            raise UsageError(f"--patch would overwrite {path}, which is part of the project")
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(write_patch(scan.blockers))
        else:
            write_atomically(target, write_patch(scan.blockers))
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None


def _write_files(root: Path, changed: Mapping[SourceFile, bytes]) -> None:
    journal = Journal(root)
    try:
        for file, data in changed.items():
            if (root / file.path).read_bytes() != file.data:
                raise OSError(f"{file.path} changed while it was being read")
            journal.write(root / file.path, data)
    except BaseException as error:
        undone = journal.roll_back()
        if not isinstance(error, OSError):
            raise
        state = "nothing was edited" if undone else "the next port --apply restores the files"
        raise InputError(f"cannot edit the project, and {state}: {error}") from None
    journal.commit()


def _tabulate_edits(scan: SourceScan) -> Table:
    rows = []
    for why, marked in dict.fromkeys((each.why, each.marked) for each in scan.editable):
        places = describe_places(each for each in scan.editable if each.why == why)
        reason = f"{why}. Changes the product: {marked}" if marked else why
        rows += [(place, "" if number else reason) for number, place in enumerate(places)]
    return Table("Edited", ("place", "why"), tuple(rows))
