"""What is known about one build. A log fills it, or the machine, or both."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

# A situation as text, such as {"python": "3.12"}: for reports, for callers and for catalog rules.
Facts = Mapping[str, str]

System = Literal["", "linux", "macos", "windows"]
ShellName = Literal["", "posix", "powershell", "cmd"]
Builder = Literal["", "bazel", "meson", "cmake", "cargo", "setuptools", "msbuild", "ninja", "make"]
# user: installs someone else's package. developer: builds a local source tree.
Audience = Literal["", "user", "developer"]
# upstream: the project's own file, in a clone of someone else's repository.
CodeOwner = Literal["", "upstream", "dependency", "generated", "toolkit", "system"]


class Situation(NamedTuple):
    """A field that is empty or None is unknown. docs/catalog-guide.md describes each field."""

    # The platform
    os: System = ""
    distro: str = ""
    arch: str = ""
    shell: ShellName = ""
    root: bool | None = None
    container: bool | None = None
    gpu_vendor: Literal["", "nvidia", "amd"] = ""
    board: Literal["", "jetson"] = ""

    # How the failing command was run
    sudo: bool | None = None
    activated: bool | None = None
    """The prompt shows an active environment."""
    dockerfile: bool | None = None
    traced: bool | None = None
    """The error is from an import that `buildmedic imports` is watching."""
    tried: str = ""
    """What earlier commands did, as the words of `tools.command_actions`."""

    # The interpreter and its environment
    python: str = ""
    conda: bool | None = None
    embedded_python: str = ""
    """The directory of the interpreter that a portable application brings."""
    environment: str = ""
    """The name or prefix by which the front end knows it."""

    # The front end
    front_end: str = ""
    """The name of one of `tools.front_ends.FRONT_ENDS`."""
    installer: str = ""
    """The program that installs packages for the front end."""
    settings_file: str = ""
    pip_version: str = ""
    isolated: bool | None = None
    retry: str = ""
    """The shell command that runs the build again."""
    rerun: str = ""
    """The shell command that runs the failed tests again."""
    cwd: str = ""
    """Known only if the build ran on this machine."""

    # The code
    package: str = ""
    package_version: str = ""
    requirement: str = ""
    """The package as an installer is asked for it: a pin or a path."""
    audience: Audience = ""
    took_newest: bool | None = None
    held_by: str = ""
    """The package whose requirement pins this one."""
    pinned_in: str = ""
    """The requirements file that names this package."""
    code_owner: CodeOwner = ""
    """Whose file has the compile error. Empty for the reader's own."""
    dependency: str = ""
    dependency_version: str = ""

    # The toolchain
    builder: Builder = ""
    build_dir: str = ""
    compiler: str = ""
    compiler_version: str = ""
    driver: str = ""
    """The program that compiled the failing file, such as `g++`."""
    std: str = ""
    flags: str = ""
    cuda: str = ""
    cuda_archs: str = ""
    uses_torch: bool | None = None
    torch: str = ""
    numpy: str = ""
    cython: str = ""
    setuptools: str = ""
    cmake: str = ""

    extra: Facts = MappingProxyType({})
    """Facts under other names, which a caller gave for its own rules."""

    @classmethod
    def from_facts(cls, facts: Facts | None) -> "Situation":
        known: dict[str, Any] = {}
        extra = {}
        for name, value in (facts or {}).items():
            if name not in FACT_NAMES:
                extra[name] = value
            elif cls._field_defaults[name] is None:
                known[name] = _BOOLEANS.get(value)
            else:
                known[name] = value
        return cls(**known, extra=extra)

    def to_facts(self) -> dict[str, str]:
        """Return the known fields as text. A boolean is "yes" or "no"."""
        facts = dict(self.extra)
        for name, value in zip(FACT_NAMES, self, strict=False):
            if isinstance(value, bool):
                facts[name] = "yes" if value else "no"
            elif value:
                facts[name] = str(value)
        return facts

    def merge(self, other: "Situation") -> "Situation":
        """Return a copy in which the known fields of `other` replace these."""
        return Situation.from_facts({**self.to_facts(), **other.to_facts()})


FACT_NAMES = Situation._fields[:-1]
UNKNOWN = Situation()
_BOOLEANS = {"yes": True, "no": False}
