"""Find files of a package that are there, and cannot serve: placeholders, and dangling paths."""

import filecmp
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from buildmedic.checks.product.build_outputs import read_section
from buildmedic.checks.product.products import PythonProduct
from buildmedic.checks.product.source_tree import SOURCE_NAME
from buildmedic.host.files import read_text_file
from buildmedic.host.package_code import PackageFile
from buildmedic.sources.tree import SourceTree, is_aside

_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_LARGEST_POINTER = 1024
_HEADERS = (".h", ".hpp", ".cuh")
_PLACEHOLDER = re.compile(r"""(?m)^\w+ *= *["'](@[A-Z_]+@)["']""")
_INCLUDE = re.compile(r'(?m)^#\s*include (["<])([^">]+)')
_ABSOLUTE_PATH = re.compile(rb"(?<![ -~])(/[\w.+/-]{6,300})(?=\0)")


def list_unusable_files(product: PythonProduct, code: list[PackageFile]) -> Iterator[str]:
    # Our parser knows no later syntax than our own.
    can_parse = (3,) <= product.python.version[:2] <= sys.version_info[:2]
    for file in (each for each in code if not each.is_for_some_systems):
        if can_parse and not file.parses:
            yield f"{file.name} is not valid Python {product.python.short_version}"
        if found := _PLACEHOLDER.search(file.text):
            yield f"{file.name} still has {found[1]} of its template"
        if (file.path.with_suffix("") / "__init__.py").exists():
            yield f"{file.name} is hidden by a directory of the same name"
        if _is_old_copy(file, product):
            yield f"the installed {file.name} differs from the one in the sources"
    names = {path.name for path in product.files}
    has_headers = any(path.suffix in _HEADERS for path in product.files)
    tree = SourceTree(product.source) if product.source and has_headers else None
    for path in (each for each in product.files if each.suffix not in (".py", ".pyc")):
        if reason := _find_fault(path, names, product, tree):
            yield f"{path.name} {reason}"
    for binary in product.binaries:
        for text in map(os.fsdecode, _ABSOLUTE_PATH.findall(read_section(binary, ".rodata"))):
            is_own = os.path.basename(text) in names or {*text.split("/")} & {*product.packages}
            if is_own and not (SOURCE_NAME.search(text) or os.path.exists(text)):
                yield f"{binary.name} has the fixed path {text}, which is not there"


def _is_old_copy(file: PackageFile, product: PythonProduct) -> bool:
    """setuptools keeps its copy in build/ unless the source is newer. It may write a version."""
    if not product.source or product.editable or "version" in file.path.name:
        return False
    originals = (product.source / top / file.name for top in ("", "src"))
    original = next(filter(Path.is_file, originals), None)
    return original is not None and not filecmp.cmp(original, file.path, shallow=False)


def _find_fault(
    path: Path, names: set[str], product: PythonProduct, tree: SourceTree | None
) -> str:
    if not path.is_file() or is_aside("/".join(path.parts[-2:]).removeprefix(product.name)):
        return ""
    if path.stat().st_size < _LARGEST_POINTER and path.read_bytes().startswith(_LFS_POINTER):
        return "is a Git LFS pointer, and not the file itself"
    if path.parent.name == "bin":
        with path.open("rb") as stream:
            found = re.match(rb"#! *([^ \n]+)", stream.readline(1000))
        if found and not os.path.exists(found[1]) and found[1].startswith(b"/"):
            return f"starts with {os.fsdecode(found[1])!r}, which is not there"
    if path.suffix in _HEADERS and tree:
        for mark, header in _INCLUDE.findall(read_text_file(path)):
            name = os.path.basename(header)
            is_own = name in tree.build_words or (mark == '"' and tree.find_header(header, ""))
            if is_own and name not in names:
                return f"includes {header}, which was not installed"
    return ""
