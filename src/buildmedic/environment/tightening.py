"""After a failure, list the tighter bounds that may help, the smallest step first.

Every name comes from installed metadata or from our tables, never from an error's text.
"""

from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from buildmedic.catalog.tables.old_requirements import Limit, list_python_dates
from buildmedic.catalog.tables.python_modules import find_distribution
from buildmedic.catalog.tables.table_format import parse_version
from buildmedic.checks.environment.faults import Fault
from buildmedic.checks.planning.records import Bounds, EnvironmentPlan
from buildmedic.environment.proof import Proof
from buildmedic.formats.quantities import format_list
from buildmedic.model.parts import Parts

Tightening = tuple[Bounds, str]
"""The new bounds, and what changed in words."""

_SAME_TIME = timedelta(days=30)


class _Parts(Parts):
    module: str


def tighten_for_imports(
    proof: Proof, plan: EnvironmentPlan, bounds: Bounds
) -> Iterator[Tightening]:
    unread = [
        Limit(str(need), f"{build.title} requires it")
        for build in plan.builds
        if (package := proof.installed.by_name.get(build.name))
        for need in proof.installed.list_requirements(package)
        if canonicalize_name(need.name) not in proof.installed.by_name and not need.url
    ]
    if unread:
        added = format_list(limit.requirement for limit in unread)
        yield replace(bounds, requirements=(*bounds.requirements, *unread)), f"add {added}"
    for fault in proof.errors:
        yield from _add_requirement(fault, plan, bounds)
        yield from _hold_dependencies_back(fault, proof, plan, bounds)
        for name in (*fault.raised_in, *fault.packages):
            yield from tighten_python(name, plan, bounds)


def tighten_python(name: str, plan: EnvironmentPlan, bounds: Bounds) -> Iterator[Tightening]:
    """Go back to a Python that existed when this package was released."""
    release = plan.releases.get(name)
    day = (release.uploaded if release else None) or plan.before
    if day and not bounds.python:
        dates = list_python_dates()
        python = next((each for each in dates if dates[each] <= day), list(dates)[-1])
        if parse_version(python) < parse_version(plan.python):
            yield replace(bounds, newest_python=python), f"use Python {python} at most"


def _add_requirement(fault: Fault, plan: EnvironmentPlan, bounds: Bounds) -> Iterator[Tightening]:
    finding, who = fault.finding, format_list(fault.packages) or "a package"
    if finding.problem in ("module-missing", "installed-for-other-python"):
        name = find_distribution(_Parts(finding.values).module or finding.subject)
        if name and canonicalize_name(name) not in plan.releases:
            limit = Limit(name, f"{who} imports it, and does not declare it")
            yield replace(bounds, requirements=(*bounds.requirements, limit)), f"add {name}"
    for line in fault.remedy.install if fault.remedy else ():
        if Requirement(line).name not in plan.pinned and "<" in line:
            limit = Limit(line, f"{who} did not import without it")
            yield replace(bounds, limits=(*bounds.limits, limit)), f"add {line}"


def _hold_dependencies_back(
    fault: Fault, proof: Proof, plan: EnvironmentPlan, bounds: Bounds
) -> Iterator[Tightening]:
    """One date may not serve all: give a failing package the dependencies of its own day."""
    for name in dict.fromkeys((*fault.raised_in, *fault.packages)):
        release, package = plan.releases.get(name), proof.installed.by_name.get(name)
        if not (release and release.uploaded and package):
            continue
        needs = (canonicalize_name(n.name) for n in proof.installed.list_requirements(package))
        newer = [
            str(need)
            for need in dict.fromkeys(needs)
            if need not in plan.pinned and (other := plan.releases.get(need))
            if other.uploaded and other.uploaded > release.uploaded + _SAME_TIME
        ]
        running = [need for need in newer if need in fault.raised_in]
        for names in filter(None, (running, newer)):
            earlier = {**bounds.earlier, **dict.fromkeys(names, release.uploaded)}
            text = f"take {format_list(names)} as of {release.uploaded}, the day of {release.title}"
            yield replace(bounds, earlier=earlier), text
