"""Find compiled or generated files that a build used although their sources are newer."""

import contextlib
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from buildmedic.binaries.static_archive import read_archive
from buildmedic.checks.product.build_outputs import (
    read_command_words,
    read_compiled_names,
    read_section,
    read_source_names,
)
from buildmedic.checks.product.products import CheckSettings
from buildmedic.checks.product.source_tree import list_included
from buildmedic.host.build_files import walk
from buildmedic.host.native_sources import UNIT_SUFFIXES
from buildmedic.model import InputError

_GPU_CODE = (".ptx", ".cubin", ".fatbin")
COMPILED_SUFFIXES = (".a", ".o", ".so", *_GPU_CODE)
TEMPLATE_SUFFIXES = (".in", ".tp", ".j2", ".jinja")
_GENERATED_FROM = (".pyx", ".pxd", ".i", ".pyf", ".y", ".l")
# A checkout or an unpacked archive writes its files one after another.
_MARGIN_NS = 2_000_000_000


def list_stale_inputs(
    source: Path, binaries: Sequence[Path], directories: Sequence[Path], settings: CheckSettings
) -> Iterator[str]:
    """`binaries` and `directories` are the product's."""
    words = read_command_words(settings.logs)
    used = {Path(word).name for word in words} | {f"lib{w[2:]}.a" for w in words if w[:2] == "-l"}
    used |= {file.name for file in (*binaries, *walk(directories))}
    remade = read_compiled_names(settings.logs, ())
    outside = [(source / word).resolve() for word in words if word.endswith((".a", ".o"))]
    outside = [f for f in outside if f.is_file() and f.is_relative_to(source.parent)]
    files = list(walk([source, *(f.parent for f in outside if f.parent != source.parent)]))
    by_stem: dict[str, list[Path]] = defaultdict(list)
    by_name: dict[str, list[Path]] = defaultdict(list)
    for file in files:
        by_name[file.name].append(file)
        if file.suffix.lower() in (*UNIT_SUFFIXES, *_GENERATED_FROM, ".rs"):
            by_stem[file.stem].append(file)
    for file in (each for each in files if each.name in used or each.suffix in _GPU_CODE):
        made = file.stat().st_mtime_ns
        if settings.started is not None and made >= settings.started:
            continue
        sources = [each for each in _list_origins(file, by_stem) if each.name not in remade]
        if file.suffix in (*UNIT_SUFFIXES, *_GENERATED_FROM):
            sources += filter(
                Path.is_file, (Path(f"{file}{suffix}") for suffix in TEMPLATE_SUFFIXES)
            )
        headers = (header for _, header in list_included((s.name for s in sources), by_name))
        for origin in (*sources, *headers):
            # A file that this run wrote is one that the build generates each time.
            if made + _MARGIN_NS < origin.stat().st_mtime_ns < (settings.started or math.inf):
                yield f"{file.name} is older than {origin.name}, and was not made again"


def _list_origins(file: Path, by_stem: dict[str, list[Path]]) -> list[Path]:
    stem = file.name.partition(".")[0]
    if file.suffix in (".c", ".cpp", ".cxx"):
        stems = {stem, stem.removesuffix("_wrap")}
        beside = (each for name in stems for each in by_stem.get(name, ()))
        return [f for f in beside if f.suffix in _GENERATED_FROM and f.parent == file.parent]
    if file.suffix not in (*COMPILED_SUFFIXES, "") and ".so" not in file.suffixes:
        return []
    names = {*([stem, stem.removeprefix("lib")] if file.suffix else []), *read_source_names(file)}
    if file.suffix == ".a":
        with contextlib.suppress(InputError, OSError):
            names |= {member.name for member in read_archive(file).members}
    is_rust = b"rustc version" in read_section(file, ".comment")
    names |= {stem.removeprefix("lib")} if is_rust else set()
    found = (by_stem.get(name.partition(".")[0], []) for name in names)
    origins = (origin for each in found if len({f.parent for f in each}) == 1 for origin in each)
    return [origin for origin in origins if is_rust or origin.suffix != ".rs"]
