"""Offer `port`'s patch as the cure of a failed build, and plan a build from a patched copy."""

import contextlib
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace

from buildmedic.catalog.porting import list_rewritten_names, load_port_rules
from buildmedic.checks.machine.outcome import add_machine_evidence, quote_log
from buildmedic.checks.sources.blocker import Blocker
from buildmedic.checks.sources.blocker_findings import report_blockers, write_port_command
from buildmedic.checks.sources.patch import apply_edits, describe_places, write_patch
from buildmedic.checks.sources.scan import SourceScan, scan_sources
from buildmedic.findings.fix_templates import MOST_FIXES
from buildmedic.findings.plan.context import Change
from buildmedic.findings.plan.local_build import LocalBuild
from buildmedic.findings.plan.operation_text import describe_change
from buildmedic.findings.plan.operations import Origin, PatchSources
from buildmedic.findings.plan.patched_copy import plan_patch, redirect
from buildmedic.formats.quantities import format_count, format_list
from buildmedic.host.machine import Machine
from buildmedic.host.state import store_files
from buildmedic.model import Finding, Fix
from buildmedic.repair.attempt import Attempt, Runner
from buildmedic.repair.candidates import Candidate
from buildmedic.tools.front_ends.base import NotApplicable

_NOT_FOUND = ("cuda-toolkit-missing", "tensorflow-headers-missing", "cuda-header-missing")
_ABOUT_SOURCES = {
    *_NOT_FOUND,
    *("cuda-arch-unsupported", "cxx-standard-too-low", "cython-output-outdated"),
    *("gpu-extension-left-out", "stdlib-removed", "api-removed"),
}
_CXX_ON_C = re.compile(r"\S*\+\+ .* -c \S+\.c ")
_SAME_CAUSE = {"gpu-extension-left-out": "setup-needs-visible-gpu"}
# A compiler may blame the end of a statement that a rule matches at its start.
_NEARBY_LINES = 3


def open_machine(origin: Origin, build: LocalBuild) -> Machine:
    python = build.interpreter.executable if build.interpreter else None
    env = build.plan.variables
    return Machine(origin.directory, env, python, build.situation, runs_from_project=False)


def list_patches(
    runner: Runner, build: LocalBuild, origin: Origin, scan: SourceScan
) -> Iterator[Candidate]:
    """Yield the whole patch, then the one without marked edits. Raises `NotApplicable`."""
    plain = [blocker for blocker in scan.editable if not blocker.marked]
    for blockers in filter(None, [scan.editable, plain if plain != scan.editable else []]):
        change = Change(build)
        change.needs_consent = blockers != plain
        try:
            operation = _prepare_patch(runner, origin, blockers)
            plan_patch(change, origin, operation, build.directory)
        except OSError as error:
            raise NotApplicable(f"the patch cannot be saved: {error}") from None
        except NotApplicable as reason:
            if origin.package:
                raise
            offer = write_port_command(scan, "--apply")
            raise NotApplicable(f"{reason}; to edit that in place, run: {offer}") from None
        fix = Fix(describe_patch(blockers), kind="port")
        finding = report_blockers(scan, blockers, diffs=False)[0]
        yield Candidate(finding, fix, change, describe_change(build.plan, change.plan, build.cwd))


def describe_patch(blockers: Sequence[Blocker]) -> str:
    files = format_count(len({each.file for each in blockers}), "file")
    summary = f"Port the sources, with {format_count(len(blockers), 'edit')} in {files}"
    if marks := dict.fromkeys(each.marked for each in blockers if each.marked):
        summary += f"; {format_list(marks)}"
    return summary


def _prepare_patch(runner: Runner, origin: Origin, blockers: Sequence[Blocker]) -> PatchSources:
    source = copy = origin.directory
    if not runner.owns(origin):
        copy = runner.directory / "patched" / (origin.package or source.name)
    saved = store_files(runner.state, "patches", {"port.patch": os.fsdecode(write_patch(blockers))})
    files = tuple((file.path, file.data, new) for file, new in apply_edits(blockers).items())
    return PatchSources(source, copy, saved / "port.patch", files)


def offer_patch(runner: Runner, attempt: Attempt) -> Attempt:
    """Give the first finding the places in the sources that cause it, and their patch as a fix."""
    first, *rest = attempt.report.findings
    if not (first.location or {first.problem} & (_ABOUT_SOURCES | _list_rule_problems())):
        return attempt
    build = runner.describe_build(attempt)
    is_generated = first.problem in ("cython-output-outdated", "python-c-api-changed")
    for origin in runner.list_projects(attempt.plan):
        with contextlib.closing(open_machine(origin, build)) as machine:
            scan = scan_sources(origin.directory, machine, regenerate=is_generated)
            if causes := [each for each in scan.blockers if _explains(each, first)]:
                first = _add_patch(first, causes, scan, _make_offer(runner, build, origin, scan))
                break
    else:
        first = _offer_for_dependency(runner, build, first, attempt)
    return attempt._replace(report=replace(attempt.report, findings=(first, *rest)))


def _list_rule_problems() -> set[str]:
    libraries = load_port_rules().values()
    return {rule.problem or each.problem for each in libraries for rule in each.rules}


def _explains(blocker: Blocker, finding: Finding) -> bool:
    if blocker.problem == "script-path-missing" and finding.problem in _NOT_FOUND:
        return blocker.impact == "build"
    if blocker.problem == "c-compiled-as-cxx":
        return finding.problem == "compile-error" and bool(_CXX_ON_C.match(finding.command))
    for each in filter(None, (finding, finding.cause)):
        place = each.location
        if place and os.path.basename(place.path) != os.path.basename(blocker.file.path):
            place = None
        if blocker.problem == _SAME_CAUSE.get(each.problem, each.problem):
            # A removed name in another file is not what the compiler has just refused.
            if place or not each.location or blocker.problem in _ABOUT_SOURCES:
                return True
        elif place and blocker.problem == "setup-needs-visible-gpu":
            return blocker.impact == "build" and (place.line or 0) >= blocker.line
        elif place and place.line and abs(place.line - blocker.line) <= _NEARBY_LINES:
            return blocker.name.partition(" ")[0] in " ".join(e.text for e in each.evidence)
    return False


def _add_patch(finding: Finding, causes: list[Blocker], scan: SourceScan, offer: Fix) -> Finding:
    places = format_list(describe_places(causes), 3)
    finding = add_machine_evidence(finding, f"in the sources, {places}: {causes[0].why}")
    if not all(each.edits for each in causes):
        listing = Fix("List every place that must be ported", write_port_command(scan), kind="port")
        return replace(finding, fixes=(*finding.fixes[: MOST_FIXES - 1], listing))
    others = [fix for fix in finding.fixes if fix.kind != "port"]
    if causes[0].rule == "architectures":
        # The script overrides whatever list the environment gives.
        others = [f for f in others if not any("ARCH" in s.name + s.value for s in f.steps)]
    summary = describe_patch(scan.editable)
    if left := sum(each.impact == "build" and not each.edits for each in scan.blockers):
        summary += f"; a person must port {format_count(left, 'more place')}"
    fixes = (replace(offer, summary=summary), *others)
    return replace(finding, fixes=fixes[: max(MOST_FIXES, len(finding.fixes) + 1)])


def _make_offer(runner: Runner, build: LocalBuild, origin: Origin, scan: SourceScan) -> Fix:
    marked = any(each.marked for each in scan.editable)
    try:
        if not runner.owns(origin):
            redirect(build.plan, origin, runner.directory, build.directory)
    except NotApplicable:
        command = f"{write_port_command(scan, '--apply')} && {shlex.join(runner.command)}"
        return Fix("", command, kind="port", patches="in-place")
    return Fix("", _write_run_command(runner, marked), kind="port", patches="copy")


def _write_run_command(runner: Runner, marked: bool) -> str:
    options = ["--fix", "--allow-patch", *(["--yes"] if marked or runner.settings.yes else [])]
    if runner.settings.owns_directory:
        words = shlex.split(runner.settings.situation.retry)
        return shlex.join([*words, *(option for option in options if option not in words)])
    return shlex.join(["buildmedic", "run", *options, "--", *runner.command])


def _offer_for_dependency(
    runner: Runner, build: LocalBuild, finding: Finding, attempt: Attempt
) -> Finding:
    """Its sources are gone by now, so the offer rests on the name that the compiler refused."""
    words = re.findall(r"[\w/]+(?:\.h)?", f"{finding.summary} {quote_log(finding)}")
    is_rewritten = {*list_rewritten_names(), "DeprecatedTypeProperties"}.intersection(words)
    is_dependency = attempt.sdists.declarations and not build.tree.directories
    if runner.settings.allow_patch or not (is_dependency and is_rewritten):
        return finding
    front_end = build.get_front_end(build.plan)
    if not (front_end.direct and front_end.install_verb):
        return finding
    summary = "Build it from a patched copy, if the rest of its code is mechanical to port too"
    fix = Fix(summary, _write_run_command(runner, marked=False), kind="port", patches="copy")
    others = tuple(each for each in finding.fixes if each.kind != "port")
    return replace(finding, fixes=(*others, fix))
