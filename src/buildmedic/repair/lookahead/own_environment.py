"""Offer a local project an environment of its own, when this one cannot suit it."""

import contextlib
import shlex
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

from buildmedic.findings.fix_templates import MOST_FIXES
from buildmedic.findings.plan.local_build import LocalBuild
from buildmedic.findings.plan.operations import PatchSources
from buildmedic.model import Finding, Fix
from buildmedic.process import capture

_FROM_NEWER_RELEASES = ("name-in-other-module", "name-missing", "api-removed")
_OLD = timedelta(days=180)


def offer_own_environment(finding: Finding, build: LocalBuild) -> Finding:
    patched = [each.source for each in build.plan.operations if isinstance(each, PatchSources)]
    if not (directory := next(iter([*patched, *build.tree.directories]), None)):
        return finding
    if finding.problem == "python-version-unsupported":
        summary, options = "a Python that it supports", ["--prefix", "venv-new"]
    elif finding.problem in _FROM_NEWER_RELEASES and (day := _read_old_date(directory, build)):
        summary = f"the releases of {day}, its last commit"
        options = ["--prefix", f"venv-{day.year}", "--before", str(day)]
    else:
        return finding
    source = "." if directory == build.directory.resolve() else str(directory)
    command = shlex.join(["buildmedic", "env", "create", source, *options])
    fix = Fix(f"Build it in a new environment, with {summary}", command)
    return replace(finding, fixes=(fix, *finding.fixes)[:MOST_FIXES])


def _read_old_date(directory: Path, build: LocalBuild) -> date | None:
    done = capture(["git", "log", "-1", "--format=%cs", "."], cwd=directory, env=build.plan.env)
    with contextlib.suppress(ValueError):
        if (day := date.fromisoformat(done.stdout.strip())) < date.today() - _OLD:
            return day
    return None
