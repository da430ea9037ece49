"""Find what a build kept from before, where nothing shows that it is up to date."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from buildmedic.checks.product.build_outputs import (
    read_command_words,
    read_compiled_names,
)
from buildmedic.checks.product.products import CheckSettings
from buildmedic.checks.product.source_tree import read_date
from buildmedic.checks.product.stale_inputs import COMPILED_SUFFIXES, TEMPLATE_SUFFIXES
from buildmedic.host.build_files import walk
from buildmedic.host.native_sources import UNIT_SUFFIXES
from buildmedic.sources.defined_modules import list_own_units
from buildmedic.sources.source_file import SourceFile
from buildmedic.sources.tree import SourceTree

_INCLUDED = (
    ".h",
    ".hh",
    ".hpp",
    ".cuh",
    ".inc",
    ".inl",
    ".def",
    ".pxd",
    ".pxi",
    *TEMPLATE_SUFFIXES,
)
_NEVER_AN_INPUT = re.compile(r"(?i)^(?:build|target)/|\.(?:md|rst|[oad]|so[.\d]*)$|licen[cs]e")
_BANNER, _BANNER_CHARS = re.compile(r"(?i)generated (?:by|from)|do not edit"), 400
# The file of an open() for writing, of a make rule, or of a shell's redirection.
_WRITTEN = re.compile(
    r"""(?<![\w+.-])([\w+-]+\.\w+)(?:["'] *, *["']w|["']\)\.write|:\s)"""
    r"""|(?:> *|emit_c_code\(["'])(?:[\w./-]*/)?([\w+-]+\.\w+)"""
)
_INCLUDE_LINE = re.compile(r"#\s*include.*")
_MAIN_SCRIPT = re.compile(r"(?:setup\.py|[Mm]akefile|CMakeLists\.txt|meson\.build)$")


def list_reused_inputs(
    tree: SourceTree, binaries: Sequence[Path], settings: CheckSettings
) -> Iterator[str]:
    """Say which compiled files the build took as it found them."""
    words = read_command_words(settings.logs)
    named = {*map(os.path.basename, words), *tree.build_words, *(file.name for file in binaries)}
    named |= {f"lib{word.removeprefix('-l')}.a" for word in named}
    files = list(walk([tree.root]))
    began = settings.started or math.inf
    old = [
        f
        for f in files
        if f.name in named and f.suffix in COMPILED_SUFFIXES and read_date(f) < began
    ]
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
        for groups in _WRITTEN.findall(tool.text):
            writers["".join(groups)].append(tool)
    for path in (each for each in own if each.endswith((*_INCLUDED, *UNIT_SUFFIXES, ".rs"))):
        name, banner = os.path.basename(path), tree.read(path).text[:_BANNER_CHARS]
        tools = writers.get(name, [])
        is_old = read_date(tree.root / path) < began
        if is_old and f"{name}.in" in by_name and not path.startswith("build/"):
            yield f"{path} may hide the one that the build generates"
        if not (tools or _BANNER.search(banner)) or tree.read_cython_release(path):
            continue
        said = "\n".join([_INCLUDE_LINE.sub("", banner), *(tool.text for tool in tools)])
        named = set(re.findall(r"[\w+.-]*\w", said))
        inputs = [each for word in sorted(named) for each in by_name.get(word, ())]
        inputs += (tool.path for tool in tools if not _MAIN_SCRIPT.search(tool.path))
        for other in (each for each in inputs if os.path.basename(each) not in writers):
            if read_date(tree.root / path) < read_date(tree.root / other) < began:
                yield f"{path} is generated, and is older than {other}"
