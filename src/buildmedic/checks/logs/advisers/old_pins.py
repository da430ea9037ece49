"""When a requirements file is older than the Python, say so first and offer `env create`.

The compile error is real, but each of the file's other pins would fail in its turn.
"""

import shlex
from collections.abc import Mapping
from dataclasses import replace

from buildmedic.catalog.tables.table_format import parse_version
from buildmedic.catalog.tables.wheel_releases import wheels
from buildmedic.findings.fix_templates import MOST_FIXES
from buildmedic.formats.quantities import format_list
from buildmedic.logs.lines import Lines
from buildmedic.model import Finding, Fix, Situation
from buildmedic.model.fixes import runs_command
from buildmedic.model.parts import Parts

_PIN = r"^Collecting ([A-Za-z0-9][\w.-]*)(?:\[[\w,.-]*\])?==(\d[\w.]*) \(from -r "


class _Parts(Parts):
    build_error: str


def with_environment_advice(finding: Finding, situation: Situation, lines: Lines) -> Finding:
    """A log shows only the pins that the installer reached, so the Python is an upper bound."""
    file, python = situation.pinned_in, situation.python
    name, release = situation.package, situation.package_version
    known = wheels(name)
    if not (known and known.predates(release, python)):
        return finding
    if not any(fix.kind in ("wheel", "older-python") for fix in finding.fixes):
        return finding
    pins = {found[1]: found[2] for _, found in lines.search(_PIN, "Collecting ")}
    if name not in {each.lower().replace("_", "-") for each in pins} and not situation.held_by:
        return finding
    newest = _find_newest_pythons({**pins, name: release}, python)
    fitting = min(newest.values(), key=parse_version)
    limiting = format_list(title for title, each in newest.items() if each == fitting)
    summary = (
        f"Keep the pins and use an older Python: Python {fitting} at most, as {limiting} has no"
        " wheel for a newer one. This makes such an environment"
    )
    fix = Fix(summary, make_create_command(file, fitting), kind="older-python")
    return blame_python(finding, f"{name} {release}", python, fix)


def make_create_command(file: str, python: str) -> str:
    source = f"./{file}" if file.startswith("-") else file
    return f"buildmedic env create {shlex.quote(source)} --prefix venv-{python}"


def offers_environment(fix: Fix) -> bool:
    return runs_command(fix.command, "env create")


def blame_python(finding: Finding, package: str, python: str, fix: Fix) -> Finding:
    """Put the missing wheel before the error that followed from it, and `fix` first."""
    error = _Parts(finding.values).build_error or finding.summary
    others = (each for each in finding.fixes if each.kind != "older-python")
    return replace(
        finding,
        summary=f"{package} has no wheel for Python {python}, and its build failed: {error}",
        values={**finding.values, "build_error": error},
        fixes=(fix, *others)[:MOST_FIXES],
    )


def _find_newest_pythons(pins: Mapping[str, str], python: str) -> dict[str, str]:
    """Return the newest Python with wheels, for each pin that has none for `python`."""
    newest = {}
    for name, release in pins.items():
        if (known := wheels(name)) and known.predates(release, python):
            major, minor = parse_version(next(iter(known.first)))
            title = f"{known.distribution} {release}"
            newest[title] = known.newest_python(release) or f"{major}.{minor - 1}"
    return newest
