"""Advice on torch, its companions, and the binaries built against an ML framework."""

import re

from buildmedic.binaries.demangle import demangle
from buildmedic.catalog.tables import removed_apis, torch_releases
from buildmedic.catalog.tables.table_format import series
from buildmedic.checks.logs.advisers import Case
from buildmedic.checks.logs.advisers.gpu_libraries import on_jetson
from buildmedic.model.parts import Parts

_LONG_STRING = "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >"


class _Parts(Parts):
    symbol: str
    named: str
    name: str
    project: str
    removed_in: str
    removed_with: str


def add_symbol_name(case: Case) -> Case:
    """Add the demangled symbol, and the installed package that needs it."""
    readable = demangle(_Parts(case.values).symbol).replace(_LONG_STRING, "std::string")
    in_message = re.search(r"-packages[/\\](\w{2,40})", case.message)
    owner = in_message[1] if in_message else None
    return case.with_values(
        readable=re.sub(r"\(.{40,}\)", "(...)", readable),
        owner=owner,
        installed="yes" if owner else None,
    )


def add_platform(case: Case) -> Case:
    return case.with_values(jetson="yes" if on_jetson(case) else None)


def advise_companion(case: Case) -> Case:
    name = (_Parts(case.values).named or "torchvision").lower()
    if name not in ("torchvision", "torchaudio"):
        return case.with_values(companion=name, third_party="yes")
    case = case.with_values(companion=name)
    release = torch_releases.find_release(case.situation.torch)
    paired = release and (release.torchaudio if name == "torchaudio" else release.torchvision)
    if not release or not paired:
        return case
    return case.with_values(
        torch_series=release.version,
        companion_series=paired,
        torch_pin=f"torch=={release.version}.*",
        companion_pin=f"{name}=={paired}.*",
    )


def advise_removed_api(case: Case) -> Case:
    parts = _Parts(case.values)
    name = parts.name
    known = removed_apis.find_removal(name) or removed_apis.find_removal(parts.removed_with)
    if known:
        case = case.with_values(
            project=known.project, removed_in=known.release, replacement=known.replacement
        )
    project, release = (
        (known.project, known.release) if known else (parts.project, parts.removed_in)
    )
    return case.with_values(older=f"{project}<{series(release)}") if release else case
