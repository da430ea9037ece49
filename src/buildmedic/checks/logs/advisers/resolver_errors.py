"""Read what a resolver saw: the releases on offer, the Pythons allowed, the pins that clash."""

import re
import sys

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from buildmedic.catalog.tables import python_modules
from buildmedic.catalog.tables.table_format import is_older_release, parse_version, series
from buildmedic.catalog.tables.wheel_releases import wheels
from buildmedic.checks.logs.advisers import Case
from buildmedic.model.parts import Parts

_PYTHONS = tuple(f"3.{minor}" for minor in range(6, 16))
# Import names that people ask pip for, and that no distribution has.
_IMPORT_NAMES = ("cv2", "yaml", "PIL", "skimage", "OpenSSL", "MySQLdb", "dateutil", "git", "osgeo")
_TAG_SYSTEMS = {"win": "windows", "macosx": "macos", "linux": "linux"}
_TAG_MACHINES = {"amd64": "x86_64", "x86_64": "x86_64", "arm64": "aarch64", "aarch64": "aarch64"}
_DEPENDS_ON = re.compile(
    r"\b([\w.-]{1,80})(?:==| )(\d\S*) depends on "
    r"(([\w.-]+)[<>=!~]\S*[\w*](?: and [<>=!]\S+)?)"
)


class _Parts(Parts):
    name: str
    requirement: str
    lacks: str
    wheel: str
    have: str
    needs: str


def advise_unavailable(case: Case) -> Case:
    parts = _Parts(case.values)
    name = parts.name
    requirement = parts.requirement or name
    wanted = re.search(r"(==|>=|~=|>)(\d[\w.]*)", requirement)
    if needs := _find_required_python(case, wanted[2] if wanted else ""):
        return case.as_problem("python-version-unsupported", needs=needs)
    if name in _IMPORT_NAMES:
        return case.with_values(distribution=python_modules.find_distribution(name))
    if local := re.search(r"\+((?:cu|rocm)[\d.]+|cpu)$", requirement):
        case = case.with_values(local=local[1])
    offered = _read_offered(case)
    if not offered:
        if name in sys.stdlib_module_names:
            return case.with_values(kind="standard")
        case = case.with_values(none_offered="yes")
    known = wheels(name)
    older = known.newest_python(wanted[2] if wanted else "9999") if known else None
    python = case.situation.python
    if (
        older
        and (not python or parse_version(older) < parse_version(python))
        and (wanted or python)
    ):
        case = case.with_values(older_python=older)
    if not (offered and wanted) or (local and "+" not in offered[-1]):
        return case
    if is_older_release(wanted[2], offered[0]):
        kind = "too-old"
    else:
        kind = "too-new" if is_older_release(offered[-1], wanted[2]) else "between"
    if parse_version(wanted[2])[:1] == parse_version(offered[-1])[:1]:
        case = case.with_values(same_series="yes")
    return case.with_values(kind=kind, oldest=offered[0], newest=offered[-1])


def _read_offered(case: Case) -> list[str]:
    """Return the final releases that the installer could use, oldest first."""
    reported = " ".join(case.messages)
    listed = re.search(r"\(from versions: ([^)]*)", reported) or re.search(
        r"only \S+<=(\S+)", reported
    )
    releases = listed[1].split(", ") if listed else []
    return [one for one in releases if re.fullmatch(r"\d+(?:\.\d+)*(?:\+[\w.]+)?", one)]


def _find_required_python(case: Case, wanted: str) -> str | None:
    """Return the pinned release's Requires-Python, if pip skipped the release because of it."""
    skipped = case.nearby.partition("require a different python version: ")[2].partition("\n")[0]
    for release, needs in re.findall(r"(\S+) Requires-Python ([^;]+)", skipped):
        if wanted and release in (wanted, f"{wanted}.0"):
            return str(needs)
    return None


def advise_no_wheel(case: Case) -> Case:
    hints = re.findall(r"(?:ABI tags?|following platforms?): ('.*)", case.nearby)
    # uv rules out old releases first, so its last reason is the one that holds for the newest.
    if case.all_values:
        case = case.with_values(**case.all_values[-1])
    lacks_python = _Parts(case.values).lacks == "Python"
    offered = next((hint for hint in hints if hint.startswith("'cp") == lacks_python), "")
    minors = [int(minor) for minor in re.findall(r"'cp3(\d{1,2})", offered)]
    return case.with_values(
        offered=offered.replace("'", ""),
        older_python=f"3.{max(minors)}" if minors else None,
        forbidden="yes" if "building from source is disabled" in case.nearby else None,
    )


def advise_wheel_tags(case: Case) -> Case:
    tags = re.search(r"-cp(\d)(\d+)-(\w+)-([\w.]+)\.whl$", _Parts(case.values).wheel)
    if not tags:
        return case
    python, abi, platform = f"{tags[1]}.{tags[2]}", tags[3], tags[4]
    system = next((name for tag, name in _TAG_SYSTEMS.items() if tag in platform), "")
    machine = next((name for tag, name in _TAG_MACHINES.items() if platform.endswith(tag)), "")
    if system and system != (case.situation.os or system):
        mismatch = f"It is for {platform}, and this is {case.situation.os}"
        return case.with_values(mismatch=mismatch, differs="yes")
    if machine and machine != (case.situation.arch or machine):
        mismatch = f"It is for {machine}, and this is {case.situation.arch}"
        return case.with_values(mismatch=mismatch, differs="yes")
    if abi == "abi3":
        return case.with_values(mismatch=f"It is for Python {python} or later on {platform}")
    running = case.situation.python or python
    here = f", and this is Python {running}" if running != python else ""
    mismatch = f"It is only for Python {python} on {platform}{here}"
    return case.with_values(mismatch=mismatch, wheel_python=python, differs=here and "yes")


def advise_python_range(case: Case) -> Case:
    parts = _Parts(case.values)
    have = parts.have or case.situation.python
    try:
        needs = SpecifierSet(parts.needs)
    except InvalidSpecifier:
        return case
    allowed = [python for python in _PYTHONS if f"{python}.9" in needs]
    if not allowed:
        return case
    here = parse_version(series(have.lstrip(">=~")))
    # With the running version unknown, an upper bound is what a current Python runs into.
    too_new = here > parse_version(allowed[-1]) if here else allowed[-1] != _PYTHONS[-1]
    return case.with_values(
        name=parts.name or case.situation.package,
        have=have,
        suitable=allowed[-1] if too_new else allowed[0],
        direction="older" if too_new else "newer",
    )


def advise_conflict(case: Case) -> Case:
    """Find a pin of the user's, and a dependency on the same package that excludes it."""
    pins = re.findall(r"(?:user requested|you require) (?:\(constraint\) )?(\S*\w)", case.nearby)
    needs = _DEPENDS_ON.findall(case.nearby)
    for dependent, release, needed, name in needs:
        for pin in pins:
            if pin != needed and re.split(r"[<>=!~\[]", pin)[0].lower() == name.lower():
                return case.with_values(
                    name=name,
                    pin=pin,
                    dependent=f"{dependent} {release}",
                    needed=needed.replace(" and ", ","),
                )
    return case.with_values(name=needs[0][3]) if len({need[3] for need in needs}) == 1 else case
