"""Work out, without running it, which files and compiled names a package's code uses."""

import ast
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from buildmedic.host.package_code import PackageFile, walk_for_this_system
from buildmedic.host.project_files import parse_script

# It marks a path that comes from `__file__`.
_OWN = "\0"
_KEEP_THE_PATH = ("str", "Path", "abspath", "realpath", "normpath", "fspath", "resolve", "absolute")
_CFFI_LIBRARY = "lib"


def list_attributes(file: PackageFile, modules: Collection[str]) -> list[tuple[str, str]]:
    """Return each name that the file takes from one of these modules, and does not test for."""
    names = {module.rpartition(".")[2] for module in modules}
    tree = parse_script(file.text) if any(name in file.text for name in names) else None
    aliases, found = {module: module for module in modules}, []
    libraries: dict[str, str] = {}
    nodes = list(walk_for_this_system(tree)) if tree else []
    for node in nodes:
        if isinstance(node, ast.Import):
            aliases |= {a.asname: a.name for a in node.names if a.asname and a.name in modules}
        elif isinstance(node, ast.ImportFrom):
            source = file.resolve(node)
            for alias in (each for each in node.names if each.name != "*"):
                if f"{source}.{alias.name}" in modules:
                    aliases[alias.asname or alias.name] = f"{source}.{alias.name}"
                elif source in modules:
                    found.append((source, alias.name))
                    if alias.name == _CFFI_LIBRARY:
                        libraries[alias.asname or alias.name] = source
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    assigned = {node.attr for node in attributes if isinstance(node.ctx, ast.Store)}
    for node in (each for each in attributes if each.attr not in assigned):
        owner = _get_dotted_name(node.value)
        if module := aliases.get(owner):
            found.append((module, node.attr))
        elif module := libraries.get(owner) or aliases.get(owner.removesuffix(f".{_CFFI_LIBRARY}")):
            found.append((module, f"{_CFFI_LIBRARY}.{node.attr}"))
    tested = set(re.findall(r"""hasattr\([^()]*["'](\w+)""", file.text))
    return [use for use in dict.fromkeys(found) if use[1].rpartition(".")[2] not in tested]


def _get_dotted_name(node: ast.expr) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_get_dotted_name(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def list_own_paths(text: str, file: Path) -> Iterator[Path]:
    """Yield the paths that the code builds from `__file__` and constants alone."""
    tree = parse_script(text) if "__file__" in text or "__path__" in text else None
    known = {"__file__": f"{_OWN}{file}"}
    for node in walk_for_this_system(tree) if tree else ():
        if not isinstance(node, ast.BinOp | ast.Call | ast.Assign):
            continue
        if isinstance(node, ast.Assign):
            for target in (each for each in node.targets if isinstance(each, ast.Name)):
                known[target.id] = _evaluate(node.value, known)
        elif (path := _evaluate(node, known)).startswith(_OWN) and not re.search(r"[*%{]", path):
            yield Path(os.path.normpath(path.removeprefix(_OWN)))


def _evaluate(node: ast.expr, known: dict[str, str]) -> str:
    """Return "" for an expression whose value is unknown."""

    def join(*parts: ast.expr) -> str:
        values = [_evaluate(part, known) for part in parts]
        return os.path.join(*values) if values and all(values) else ""

    match node:
        case ast.Constant(value=str(text)):
            return text
        case ast.Name(id=name):
            return known.get(name, "")
        case ast.Subscript(value=ast.Name(id="__path__")):
            return os.path.dirname(known["__file__"])
        case ast.Attribute(value=path, attr="parent"):
            return os.path.dirname(_evaluate(path, known))
        case ast.BinOp(left=left, op=ast.Div(), right=right):
            return join(left, right)
        case ast.BinOp(left=left, op=ast.Add(), right=right):
            start, end = _evaluate(left, known), _evaluate(right, known)
            return start + end if start and end else ""
        case ast.Call(func=ast.Attribute(value=path, attr="with_name"), args=[name]):
            start, end = _evaluate(path, known), _evaluate(name, known)
            return os.path.join(os.path.dirname(start), end) if start and end else ""
        case ast.Call(func=function, args=arguments):
            called = _get_dotted_name(function).rpartition(".")[2]
            receiver = [function.value] if isinstance(function, ast.Attribute) else []
            if called == "dirname":
                return os.path.dirname(join(*arguments))
            if called == "joinpath":
                return join(*receiver, *arguments)
            if called == "join" or called in _KEEP_THE_PATH:
                return join(*(arguments or receiver))
    return ""
