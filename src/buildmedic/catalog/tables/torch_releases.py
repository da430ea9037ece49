"""What each torch release was built for, and the companions that match it."""

from dataclasses import dataclass
from functools import cache

from buildmedic.catalog.tables.table_format import load_table, parse_version, series


@dataclass(frozen=True, slots=True)
class TorchRelease:
    version: str
    pythons: tuple[str, ...]
    cuda_builds: tuple[str, ...]
    default_cuda: str
    """What a plain `pip install torch` gets on Linux."""
    cxx_standard: int
    """The oldest standard that its headers compile with."""
    torchvision: str
    torchaudio: str
    numpy2: bool


@cache
def releases() -> tuple[TorchRelease, ...]:
    """Oldest first."""
    return tuple(
        TorchRelease(
            row["release"],
            _pythons(row["python"]),
            tuple(row["cuda"].split()),
            row["default"],
            int(row["c++"]),
            row["torchvision"],
            row["torchaudio"],
            row["numpy 2"] == "yes",
        )
        for row in load_table("torch").rows
    )


def find_release(torch: str) -> TorchRelease | None:
    """Return the row for "2.4" or "2.4.1+cu121"."""
    return next((known for known in releases() if known.version == series(torch)), None)


def _pythons(span: str) -> tuple[str, ...]:
    oldest, newest = (parse_version(end)[1] for end in span.split("-"))
    return tuple(f"3.{minor}" for minor in range(oldest, newest + 1))
