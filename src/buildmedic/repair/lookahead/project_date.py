"""Offer the dependencies of a checkout's own time, when today's no longer fit its code."""

import contextlib
import shlex
from dataclasses import replace
from datetime import date, timedelta

from buildmedic.findings.fix_templates import MOST_FIXES
from buildmedic.findings.plan.local_build import LocalBuild
from buildmedic.findings.plan.operations import PatchSources
from buildmedic.model import Finding, Fix
from buildmedic.process import capture

_FROM_NEWER_RELEASES = ("name-in-other-module", "name-missing", "api-removed")
_OLD = timedelta(days=180)


def offer_project_date(finding: Finding, build: LocalBuild) -> Finding:
    patched = [each.source for each in build.plan.operations if isinstance(each, PatchSources)]
    directories = [*patched, *build.tree.directories] if build.builds_python else []
    if finding.problem not in _FROM_NEWER_RELEASES or not directories:
        return finding
    done = capture(
        ["git", "log", "-1", "--format=%cs", "."], cwd=directories[0], env=build.plan.env
    )
    with contextlib.suppress(ValueError):
        if (day := date.fromisoformat(done.stdout.strip())) < date.today() - _OLD:
            source = "." if directories[0] == build.directory.resolve() else str(directories[0])
            words = ["env", "create", source, "--prefix", f"venv-{day.year}", "--before", str(day)]
            summary = f"Build it in a new environment, with the releases of {day}, its last commit"
            fix = Fix(summary, shlex.join(["buildmedic", *words]))
            return replace(finding, fixes=(fix, *finding.fixes)[:MOST_FIXES])
    return finding
