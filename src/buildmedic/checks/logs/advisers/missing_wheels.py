"""Advise a wheel when a package that normally has one is being compiled.

The compile error is real, but after it is fixed the build usually fails with another.
"""

import shlex
from dataclasses import replace

from buildmedic.catalog import builtin
from buildmedic.catalog.tables import python_modules
from buildmedic.catalog.tables.table_format import parse_version
from buildmedic.catalog.tables.wheel_releases import Superseded, Wheels, superseded, wheels
from buildmedic.findings.commands import adapt_command
from buildmedic.findings.fix_templates import MOST_FIXES
from buildmedic.model import Finding, Fix, Situation

# These stop an install before anything is compiled, so a wheel would have met them too.
_UNRELATED_TOPICS = frozenset(
    {"resolvers", "installers", "package-managers", "network", "ci", "git", "filesystem"}
    | {"containers", "environments", "publishing", "shells"}
)
_OTHER_RELEASE = ("newer-release", "wheel")
# pip 20.3 was the first to accept manylinux_x_y and macOS 11 wheels.
_PIP_FOR_TODAYS_TAGS = (20, 3)


def with_wheel_advice(finding: Finding, situation: Situation, culprit: str = "") -> Finding:
    if situation.audience != "user" or _is_unrelated(finding.problem):
        return finding
    if distribution := _find_intended(situation.package):
        summary = f"Install {distribution}: it provides the module {situation.package}, and the"
        fix = Fix(
            f"{summary} project of that name is another one", _install(situation, distribution)
        )
        return replace(finding, fixes=(fix, *finding.fixes)[:MOST_FIXES])
    if successor := superseded(situation.package):
        return _with_successor(finding, successor, situation)
    if known := wheels(situation.package):
        finding = _with_wheels(finding, known, situation)
    if culprit not in ("", situation.package):
        return finding
    if parent := situation.held_by:
        fixes = (_with_holder(fix, parent, situation) for fix in finding.fixes)
        return replace(finding, fixes=tuple(fixes))
    return _without_a_newer_release(finding) if situation.took_newest else finding


def _find_intended(package: str) -> str | None:
    """Return the distribution that was meant, if a module's name was given to the installer."""
    distribution = python_modules.find_distribution(package) if "." not in package else None
    spelled = package.lower().replace("_", "-")
    # PyYAML and psycopg2-binary hold their module's name, and either project may be meant.
    return distribution if distribution and spelled not in distribution.lower() else None


def _install(situation: Situation, *arguments: str) -> str | None:
    return adapt_command(shlex.join(["pip", "install", *arguments]), situation)


def _with_holder(fix: Fix, parent: str, situation: Situation) -> Fix:
    """Upgrade the package that pins this one, since the next install would undo the fix."""
    if fix.kind not in _OTHER_RELEASE:
        return fix
    summary = f"{fix.summary}; {parent} holds it back, so {parent} needs a newer release too"
    command = _install(situation, "--upgrade", parent)
    return replace(fix, summary=summary, command=command)


def _without_a_newer_release(finding: Finding) -> Finding:
    """Put an older Python before an upgrade. The upgrade stays, since the log may be old."""
    first, second, *rest = (*finding.fixes, Fix(""), Fix(""))
    if first.kind != "newer-release" or second.kind != "older-python":
        return finding
    first = replace(first, summary=f"{first.summary}, if one has come out since this log")
    why = f"{finding.why} pip already took the newest release that it could.".strip()
    return replace(finding, why=why, fixes=(second, first, *rest[:-2]))


def _with_wheels(finding: Finding, known: Wheels, situation: Situation) -> Finding:
    release, python = situation.package_version, situation.python
    name = known.distribution
    if known.predates(release, python):
        reason = f"{name} {release} has no wheel for Python {python}, so it was built from source."
        advice, place = _for_an_old_release(known, release, python, situation), 0
        if older := known.newest_python(release):
            finding = replace(finding, values={**finding.values, "older_python": older})
    elif (0,) < parse_version(situation.pip_version) < _PIP_FOR_TODAYS_TAGS:
        reason = f"{name} has wheels, but pip {situation.pip_version} is too old to accept them."
        summary = f"Upgrade pip, so that it takes the wheel of {name}"
        advice, place = [Fix(summary, "python -m pip install --upgrade pip")], 0
    else:
        where = _unusual_platform(situation)
        reason = f"{name} normally comes as a wheel; " + (
            f"there may be none for {where}."
            if where
            else "either none fits this Python and platform, or a source build was asked for."
        )
        summary = f"Avoid the build: take a release of {name} that has a wheel for this machine"
        command = _install(situation, "--upgrade", "--only-binary", name, name)
        advice = [Fix(summary, command, kind="wheel")]
        place = 2 if known.predates(release, python) is False else 1
    own = _without_vaguer(finding.fixes, advice, first=place == 0)
    # The error's own best fix always stays among the first two.
    fixes = (*own[:place], advice[0], *own[place : place + 1], *advice[1:], *own[place + 1 :])
    return replace(finding, why=f"{finding.why} {reason}".strip(), fixes=fixes[:MOST_FIXES])


def _is_unrelated(problem: str) -> bool:
    return problem in builtin() and builtin()[problem].topic in _UNRELATED_TOPICS


def _with_successor(finding: Finding, old: Superseded, situation: Situation) -> Finding:
    """Advise the successor of an abandoned package, or its removal."""
    name = old.distribution
    if old.successor:
        summary = f"Use {old.successor} instead: {name} is no longer maintained"
        fix, place = Fix(summary, _install(situation, *old.successor.split())), 1
    elif (0,) < parse_version(situation.python) < parse_version(old.built_in_since):
        return finding
    else:
        marker = f'python_version < "{old.built_in_since}"'
        summary = (
            f"Remove {name} from the requirements, or mark it {marker}: Python has it built in"
        )
        fix, place = Fix(summary), 0
    own = _without_vaguer(finding.fixes, [fix], first=True)
    if not own or own[0] != finding.fixes[0]:
        place = 0
    return replace(finding, fixes=(*own[:place], fix, *own[place:])[:MOST_FIXES])


def _for_an_old_release(
    known: Wheels, release: str, python: str, situation: Situation
) -> list[Fix]:
    name = known.distribution
    wanted = f"{name}>={known.first[python]}"
    advice = [
        Fix(
            f"Upgrade to {wanted}, a newer release that has wheels for Python {python}",
            _install(situation, "--only-binary", name, wanted),
            kind="wheel",
        )
    ]
    if older := known.newest_python(release):
        summary = f"Keep {name} {release} and use an older Python: Python {older}"
        advice.append(Fix(summary, kind="older-python"))
    return advice


def _without_vaguer(fixes: tuple[Fix, ...], advice: list[Fix], *, first: bool) -> tuple[Fix, ...]:
    """Drop the catalog's general fixes that the table's exact advice replaces."""
    vague = [*(_OTHER_RELEASE if first else ["wheel"])]
    if len(advice) > 1:
        vague += ["older-python", "port"]
    return tuple(fix for fix in fixes if fix.kind not in vague)


def _unusual_platform(situation: Situation) -> str | None:
    if situation.distro == "alpine":
        return "Alpine's musl"
    return situation.arch if situation.arch in ("armv7", "ppc64le") else None
