"""Read what a package's Python files expect of the package itself, without running them."""

import ast
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from buildmedic.host.files import read_text_file
from buildmedic.host.project_files import parse_script
from buildmedic.host.script_imports import catches_import_error

Guard = Literal["none", "condition", "caught"]

LOADS_BY_PATH = re.compile(r"\b(?:[CP]y?DLL|LoadLibrary|load_(?:op_)?library|dlopen)\(")
_NOT_THE_PACKAGE = re.compile(
    r"tests?|test_.*|conftest\.py|examples?|docs?|benchmarks?|_?vendor\w*"
)
_ABOUT_THE_PLATFORM = re.compile(
    r"(?i)TYPE_CHECKING|platform|os\.name|version_info|\bPY[23]\b|win(?:32|dows)|darwin|macos|pypy"
)


class OwnImport(NamedTuple):
    module: str
    """The full name. In `from a import b` it is `a.b`, which may also be an attribute."""
    line: int
    guard: Guard
    may_be_attribute: bool = False


class PackageFile(NamedTuple):
    path: Path
    name: str
    """Its path from the directory that holds the package."""
    text: str
    imports: tuple[OwnImport, ...] = ()
    requires: tuple[str, ...] = ()
    """The other packages that it imports at once and always, outside the standard library."""
    parses: bool = True

    @property
    def module(self) -> str:
        return self.name.removesuffix(".py").removesuffix("/__init__").replace("/", ".")

    @property
    def is_for_some_systems(self) -> bool:
        return bool(_ABOUT_THE_PLATFORM.search(self.name.partition("/")[2]))

    def resolve(self, statement: ast.ImportFrom) -> str:
        """Return the full name of the module after `from`."""
        package, level = self.name.split("/")[:-1], statement.level
        base = package[: max(len(package) + 1 - level, 0)] if level else []
        return ".".join(filter(None, [*base, statement.module]))


def read_package(directory: Path) -> Iterator[PackageFile]:
    """Yield the files of a top-level package or module. Other platforms' imports are left out."""
    paths = [directory] if directory.suffix == ".py" else directory.rglob("*.py")
    for path in sorted(paths, key=lambda each: len(each.parts)):
        parts = path.relative_to(directory.parent).parts
        if any(map(_NOT_THE_PACKAGE.fullmatch, parts[1:])):
            continue
        file = PackageFile(path, "/".join(parts), read_text_file(path))
        tree = parse_script(file.text)
        found = (
            _walk(tree, file, "condition" if file.is_for_some_systems else "none") if tree else ()
        )
        own = tuple(each for each in found if each.module.startswith(f"{directory.name}."))
        others = {*_list_required(tree)} - {directory.stem, *sys.stdlib_module_names}
        yield file._replace(imports=own, requires=tuple(sorted(others)), parses=tree is not None)


def _list_required(tree: ast.Module | None) -> Iterator[str]:
    for node in tree.body if tree else ():
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]


def walk_for_this_system(tree: ast.AST) -> Iterator[ast.AST]:
    """Yield the nodes in the order of the text, without the branches that test the platform."""
    pending = [tree]
    while pending:
        node = pending.pop()
        test = ast.unparse(node.test) if isinstance(node, ast.If | ast.IfExp) else ""
        if not _ABOUT_THE_PLATFORM.search(test):
            yield node
            pending += reversed(list(ast.iter_child_nodes(node)))


def _walk(node: ast.AST, file: PackageFile, guard: Guard) -> Iterator[OwnImport]:
    match node:
        case ast.Import(names=names):
            yield from (OwnImport(alias.name, node.lineno, guard) for alias in names)
        case ast.ImportFrom(names=names):
            source = file.resolve(node)
            yield OwnImport(source, node.lineno, guard)
            for alias in names:
                if alias.name != "*":
                    yield OwnImport(f"{source}.{alias.name}", node.lineno, guard, True)
        case ast.If(test=test) if _ABOUT_THE_PLATFORM.search(ast.unparse(test)):
            return
        case ast.Try(handlers=handlers) if any(map(catches_import_error, handlers)):
            guard = "caught"
        case ast.With(items=items) if any("suppress" in ast.unparse(item) for item in items):
            guard = "caught"
        case ast.If() | ast.Match() if guard == "none":
            guard = "condition"
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield from _walk(child, file, guard)
