"""List the extension modules that a project's top build file names, without running it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from buildmedic.formats.toml import read_toml
from buildmedic.host.files import read_text_file
from buildmedic.host.project import Project, list_extension_tables
from buildmedic.host.script_values import ScriptFacts
from buildmedic.host.setup_script import DeclaredExtension, read_setup_script
from buildmedic.sources.intent import Intent

_CMAKE_MODULE = r"(?im)^(\s*)(?:python3?_add_library|(?:pybind11|nanobind)_add_module)\s*\(\s*(\w+)"
_MESON_MODULE = r"(?m)^([ \t]*)[^#\n]*\.extension_module\(\s*'(\w+)'"


@dataclass(frozen=True, slots=True)
class Declarations:
    """What a project's build files say. It outlives the directory, which pip deletes."""

    name: str
    """Of the distribution; empty if the script computes it."""
    version: str
    """Known only for an sdist."""
    setup_py: str
    requires: tuple[str, ...]
    """For the build."""
    listed: tuple[DeclaredExtension, ...] = ()
    """The extensions in build files other than setup.py."""
    intent: Intent | None = None
    """What its sources say, if those were read while an installer built them."""

    def list_extensions(self, facts: ScriptFacts) -> list[DeclaredExtension] | None:
        """Return None if setup.py cannot be followed."""
        scripted = read_setup_script(self.setup_py, facts) if self.setup_py else []
        return None if scripted is None else [*scripted, *self.listed]


def read_declarations(project: Project) -> Declarations:
    about, pyproject, script = (
        read_text_file(project.folder / name) for name in ("PKG-INFO", "pyproject.toml", "setup.py")
    )
    name = re.search(r"(?m)^Name: *(\S+)", about) or re.search(
        r"""(?s)(?:\[project\]|\bsetup\().*?\bname *= *["']([\w.-]+)["']""", pyproject + script
    )
    version = re.search(r"(?m)^Version: *(\S+)", about)
    return Declarations(
        name[1] if name else "",
        version[1] if version else "",
        script if project.builder == "setuptools" else "",
        project.requires,
        tuple(_list_outside_setup_py(project)),
    )


def find_declared_extensions(project: Project) -> list[DeclaredExtension]:
    """Return the extensions that have a name, except those that are only for some platforms."""
    declared = read_declarations(project).list_extensions(ScriptFacts()) or []
    return [
        each
        for each in declared
        if each.name and not any(gate.kind == "platform" for gate in each.gates)
    ]


def _list_outside_setup_py(project: Project) -> list[DeclaredExtension]:
    directory = project.folder
    if project.builder == "setuptools":
        return list(_read_pyproject(directory))
    files = {"cmake": ("CMakeLists.txt", _CMAKE_MODULE), "meson": ("meson.build", _MESON_MODULE)}
    if project.builder not in files:
        return []
    name, pattern = files[project.builder]
    text = read_text_file(directory / name)
    # A target may get another name for its file, so none of these is certain.
    return [
        DeclaredExtension(
            found[2], f"{name}:{text.count(chr(10), 0, found.start(2)) + 1}", True, placeholder=True
        )
        for found in re.finditer(pattern, text)
    ]


def _read_pyproject(directory: Path) -> Iterator[DeclaredExtension]:
    file = directory / "pyproject.toml"
    for entry in list_extension_tables(read_toml(file) if file.is_file() else {}):
        if isinstance(entry.get("name"), str):
            yield DeclaredExtension(entry["name"], file.name)
