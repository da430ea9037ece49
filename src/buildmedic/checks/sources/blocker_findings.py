"""Report blockers: one finding for each kind of edit, and one for what needs a person."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence

from buildmedic.catalog.porting import load_port_rules
from buildmedic.catalog.tables.removed_apis import find_removal
from buildmedic.catalog.tables.table_format import parse_version
from buildmedic.checks.sources.blocker import Blocker
from buildmedic.checks.sources.patch import describe_places, write_diffs
from buildmedic.checks.sources.scan import SourceScan
from buildmedic.findings.factory import make_finding
from buildmedic.formats.quantities import format_list
from buildmedic.formats.text import decode
from buildmedic.model import Evidence, Finding, Fix, Location
from buildmedic.model.scrubbing import shorten

_LONGEST_SHOWN_DIFF = 20_000
# The last releases that have what the tables of removals do not date.
_TH_REMOVED_IN = "1.11"


def write_port_command(scan: SourceScan, *options: str) -> str:
    """Return the `port` command for this project and interpreter, from the working directory."""
    machine, root = scan.installed.machine, scan.tree.root
    path = os.path.relpath(root) if root.is_relative_to(os.getcwd()) else str(root)
    python = ["--python", os.fspath(machine.python_request)] if machine.python_request else []
    return shlex.join(
        ["buildmedic", "port", f"./{path}" if path[0] == "-" else path, *python, *options]
    )


def report_blockers(scan: SourceScan, blockers: Sequence[Blocker], *, diffs: bool) -> list[Finding]:
    """Errors come first, and among them what needs a person, as no patch is enough without it."""
    groups: dict[tuple[str, str, str, bool], list[Blocker]] = {}
    for each in blockers:
        groups.setdefault((each.problem, each.rule, each.library, bool(each.edits)), []).append(
            each
        )
    ordered = sorted(groups.values(), key=lambda g: (not _stops_build(g), bool(g[0].edits)))
    return [_report_group(scan, group, diffs) for group in ordered]


def _stops_build(group: Sequence[Blocker]) -> bool:
    return any(blocker.impact == "build" for blocker in group)


def _report_group(scan: SourceScan, group: Sequence[Blocker], diffs: bool) -> Finding:
    first = group[0]
    if first.edits:
        evidence = describe_places(group)
        fixes = [_suggest_edit(scan, group, diffs)]
    else:
        evidence = list(dict.fromkeys(f"{b.place}: {b.file.quote_line(b.offset)}" for b in group))
        fixes = [*first.fixes, *_suggest_alternatives(scan, group)]
    return make_finding(
        first.problem,
        evidence=[Evidence(shorten(text, 300)) for text in evidence],
        severity="error" if _stops_build(group) else "warning",
        confidence="likely" if all(blocker.inferred for blocker in group) else "confirmed",
        summary=_summarise(group),
        why=" ".join(f"{why}." for why in list(dict.fromkeys(each.why for each in group))[:2]),
        caution="",
        subject=f"{first.rule} {first.name}",
        fixes=tuple(fixes),
        location=Location(first.file.path, first.line),
        count=len(evidence),
        missing=None,
    )


def _summarise(group: Sequence[Blocker]) -> str:
    first = group[0]
    names = format_list(dict.fromkeys(blocker.name for blocker in group), 4)
    summary = (
        f"{first.library} does not accept {names}"
        if first.library
        else f"{names} cannot be used here"
    )
    if first.impact == "product" and not _stops_build(group):
        summary = f"{names} leaves out the CUDA code here"
    replacements = dict.fromkeys(filter(None, (blocker.replacement for blocker in group)))
    if first.edits and replacements:
        summary += f"; use {format_list(replacements, 3)}"
    return summary


def _suggest_edit(scan: SourceScan, group: Sequence[Blocker], diffs: bool) -> Fix:
    marked = group[0].marked
    diff = write_diffs(group, context=0) if diffs else b""
    return Fix(
        f"Apply the edit, which changes the product: {marked}" if marked else "Apply the edit",
        None if diffs else write_port_command(scan, "--apply"),
        mode="consent" if marked else "manual",
        kind="port",
        patches="" if diffs else "in-place",
        diff=decode(diff).replace("\r", "") if len(diff) < _LONGEST_SHOWN_DIFF else "",
    )


def _suggest_alternatives(scan: SourceScan, group: Sequence[Blocker]) -> Iterator[Fix]:
    project = group[0].library.partition(" ")[0]
    rules = load_port_rules().get(project)
    paths = " ".join(blocker.file.path for blocker in group).lower()
    successors = rules.successors if rules else {}
    if maintained := [new for pattern, new in successors.items() if re.search(pattern, paths)]:
        yield Fix(f"Use {format_list(maintained)} instead, if that is what these files implement")
    if release := _find_earliest_removal(scan, project):
        command = None
        if project not in ("Python", "CUDA"):
            requirement, name = (
                f"{project.lower()}<{release}",
                f"{project.lower()}-before-{release}",
            )
            create = f"buildmedic env create {name}.txt --prefix venv-{name}"
            command = f"echo {shlex.quote(requirement)} > {name}.txt && {create}"
        age = ", which needs an older Python and CUDA too" if project == "torch" else ""
        summary = f"Build it unedited in an environment with {project} before {release}{age}"
        yield Fix(summary, command, kind="older-python" if project == "Python" else "")
    advice = dict.fromkeys(f"{b.name} with {b.replacement}" for b in group if b.replacement)
    if advice:
        yield Fix(f"Rewrite by hand: replace {format_list(advice, 4)}", kind="port")
    elif project:
        yield Fix(f"Rewrite these places by hand for {group[0].library}", kind="port")


def _find_earliest_removal(scan: SourceScan, project: str) -> str:
    """Return the first release without something that the project uses, edited or not."""
    releases = []
    for blocker in (each for each in scan.blockers if each.library.startswith(f"{project} ")):
        if removal := find_removal(blocker.name, project):
            releases.append(removal.release)
        elif project == "torch" and blocker.name.startswith("TH"):
            releases.append(_TH_REMOVED_IN)
    return min(releases, key=parse_version, default="") if project else ""
