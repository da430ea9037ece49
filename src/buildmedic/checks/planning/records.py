"""The plan of an environment."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date

from buildmedic.catalog.tables.old_requirements import Limit
from buildmedic.catalog.tables.python_modules import find_distribution
from buildmedic.host.interpreters import Interpreter
from buildmedic.host.requirements.source_projects import SourceProject
from buildmedic.host.resolver import Release
from buildmedic.model import Finding


@dataclass(frozen=True, slots=True)
class Bounds:
    """What the user has chosen, and what failed attempts have taught."""

    python: str = ""
    before: date | None = None
    newest_python: str = ""
    limits: tuple[Limit, ...] = ()
    earlier: Mapping[str, date] = field(default_factory=dict)
    """Dependencies that must be older than the rest."""
    requirements: tuple[Limit, ...] = ()
    """Dependencies that the metadata, as far as it could be read, did not show."""


@dataclass(frozen=True, slots=True)
class Overrides:
    """The user's changes to the list, which itself stays as it is."""

    pins: tuple[str, ...] = ()
    without: tuple[str, ...] = ()
    command: tuple[str, ...] = ()
    """The command as it was given, to which a fix adds further changes."""


@dataclass(frozen=True, slots=True)
class SourceBuild:
    name: str
    version: str
    location: str
    """A requirement for a release on the index; else what the user wrote."""
    project: SourceProject | None
    """None if its sources could not be fetched."""
    limits: tuple[Limit, ...] = ()
    editable: bool = False
    released: date | None = None

    @property
    def title(self) -> str:
        return f"{self.name} {self.version}".strip()

    @property
    def languages(self) -> frozenset[str]:
        return self.project.languages if self.project else frozenset()

    @property
    def build_requires(self) -> tuple[str, ...]:
        """What it declares, and the well-known packages that its setup.py imports."""
        if not self.project:
            return ()
        known = filter(None, map(find_distribution, self.project.metadata.imported))
        return tuple(dict.fromkeys((*self.project.metadata.build_requires, *known)))


@dataclass(frozen=True, slots=True)
class Tool:
    """A compiler, toolkit, library or program that a build needs."""

    title: str
    reason: str
    packages: tuple[str, ...] = ()
    """conda-forge's packages; none if this machine has it."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """What selects this machine's own."""
    cuda: str = ""
    """The release, if it is a CUDA toolkit."""
    is_compiler: bool = False

    def replaces(self, other: "Tool") -> bool:
        """An environment has one compiler and one toolkit."""
        return bool(self.cuda and other.cuda) or (self.is_compiler and other.is_compiler)


@dataclass(slots=True)
class EnvironmentPlan:
    """It has no `python` if the requirements cannot be met."""

    findings: list[Finding] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    python: str = ""
    python_reason: str = ""
    interpreter: Interpreter | None = None
    """That Python, if this machine has it."""
    before: date | None = None
    before_reason: str = ""
    limits: list[Limit] = field(default_factory=list)
    releases: Mapping[str, Release] = field(default_factory=dict)
    builds: list[SourceBuild] = field(default_factory=list)
    """In the order of building."""
    tools: list[Tool] = field(default_factory=list)
    asked: list[str] = field(default_factory=list)
    """The canonical names of what the user asked for."""
    pinned: set[str] = field(default_factory=set)
    hashes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
