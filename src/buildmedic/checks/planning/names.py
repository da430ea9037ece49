"""Replace or leave out the names that cannot be installed as they stand, and say so."""

import re
from collections.abc import Iterable
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from buildmedic.catalog.tables.old_requirements import find_renaming
from buildmedic.checks.planning.records import Overrides
from buildmedic.findings.factory import make_finding
from buildmedic.formats.quantities import format_list
from buildmedic.host.requirements.records import Entry, RequirementList, parse_requirement
from buildmedic.model import Evidence, Finding


def rename_entries(wanted: RequirementList) -> tuple[list[Entry], list[Finding], list[str]]:
    """Return the entries to install, a finding for each change, and gaps."""
    entries, findings, left_out = [], [], list(wanted.not_python)
    by_pip = {e.name for e in wanted.entries if not e.from_conda and e.requirement.specifier}
    for entry in wanted.entries:
        renaming = find_renaming(entry.name, conda=entry.from_conda)
        # conda installs the pip section last, over its own packages.
        if entry.from_conda and ((renaming and renaming.replacement) or entry.name) in by_pip:
            continue
        # A marker already says where such a package belongs.
        is_guarded = renaming and entry.requirement.marker and not renaming.replacement
        if not renaming or entry.requirement.url or is_guarded:
            entries.append(entry)
            continue
        if entry.from_conda and not renaming.replacement:
            left_out.append(entry.name)
            continue
        values = {"name": entry.name, "reason": renaming.reason}
        if renaming.replacement:
            specifier = str(entry.requirement.specifier) if renaming.pin != "no" else ""
            if renaming.pin == "series":
                specifier = re.sub(r"^==([\d.]*\d)$", r"==\1.*", specifier)
            requirement = Requirement(renaming.replacement + specifier)
            requirement.marker = entry.requirement.marker
            entries.append(replace(entry, requirement=requirement, hashes=()))
            values["replacement"] = str(requirement)
        finding = make_finding("requirement-renamed", values, evidence=[quote_entry(entry)])
        findings.append(
            replace(finding, severity="note", why="", fixes=()) if entry.from_conda else finding
        )
    gaps = []
    if left_out:
        gaps.append(f"Left out conda's packages that are not Python's: {format_list(left_out, 8)}.")
    if any(entry.from_conda for entry in entries):
        gaps.append("conda's Python packages are taken from the Python index, by the same names.")
    return entries, findings, gaps


def override_entries(entries: Iterable[Entry], overrides: Overrides) -> list[Entry]:
    """Raises `InputError` for a pin that is not a requirement."""
    pins = [Entry(parse_requirement(text, "--pin"), "--pin") for text in overrides.pins]
    changed = {*(pin.name for pin in pins), *map(canonicalize_name, overrides.without)}
    by_name = {pin.name: pin for pin in pins}
    kept = []
    for entry in entries:
        if entry.name in by_name:
            by_name[entry.name].requirement.extras |= entry.requirement.extras
        elif entry.name not in changed:
            kept.append(entry)
    return [*kept, *by_name.values()]


def quote_entry(entry: Entry) -> Evidence:
    file, _, line = entry.origin.rpartition(":")
    if line.isdigit():
        return Evidence(str(entry.requirement), int(line), source=file)
    return Evidence(str(entry.requirement), source=entry.origin)
