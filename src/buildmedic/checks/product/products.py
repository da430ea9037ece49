"""What a build made or installed, and the result of checking it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from buildmedic.catalog import Catalog
from buildmedic.host.interpreters import Interpreter
from buildmedic.model import Finding, Situation

if TYPE_CHECKING:
    from buildmedic.host.declared_extensions import Declarations

Origin = Literal["built", "downloaded", "dependent"]
"""A dependent was installed before, and something that it requires has changed."""


@dataclass(frozen=True, slots=True)
class PythonProduct:
    """An installed distribution, an unpacked wheel, or the modules built in a directory."""

    name: str
    python: Interpreter
    origin: Origin
    packages: tuple[str, ...] = ()
    """The top-level names that its users import."""
    modules: Mapping[str, Path] = field(default_factory=dict)
    """Its extension modules, by the name that imports each."""
    binaries: tuple[Path, ...] = ()
    """Every compiled file, module or not."""
    root: Path | None = None
    """The directory to import it from, or None if it is installed."""
    declarations: "Declarations | None" = None
    version: str = ""
    has_dependencies: bool = True
    """False if nothing has installed what it requires."""
    directories: tuple[Path, ...] = ()
    """Those of its top-level packages."""
    other_code: tuple[Path, ...] = ()
    """Its further top-level packages, namespace packages and Python modules."""
    source: Path | None = None
    """The local directory that it was built from."""
    source_copy: Path | None = None
    """Where the build ran, if that was in a copy of `source`."""
    editable: bool = False
    entry_points: tuple[str, ...] = ()
    """Each is MODULE or MODULE:NAME."""
    for_one_platform: bool = False
    """Its wheel's tag says so."""
    files: tuple[Path, ...] = ()
    """All that was installed, if it has extension modules or is a wheel."""

    @property
    def label(self) -> str:
        return f"{self.name} {self.version}".strip()


@dataclass(frozen=True, slots=True)
class CheckSettings:
    env: Mapping[str, str] = field(repr=False)
    """Where the product will have to work."""
    catalog: Catalog
    build_env: Mapping[str, str] | None = field(default=None, repr=False)
    """What the build was given, if that is known."""
    arguments: tuple[str, ...] = ()
    """Of the build command."""
    situation: Situation = field(default_factory=Situation)
    seconds: float | None = None
    """The time for importing what was not built here. None sets no limit."""
    logs: tuple[Path, ...] = ()
    optional: tuple[str, ...] = ()
    """The modules that the product may go without."""
    host_libraries: tuple[Path, ...] = ()
    """The directories of the frameworks that load an op, and so supply their own libraries."""
    started: int | None = None
    """When the build began, in ns, if it could reuse the files of an earlier one."""
    is_tested: bool = False
    """A test of the user's runs too, and must pass."""


@dataclass(frozen=True, slots=True)
class ProductCheck:
    findings: tuple[Finding, ...] = ()
    checked: tuple[str, ...] = ()
    """The packages and files that were examined."""
    unchecked: tuple[str, ...] = ()
    """A phrase for each thing that could not be checked, with the reason."""
    seconds: float = 0.0
    imported: tuple[str, ...] = ()
    """The packages that were built here and that import."""

    @property
    def status(self) -> Literal["wrong", "checked", "partly checked", "not checked"]:
        if self.findings:
            return "wrong"
        if not self.checked:
            return "not checked"
        return "partly checked" if self.unchecked else "checked"


def merge_checks(checks: Iterable[ProductCheck]) -> ProductCheck:
    parts = list(checks)
    findings = {each.identity: each for part in reversed(parts) for each in part.findings}
    order = dict.fromkeys(each.identity for part in parts for each in part.findings)
    return ProductCheck(
        tuple(findings[identity] for identity in order),
        tuple(dict.fromkeys(each for part in parts for each in part.checked)),
        tuple(dict.fromkeys(each for part in parts for each in part.unchecked)),
        imported=tuple(dict.fromkeys(each for part in parts for each in part.imported)),
    )
