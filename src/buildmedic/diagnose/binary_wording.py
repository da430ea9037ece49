"""Sizes, lists and findings as the reports on binaries word them."""

from collections.abc import Iterable, Sequence
from typing import Any

from buildmedic.binaries.demangle import demangle
from buildmedic.diagnose.findings import make_finding, shortened
from buildmedic.model import Evidence, Finding, Fix
from buildmedic.model.findings import EVIDENCE_CHARS

_MOST_EVIDENCE = 200
_LONGEST_SYMBOL = 160
_LONG_STRINGS = (
    "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >",
    "std::__1::basic_string<char, std::__1::char_traits<char>, std::__1::allocator<char> >",
)

ABI_NAMES = {
    "cxx11": "the C++11 ABI (_GLIBCXX_USE_CXX11_ABI=1)",
    "pre-cxx11": "the pre-C++11 ABI (_GLIBCXX_USE_CXX11_ABI=0)",
    "libc++": "libc++",
}


def size_text(size: float) -> str:
    for unit, scale in (("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)):
        if size >= scale:
            return (
                f"{size / scale:.{2 if unit == 'GiB' else 1}f}".rstrip("0").rstrip(".") + f" {unit}"
            )
    return f"{size:.0f} B"


def counted(count: int, noun: str) -> str:
    plural = noun[:-1] + "ies" if noun.endswith("ry") else noun + "s"
    return f"{count:,} {noun if count == 1 else plural}"


def listed(names: Iterable[str], most: int = 3) -> str:
    """ "a, b and c", or "a, b, c and 4 more"."""
    unique = list(dict.fromkeys(names))
    if len(unique) > most:
        return f"{', '.join(unique[:most])} and {len(unique) - most:,} more"
    return " and ".join(filter(None, [", ".join(unique[:-1]), *unique[-1:]]))


def symbol_text(name: str) -> str:
    text = demangle(name)
    for spelling in _LONG_STRINGS:
        text = text.replace(spelling, spelling.partition("basic_")[0] + "string")
    return shortened(text, _LONGEST_SYMBOL)


def symbols_listed(names: Sequence[str], most: int = 3) -> str:
    """Only those that are shown are demangled."""
    return listed([*map(symbol_text, names[:most]), *names[most:]], most)


def evidence_of(texts: Iterable[str], source: str | None = None) -> tuple[Evidence, ...]:
    kept = (text for text, _ in zip(texts, range(_MOST_EVIDENCE), strict=False))
    return tuple(Evidence(shortened(text, EVIDENCE_CHARS), source=source) for text in kept)


def exact_finding(
    problem: str,
    summary: str,
    *,
    subject: str,
    evidence: Iterable[str],
    why: str,
    fixes: Iterable[Fix | str | None],
    **fields: Any,
) -> Finding:
    """A problem that logs show too, in the more exact words that the binaries allow."""
    return make_finding(
        problem,
        summary=summary,
        subject=subject,
        evidence=evidence_of(evidence),
        why=why,
        fixes=tuple(Fix(fix) if isinstance(fix, str) else fix for fix in fixes if fix),
        **{"severity": "error", "confidence": "confirmed", "caution": "", **fields},
    )
