"""A package that normally comes as a wheel is being compiled, so no wheel fits.

The compile error is real, but mending it is the long way round: the next one waits behind it.
"""

from dataclasses import replace

from buildmedic.catalog import builtin
from buildmedic.catalog.tables.reading import version
from buildmedic.catalog.tables.wheels import Wheels, wheels
from buildmedic.diagnose.commands import pip_of, quote
from buildmedic.diagnose.fixes import MOST_FIXES
from buildmedic.model import Facts, Finding, Fix

# These stop an install before anything is compiled, so a wheel would have met them too.
_UNRELATED_TOPICS = frozenset({"resolvers", "installers", "network", "ci", "git", "filesystem"})
# pip 20.3 was the first to accept manylinux_x_y and macOS 11 wheels.
_PIP_FOR_TODAYS_TAGS = (20, 3)


def with_wheel_advice(finding: Finding, facts: Facts) -> Finding:
    known = wheels(facts.get("package", ""))
    if not known or facts.get("audience") != "user" or _is_unrelated(finding.problem):
        return finding
    release, python = facts.get("package_version", ""), facts.get("python", "")
    name = known.distribution
    if known.predates(release, python):
        reason = f"{name} {release} has no wheel for Python {python}, so it was built from source."
        advice, place = _for_an_old_release(known, release, python, facts), 0
    elif (0,) < version(facts.get("pip_version", "")) < _PIP_FOR_TODAYS_TAGS:
        reason = f"{name} has wheels, but pip {facts['pip_version']} is too old to accept them."
        summary = f"Upgrade pip, so that it takes the wheel of {name}"
        advice, place = [Fix(summary, "python -m pip install --upgrade pip")], 0
    else:
        where = _unusual_platform(facts)
        reason = f"{name} normally comes as a wheel; " + (
            f"there may be none for {where}."
            if where
            else "either none fits this Python and platform, or a source build was asked for."
        )
        summary = f"Avoid the build: take a release of {name} that has a wheel for this machine"
        command = f"{pip_of(facts)} install --upgrade --only-binary {name} {name}"
        advice = [Fix(summary, command)]
        place = 2 if known.predates(release, python) is False else 1
    own = _without_vaguer(finding.fixes) if place == 0 else finding.fixes
    # The error's own best fix always stays among the first two.
    fixes = (*own[:place], advice[0], *own[place : place + 1], *advice[1:], *own[place + 1 :])
    return replace(finding, why=f"{finding.why} {reason}".strip(), fixes=fixes[:MOST_FIXES])


def _is_unrelated(problem: str) -> bool:
    return problem in builtin() and builtin()[problem].topic in _UNRELATED_TOPICS


def _for_an_old_release(known: Wheels, release: str, python: str, facts: Facts) -> list[Fix]:
    name = known.distribution
    wanted = f"{name}>={known.first[python]}"
    advice = [
        Fix(
            f"Upgrade to {wanted}, a newer release that has wheels for Python {python}",
            f"{pip_of(facts)} install --only-binary {name} {quote(wanted, facts)}",
        )
    ]
    if older := known.newest_python(release):
        advice.append(Fix(f"Keep {name} {release} and use an older Python: Python {older}"))
    return advice


def _without_vaguer(fixes: tuple[Fix, ...]) -> tuple[Fix, ...]:
    """The catalog's "a newer release" says less than the table's exact one."""
    vague = ("Upgrade to a newer release", "Try another release", "Use a release", "Use an older P")
    return tuple(fix for fix in fixes if not fix.summary.startswith(vague))


def _unusual_platform(facts: Facts) -> str | None:
    if facts.get("distro") == "alpine":
        return "Alpine's musl"
    return facts["arch"] if facts.get("arch") in ("armv7", "ppc64le") else None
