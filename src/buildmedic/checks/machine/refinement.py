"""Check each finding of a log's report on this machine, and update the report."""

import contextlib
import re
import sys
from collections.abc import Mapping
from dataclasses import replace

from buildmedic.catalog import Catalog, builtin
from buildmedic.checks.machine.dispatch import check_finding, has_own_check
from buildmedic.checks.machine.outcome import MachineOutcome, apply_outcome, quote_log
from buildmedic.checks.machine.python_setup import suggest_imports_command
from buildmedic.checks.machine.trial_failures import check_compilers
from buildmedic.findings.fix_templates import MOST_FIXES, fill_fixes, replan_fix
from buildmedic.host.machine import Machine
from buildmedic.model import Finding, Fix, Report, Situation, StrPath
from buildmedic.model.debug import debug
from buildmedic.model.fixes import runs_command
from buildmedic.model.parts import Parts

_LINUX_ONLY = (
    "Skipped: findings are confirmed against the machine only on Linux. `buildmedic doctor` checks"
    " this one's toolchain."
)

_MOST_CHECKED = 8
_IMPORT_ERROR = re.compile(r"\b(?:ImportError|ModuleNotFoundError)\b")


class _Parts(Parts):
    module: str
    name: str


def refine(
    report: Report,
    *,
    cwd: StrPath | None = None,
    env: Mapping[str, str] | None = None,
    python: StrPath | None = None,
    catalog: Catalog | None = None,
) -> Report:
    """Return the report with each finding checked against a build in `cwd` with `env` and `python`.

    A checked finding has `values["here"]`: confirmed, narrowed, contradicted or noted.
    """
    logged = report.situation
    if sys.platform != "linux":
        return _add_gap(report, _LINUX_ONLY)
    if logged.os not in ("", "linux"):
        return _add_gap(report, f"The log is from {logged.os}, so this machine was not examined.")
    catalog = catalog or builtin()
    findings, results = [], []
    with contextlib.closing(Machine(cwd, env, python, logged)) as machine:
        if python is not None:
            assert machine.python  # An invalid --python is refused even if no finding needs it.
        for original in report.findings[:_MOST_CHECKED]:
            finding = _rewrite_install_fixes(original, catalog, machine.situation)
            outcome = _check(finding, machine, catalog)
            verdict = outcome.verdict if outcome else None
            debug(__name__, "%s: %s", finding.problem, outcome or "no check applies")
            if outcome:
                finding = apply_outcome(finding, outcome)
            findings.append(_add_imports_fix(finding, machine))
            results.append(
                {"problem": finding.problem, "subject": finding.subject, "outcome": verdict}
            )
    report = replace(
        report,
        findings=(*findings, *report.findings[_MOST_CHECKED:]),
        details={**report.details, "here": results},
    )
    here = machine.situation
    for theirs, ours in ((logged.arch, here.arch), (logged.distro, here.distro)):
        if theirs and ours and theirs != ours:
            gap = f"The log is from {theirs}, and this machine is {ours}: it may be another one."
            return _add_gap(report, gap)
    return report


def _add_gap(report: Report, gap: str) -> Report:
    return replace(report, gaps=(*report.gaps, gap))


def _check(finding: Finding, machine: Machine, catalog: Catalog) -> MachineOutcome | None:
    if finding.problem == "compiler-unusable":
        return check_compilers(machine, catalog)
    if finding.severity == "warning" and finding.cause and not has_own_check(finding):
        # The build skipped something. Check the error that made it do so.
        outcome = _check(
            replace(finding.cause, severity="error", fixes=finding.fixes), machine, catalog
        )
        return replace(outcome, summary="", problem="") if outcome else None
    return check_finding(finding, machine)


def _rewrite_install_fixes(finding: Finding, catalog: Catalog, here: Situation) -> Finding:
    """Write the install fixes again for this machine's distribution, which a log seldom names."""

    def rewrite(fix: Fix) -> Fix:
        if all(step.action != "provide" or step.name == "module" for step in fix.steps):
            return fix
        refilled = (
            candidate
            for source in filter(None, (finding, finding.cause))
            if source.problem in catalog
            for template in catalog[source.problem].fixes
            for candidate in fill_fixes([template], source.values, here)
        )
        summary = next((each.summary for each in refilled if each.steps == fix.steps), fix.summary)
        return replan_fix(replace(fix, summary=summary), here)

    return replace(finding, fixes=tuple(map(rewrite, finding.fixes)))


def _add_imports_fix(finding: Finding, machine: Machine) -> Finding:
    """Suggest `buildmedic imports` for a failed import."""
    offered = any(runs_command(fix.command, "imports") for fix in finding.fixes)
    # An isolated build's environment is gone, so its imports cannot be diagnosed.
    if offered or machine.situation.isolated or not (target := _find_failed_import(finding)):
        return finding
    return replace(
        finding, fixes=(*finding.fixes[: MOST_FIXES - 1], suggest_imports_command(target, machine))
    )


def _find_failed_import(finding: Finding) -> str | None:
    """Return MODULE or MODULE:NAME if the finding is a failed import."""
    parts = _Parts(finding.values)
    said = quote_log(finding)
    if not _IMPORT_ERROR.search(said) or finding.problem == "build-dependency-missing":
        return None
    module = parts.module
    if not module and (path := re.search(r"-packages/([\w/]+)\.(?:[\w-]+\.)?so\b", said)):
        module = path[1].replace("/", ".")
    if not all(part.isidentifier() for part in module.split(".")):
        return "MODULE"
    name = parts.name
    return f"{module}:{name}" if name.isidentifier() and name != module else module
