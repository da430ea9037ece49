"""Which gcc release and which distributions have a GLIBC, GLIBCXX or CXXABI symbol version."""

from dataclasses import dataclass
from functools import cache

from buildmedic.catalog.tables.table_format import load_table, parse_version


@dataclass(frozen=True, slots=True)
class LinuxRelease:
    name: str
    glibc: str
    libstdcxx: str
    """The gcc release that its C++ runtime comes from."""


@dataclass(frozen=True, slots=True)
class Origin:
    gcc: str | None
    """The first gcc release whose libstdc++ has the version; None for a GLIBC version."""
    distributions: tuple[str, ...]
    """The oldest release of each of Ubuntu, Debian, RHEL and Fedora that has it."""


@cache
def distributions() -> tuple[LinuxRelease, ...]:
    """By glibc version, oldest first."""
    rows = load_table("distributions").rows
    return tuple(LinuxRelease(row["distribution"], row["glibc"], row["libstdc++"]) for row in rows)


def find_origin(symbol_version: str) -> Origin | None:
    """Return what provides "GLIBC_2.34", "GLIBCXX_3.4.30" or "CXXABI_1.3.13"."""
    family, _, number = symbol_version.partition("_")
    wanted = parse_version(number)
    if not wanted:
        return None
    if family == "GLIBC":
        having = [known for known in distributions() if parse_version(known.glibc) >= wanted]
        return Origin(None, _oldest_of_each(having)) if having else None
    if family not in ("GLIBCXX", "CXXABI"):
        return None
    rows = load_table("libstdcxx").rows
    gcc = next((row["gcc"] for row in rows if parse_version(row[family]) >= wanted), None)
    if gcc is None:
        return None
    having = [
        known for known in distributions() if parse_version(known.libstdcxx) >= parse_version(gcc)
    ]
    return Origin(gcc, _oldest_of_each(having))


def _oldest_of_each(having: list[LinuxRelease]) -> tuple[str, ...]:
    oldest: dict[str, str] = {}
    for known in having:
        oldest.setdefault(known.name.split()[0].replace("CentOS", "RHEL"), known.name)
    named = tuple(oldest[line] for line in ("Ubuntu", "Debian", "RHEL") if line in oldest)
    # Fedora moves too fast to be worth naming, unless little else is new enough.
    return (*named, oldest["Fedora"]) if len(named) < 2 and "Fedora" in oldest else named
