"""What a requirement means for a Python other than the one that is running."""

from collections.abc import Iterable

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version


def is_wanted(requirement: Requirement, python: str, extras: Iterable[str] = ()) -> bool:
    """Return whether its marker holds on this machine, for a Python such as "3.8.18"."""
    if requirement.marker is None:
        return True
    values = {
        "python_version": ".".join(python.split(".")[:2]),
        "python_full_version": python,
        "implementation_version": python,
    }
    try:
        return any(requirement.marker.evaluate({**values, "extra": e}) for e in ("", *extras))
    except (ValueError, KeyError):  # it compares things that are not versions
        return False


def allows(specifier: SpecifierSet, version: str) -> bool:
    """A version that follows no standard cannot be compared, and is allowed."""
    try:
        return specifier.contains(Version(version), prereleases=True)
    except InvalidVersion:
        return True


def is_satisfiable(specifier: SpecifierSet) -> bool:
    """Return whether any version at all could meet every clause."""
    candidates = ["0", "9999999"]
    for clause in specifier:
        version = clause.version.removesuffix(".*")
        candidates.append(version)
        if version.replace(".", "").isdigit():
            candidates.append(f"{version}.0.0.1")
    return any(allows(specifier, version) for version in candidates)


def is_pinned(requirement: Requirement) -> bool:
    """Return whether it names one release or one series of releases."""
    return any(clause.operator in ("==", "===", "~=") for clause in requirement.specifier)


def parse_release(text: str) -> Version | None:
    try:
        return Version(text)
    except InvalidVersion:
        return None
