"""Make "a newer release" and "an older Python" exact: what the index and this machine have."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace

from packaging.utils import canonicalize_name

from buildmedic.catalog.tables.table_format import Version, parse_version
from buildmedic.checks.machine.outcome import add_machine_evidence
from buildmedic.host import interpreters
from buildmedic.host.machine import Machine
from buildmedic.host.package_index import PackageIndex
from buildmedic.model import Finding, Fix
from buildmedic.model.parts import Parts
from buildmedic.tools.front_ends.base import FrontEnd
from buildmedic.tools.python_requirements import parse_release

# The last Python with most of what old extensions use. Anything older only lacks more wheels.
_OLDEST_USEFUL = (3, 8)
_FILE_OPTIONS = ("-r", "--requirement", "-c", "--constraint")


class _Parts(Parts):
    culprit: str
    older_python: str
    newest: str


@dataclass(frozen=True, slots=True)
class InstallCommand:
    """A user's `pip install` or `uv pip install`."""

    front_end: FrontEnd
    index: PackageIndex
    arguments: tuple[str, ...]
    """What follows `install`."""

    @property
    def names_packages(self) -> bool:
        """No file of requirements or constraints has a say in what is installed, or from where."""
        return not any(word.startswith(_FILE_OPTIONS) for word in self.arguments)

    def naming(self, package: str) -> int | None:
        """Where the command itself asks for this package."""
        for at, word in enumerate(self.arguments):
            name = re.fullmatch(r"([A-Za-z0-9][\w.-]*)(?:\[[\w,.-]*\])?(?: ?[<>=!~][^@;]*)?", word)
            is_a_value = self.arguments[at - 1 : at] in (("--no-binary",), ("--only-binary",))
            if name and not is_a_value and canonicalize_name(name[1]) == canonicalize_name(package):
                return at
        return None

    def command(self, arguments: Sequence[str]) -> str:
        return shlex.join([*self.index.program, *self.front_end.install_verb, *arguments])


def name_later_release(finding: Finding, install: InstallCommand) -> Finding:
    """Only a package that the user's command names is looked up, never a name from the log."""
    name, _, number = finding.package.partition(" ")
    at, release = install.naming(name), parse_release(number)
    vague = next((fix for fix in finding.fixes if fix.kind == "newer-release"), None)
    is_at_fault = canonicalize_name(_Parts(finding.values).culprit or name) == canonicalize_name(
        name
    )
    # A file may choose a private index, and the name must then not go to the default one.
    if not (vague and release and is_at_fault and install.names_packages) or at is None:
        return finding
    asked = re.split(r"[ <>=!~]", install.arguments[at])[0]
    later = install.index.later_than(asked.partition("[")[0], release)
    if not later:
        return finding
    if not later.exists:
        seen = f"the index has no release of {name} after {release} for this Python"
        fixes = tuple(fix for fix in finding.fixes if fix.kind != "newer-release")
        return add_machine_evidence(replace(finding, fixes=fixes), seen)
    arguments = list(install.arguments)
    arguments[at] = f"{asked}=={later.release}" if later.release else f"{asked}>{release}"
    newer = f"{name} {later.release}" if later.release else f"a newer release of {name}"
    if later.wheel:
        summary = f"Upgrade to {newer}, a newer release that has a wheel for this Python"
    else:
        summary = f"Upgrade to {newer}; it too is built from source, and may have this fixed"
    compiled = not later.wheel or any(word.startswith("--no-binary") for word in arguments)
    exact = Fix(summary, install.command(arguments), kind=vague.kind if compiled else "wheel")
    fixes = tuple(exact if fix is vague else fix for fix in finding.fixes)
    return add_machine_evidence(replace(finding, fixes=fixes), f"the index has {newer}")


def name_older_python(
    finding: Finding, install: InstallCommand, listed: Sequence[str], machine: Machine
) -> Finding:
    """`listed` holds the Pythons that the package says it supports."""
    parts = _Parts(finding.values)
    vague = next((fix for fix in finding.fixes if fix.kind == "older-python"), None)
    newest = parse_version(parts.older_python or parts.newest)
    if (
        not vague
        or newest < _OLDEST_USEFUL
        or {"--python", "-p", "--system"} & {*install.arguments}
    ):
        return finding
    # One removed name is seldom alone, so a Python that the package was tested with is safer.
    tested = max(map(parse_version, listed), default=())
    aim = min(newest, max(tested, _OLDEST_USEFUL)) if tested else newest
    found = _find_installed_python(aim, newest, machine)
    if not found and not install.front_end.gets_pythons:
        return finding
    short, program = found or (_format_version(aim), _format_version(aim))
    directory = f"venv-{short}"
    commands = install.front_end.install_with_python(program, directory, install.arguments)
    create, again = map(shlex.join, commands)
    state = "which is installed" if found else "which uv can download"
    summary = f"Use an older Python: Python {short}, {state}, in a new environment"
    exact = Fix(summary, f"{create} && . {directory}/bin/activate && {again}", kind=vague.kind)
    fixes = [exact if fix is vague else fix for fix in finding.fixes]
    # The installer has just taken the newest release of a dependency that its dependant allows.
    is_dependency = install.names_packages and install.naming(finding.package.split(" ")[0]) is None
    if is_dependency and fixes[0].kind in ("newer-release", "wheel"):
        fixes.sort(key=lambda fix: fix is not exact)
    return replace(finding, fixes=tuple(fixes))


def _find_installed_python(
    aim: Version, newest: Version, machine: Machine
) -> tuple[str, str] | None:
    """The release and program of the one nearest to `aim`. Only a likely one is started."""
    minors = range(_OLDEST_USEFUL[1], newest[1] + 1)
    for minor in sorted(minors, key=lambda minor: (abs(minor - aim[1]), minor)):
        if found := interpreters.find_base_python(f"3.{minor}", machine.env, machine.cwd):
            return found.short_version, found.executable
    return None


def _format_version(release: Version) -> str:
    return ".".join(map(str, release))
