"""Load the rules by which `port` edits C, C++ and CUDA. docs/port.md describes their keys."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

from buildmedic.formats.toml import read_toml

_DIRECTORY = Path(__file__).with_name("port_rules")


class HeaderTest(NamedTuple):
    header: str
    has: str


@dataclass(frozen=True, eq=False)
class PortRule:
    id: str
    why: str
    before: str
    after: str = ""
    problem: str = ""
    marked: str = ""
    """How the edit may change the product."""

    # When it applies. With none of these: where the headers lack the name that a pattern matches.
    gone: str = ""
    since: str = ""
    from_arch: int = 0
    unless: HeaderTest | None = None
    unless_includes: str = ""

    rewrite: Mapping[str, str] = field(default_factory=dict)
    statement: bool = False
    include: str = ""
    manual: Mapping[str, str] = field(default_factory=dict)
    members: Mapping[str, str] = field(default_factory=dict)
    returned_by: Sequence[str] = ()
    unused: Sequence[str] = ()
    headers: Mapping[str, str] = field(default_factory=dict)
    provides: str = ""
    brought: Mapping[str, str] = field(default_factory=dict)
    declared_in: Mapping[str, str] = field(default_factory=dict)
    guard: Mapping[str, str] = field(default_factory=dict)
    check: Literal["", "dispatch"] = ""


@dataclass(frozen=True, eq=False)
class LibraryRules:
    title: str
    """As the tables of removals name it."""
    problem: str
    headers: str
    """A pattern for the includes by which a file uses the library."""
    names: str
    """A pattern for the names that only this library declares."""
    parts: Sequence[str]
    preamble: str
    """What the examples need before them."""
    rules: Sequence[PortRule]
    successors: Mapping[str, str] = field(default_factory=dict)


@cache
def load_port_rules() -> dict[str, LibraryRules]:
    """Return each library's rules by its title."""
    libraries = {}
    for path in sorted(_DIRECTORY.glob("*.toml")):
        document = read_toml(path)
        for entry in document["rule"]:
            if "unless" in entry:
                entry["unless"] = HeaderTest(**entry["unless"])
        rules = [PortRule(**entry) for entry in document["rule"]]
        library = LibraryRules(**document["library"], rules=rules)
        libraries[library.title] = library
    return libraries


def list_rewritten_names() -> set[str]:
    """Return the names and headers for which a rule has an edit."""
    rules = [rule for library in load_port_rules().values() for rule in library.rules]
    patterns = (re.search(r"(?<![\w$])[A-Za-z_]\w+", p) for rule in rules for p in rule.rewrite)
    names = {found[0] for found in patterns if found}
    return names | {header for rule in rules for header in rule.headers}
