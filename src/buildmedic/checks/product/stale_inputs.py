"""Find compiled or generated files that a build used although their sources are newer."""

import contextlib
import math
import os
import re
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
from buildmedic.checks.product.source_tree import list_included, read_date
from buildmedic.host.build_files import walk
from buildmedic.host.native_sources import UNIT_SUFFIXES
from buildmedic.model import InputError
from buildmedic.sources.defined_modules import list_own_units
from buildmedic.sources.source_file import SourceFile
from buildmedic.sources.tree import SourceTree

_GPU_CODE = (".ptx", ".cubin", ".fatbin")
_COMPILED = (".a", ".o", ".so", *_GPU_CODE)
_TEMPLATES = (".in", ".tp", ".j2", ".jinja")
_INCLUDED = (".h", ".hh", ".hpp", ".cuh", ".inc", ".inl", ".def", ".pxd", ".pxi", *_TEMPLATES)
_NEVER_AN_INPUT = re.compile(r"(?i)^(?:build|target)/|\.(?:md|rst|[oad]|so[.\d]*)$|licen[cs]e")
_BANNER, _BANNER_CHARS = re.compile(r"(?i)generated (?:by|from)|do not edit"), 400
# The file of an open() for writing, of a make rule, or of a shell's redirection.
_WRITTEN = re.compile(
    r"""(?<![\w+.-])([\w+-]+\.\w+)(?:["'] *, *["']w|["']\)\.write|:\s)"""
    r"""|(?:> *|emit_c_code\(["'])(?:[\w./-]*/)?([\w+-]+\.\w+)"""
)
_INCLUDE_LINE = re.compile(r"#\s*include.*")
_MAIN_SCRIPT = re.compile(r"(?:setup\.py|[Mm]akefile|CMakeLists\.txt|meson\.build)$")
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
            sources += filter(Path.is_file, (Path(f"{file}{suffix}") for suffix in _TEMPLATES))
        headers = (header for _, header in list_included((s.name for s in sources), by_name))
        for origin in (*sources, *headers):
            # A file that this run wrote is one that the build generates each time.
            if made + _MARGIN_NS < origin.stat().st_mtime_ns < (settings.started or math.inf):
                yield f"{file.name} is older than {origin.name}, and was not made again"


def list_reused_inputs(
    tree: SourceTree, binaries: Sequence[Path], settings: CheckSettings
) -> Iterator[str]:
    """Say what the build took as it found it, where no record shows that it is up to date."""
    words = read_command_words(settings.logs)
    named = {*map(os.path.basename, words), *tree.build_words, *(file.name for file in binaries)}
    named |= {f"lib{word.removeprefix('-l')}.a" for word in named}
    files = list(walk([tree.root]))
    began = settings.started or math.inf
    old = [f for f in files if f.name in named and f.suffix in _COMPILED and read_date(f) < began]
    for file in old:
        is_shipped = file.relative_to(tree.root).parts[0] not in ("build", "target", "_skbuild")
        if is_shipped and file.suffix in (".a", ".o"):
            yield f"{file.name} was linked as the build found it"
    if not old or settings.started is None:
        return
    # A builder sees only the inputs that it was told of.
    oldest, remade = min(old, key=read_date), read_compiled_names(settings.logs, ())
    users = [*list_own_units(tree), *(p for p in tree.paths if p.endswith(_INCLUDED))]
    texts = [tree.build_text, *(tree.read(path).text for path in users)]
    scripts = {script.path for script in tree.build_scripts}
    for path in (p for p in tree.paths if read_date(oldest) < read_date(tree.root / p) < began):
        name = os.path.basename(path).removesuffix(".in")
        if name in remade or _NEVER_AN_INPUT.search(path) or tree.is_aside(path):
            continue
        if path in scripts or path.endswith(".pxd") or any(name in text for text in texts):
            yield f"{oldest.name} is older than {path}, and was not made again"


def list_kept_generated(tree: SourceTree, settings: CheckSettings) -> Iterator[str]:
    """Find generated code that this run did not write, and a newer file that it may come from."""
    began = settings.started or math.inf
    own = [path for path in tree.paths if not tree.is_aside(path)]
    by_name: dict[str, list[str]] = defaultdict(list)
    for path in (each for each in own if not each.endswith(UNIT_SUFFIXES)):
        by_name[os.path.basename(path)].append(path)
    writers: dict[str, list[SourceFile]] = defaultdict(list)
    for tool in {*tree.build_scripts, *(tree.read(p) for p in own if p.endswith((".py", ".sh")))}:
        for name in _WRITTEN.findall(tool.text):
            writers["".join(name)].append(tool)
    for path in (each for each in own if each.endswith((*_INCLUDED, *UNIT_SUFFIXES, ".rs"))):
        tools, banner = (
            writers.get(os.path.basename(path), []),
            tree.read(path).text[:_BANNER_CHARS],
        )
        is_old = read_date(tree.root / path) < began
        if is_old and f"{os.path.basename(path)}.in" in by_name and not path.startswith("build/"):
            yield f"{path} may hide the one that the build generates"
        if not (tools or _BANNER.search(banner)) or tree.read_cython_release(path):
            continue
        named = set(
            re.findall(
                r"[\w+.-]*\w",
                "\n".join([_INCLUDE_LINE.sub("", banner), *(tool.text for tool in tools)]),
            )
        )
        inputs = [each for name in sorted(named) for each in by_name.get(name, ())]
        inputs += (tool.path for tool in tools if not _MAIN_SCRIPT.search(tool.path))
        for other in (each for each in inputs if os.path.basename(each) not in writers):
            if read_date(tree.root / path) < read_date(tree.root / other) < began:
                yield f"{path} is generated, and is older than {other}"


def _list_origins(file: Path, by_stem: dict[str, list[Path]]) -> list[Path]:
    stem = file.name.partition(".")[0]
    if file.suffix in (".c", ".cpp", ".cxx"):
        stems = {stem, stem.removesuffix("_wrap")}
        beside = (each for name in stems for each in by_stem.get(name, ()))
        return [f for f in beside if f.suffix in _GENERATED_FROM and f.parent == file.parent]
    if file.suffix not in (*_COMPILED, "") and ".so" not in file.suffixes:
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
