"""Read a project's requirements from its metadata, or from setup.py without running it."""

import ast
import configparser
import email
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

from buildmedic.formats.toml import read_toml
from buildmedic.host.files import read_text_file
from buildmedic.host.project_files import parse_script
from buildmedic.host.requirements.records import parse_requirement
from buildmedic.model import InputError

_DEEPEST = 8


@dataclass(frozen=True, slots=True)
class ProjectMetadata:
    name: str
    dependencies: tuple[str, ...]
    """As metadata has them: those of an extra carry its marker."""
    is_complete: bool
    """False if setup.py computes its requirements in a way that was not followed."""
    build_requires: tuple[str, ...]
    imported: tuple[str, ...]
    """The modules from elsewhere that its setup.py imports."""


def read_metadata(directory: Path) -> ProjectMetadata:
    """Raises `InputError` for an invalid pyproject.toml."""
    file = directory / "pyproject.toml"
    toml = read_toml(file) if file.is_file() else {}
    project = _get(toml, "project")
    script = _SetupScript(directory)
    config = configparser.RawConfigParser(strict=False)
    with suppress(configparser.Error):
        config.read_string(read_text_file(directory / "setup.cfg"))
    about = email.message_from_string(read_text_file(directory / "PKG-INFO"))
    recorded = [*directory.glob("*.egg-info"), *directory.glob("*/*.egg-info")]
    lines: list[str] | None
    if project and "dependencies" not in _list_strings(project.get("dynamic")):
        lines = _list_strings(project.get("dependencies"))
        for extra, more in _get(project, "optional-dependencies").items():
            lines += [_add_marker(each, f'extra == "{extra}"') for each in _list_strings(more)]
    elif about["Requires-Dist"]:
        lines = [str(each) for each in about.get_all("Requires-Dist", ())]
    elif about["Name"] and recorded:
        lines = list(_parse_sections(read_text_file(recorded[0] / "requires.txt")))
    elif poetry := _get(toml, "tool", "poetry", "dependencies"):
        lines = [line for name, wanted in poetry.items() for line in _from_poetry(name, wanted)]
    elif dynamic := _get(toml, "tool", "setuptools", "dynamic", "dependencies"):
        lines = _read_lines(directory, _list_strings(dynamic.get("file")))
    elif config.has_option("options", "install_requires"):
        lines = _split_lines(config.get("options", "install_requires"))
    else:
        lines = script.get_strings("install_requires")
    build = _list_strings(_get(toml, "build-system").get("requires"))
    build += script.get_strings("setup_requires") or ()
    names = [about["Name"], project.get("name"), _get(toml, "tool", "poetry").get("name")]
    names += [*(script.get_strings("name") or ()), config.get("metadata", "name", fallback="")]
    valid = _keep_valid(lines or ())
    return ProjectMetadata(
        str(next(filter(None, names), "")),
        valid,
        lines is not None and len(valid) == len(set(lines)),
        _keep_valid(build),
        tuple(script.list_imported()),
    )


class _SetupScript:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        text = read_text_file(directory / "setup.py")
        tree = parse_script(text)
        self._is_read = tree is not None
        self._nodes = list(ast.walk(tree)) if tree else []
        self._names: dict[str, list[ast.AST]] = {}
        self._keywords: dict[str | None, ast.AST] = {}
        for node in self._nodes:
            match node:
                case ast.Assign([ast.Name(name)], value) | ast.AugAssign(ast.Name(name), _, value):
                    self._names.setdefault(name, []).append(value)
                case ast.FunctionDef(name):
                    self._names.setdefault(name, []).append(node)
                case ast.Call(ast.Attribute(ast.Name(name), "append" | "extend")):
                    self._names.setdefault(name, []).append(node)
                case ast.withitem(value, ast.Name(name)):
                    self._names.setdefault(name, []).append(value)
                case ast.Call(ast.Name("setup") | ast.Attribute(_, "setup"), _, keywords):
                    self._keywords |= {each.arg: each.value for each in keywords}

    def get_strings(self, keyword: str) -> list[str] | None:
        """Return an argument of setup(), or None if it is computed."""
        if keyword not in self._keywords:
            return [] if self._is_read and None not in self._keywords else None
        return self._evaluate(self._keywords[keyword], 0)

    def _evaluate(self, node: ast.AST, depth: int) -> list[str] | None:
        parts: Sequence[ast.AST]
        match node:
            case _ if depth > _DEEPEST:
                return None
            case ast.Constant(str(text)):
                return _split_lines(text)
            case ast.List(items) | ast.Tuple(items):
                parts = items
            case ast.BinOp(left, ast.Add(), right):
                parts = (left, right)
            case ast.Name(name) if len(self._names.get(name, ())) == 1:
                parts = self._names[name]
            case _:
                files = self._find_lists(node, set())
                return _read_lines(self._directory, files) if len(files) == 1 else None
        values = [self._evaluate(part, depth + 1) for part in parts]
        return None if None in values else [each for value in values for each in value or ()]

    def _find_lists(self, node: ast.AST, seen: set[str]) -> list[str]:
        """Return the requirements files that an expression names, itself or through variables."""
        files = []
        for child in ast.walk(node):
            match child:
                case ast.Constant(str(text)) if re.fullmatch(r"[\w/-]*req[\w/-]*\.txt", text):
                    files.append(text.lstrip("/"))
                case ast.Name(name) if name not in seen:
                    seen.add(name)
                    for value in self._names.get(name, ()):
                        files += self._find_lists(value, seen)
        return [file for file in dict.fromkeys(files) if os.path.isfile(self._directory / file)]

    def list_imported(self) -> list[str]:
        modules = []
        for node in self._nodes:
            match node:
                case ast.Import(names):
                    modules += [each.name for each in names]
                case ast.ImportFrom(str(module), _, 0):
                    modules.append(module)
        own = {path.stem for path in self._directory.iterdir()}
        return [module for module in modules if module.partition(".")[0] not in own]


def _get(table: Mapping[str, Any], *keys: str) -> Mapping[str, Any]:
    for key in keys:
        found = table.get(key)
        table = found if isinstance(found, Mapping) else {}
    return table


def _list_strings(value: object) -> list[str]:
    items = value if isinstance(value, list) else [value]
    return [each for each in items if isinstance(each, str)]


def _split_lines(text: str) -> list[str]:
    lines = (re.sub(r"(?:^|\s)#.*", "", line).strip() for line in text.splitlines())
    return list(filter(None, lines))


def _read_lines(directory: Path, files: Sequence[str]) -> list[str]:
    return [line for file in files for line in _split_lines(read_text_file(directory / file))]


def _keep_valid(lines: Sequence[str]) -> tuple[str, ...]:
    parsed: list[Requirement] = []
    for line in dict.fromkeys(lines):
        with suppress(InputError):
            parsed.append(parse_requirement(line, ""))
    return tuple(map(str, parsed))


def _add_marker(line: str, marker: str) -> str:
    requirement, _, own = line.partition(";")
    return f"{requirement} ; ({own}) and {marker}" if own else f"{requirement} ; {marker}"


def _parse_sections(text: str) -> Iterator[str]:
    """Read an egg-info's requires.txt, whose sections are `[extra:marker]`."""
    markers: list[str] = []
    for line in _split_lines(text):
        if line.startswith("["):
            extra, _, marker = line.strip("[]").partition(":")
            markers = [f'extra == "{extra}"'] if extra else []
            markers += [f"({marker})"] if marker else []
        else:
            yield _add_marker(line, " and ".join(markers)) if markers else line


def _from_poetry(name: str, wanted: object) -> Iterator[str]:
    table = wanted if isinstance(wanted, Mapping) else {"version": wanted}
    if name == "python" or table.get("optional"):
        return
    version = table.get("version")
    if not isinstance(version, str):
        yield f"{name} (not from an index)"  # invalid, which marks the list as incomplete
        return
    if loose := re.fullmatch(r"([\^~])\s*(\d+(?:\.\d+)*)", version):
        numbers = [int(part) for part in loose[2].split(".")]
        at = min(1, len(numbers) - 1)
        if loose[1] == "^":
            at = next((at for at, number in enumerate(numbers) if number), len(numbers) - 1)
        version = f">={loose[2]},<{'.'.join(map(str, [*numbers[:at], numbers[at] + 1]))}"
    elif version[:1].isdigit():
        version = f"=={version}"
    extras = ",".join(_list_strings(table.get("extras")))
    yield f"{name}[{extras}]{'' if version == '*' else version}"
