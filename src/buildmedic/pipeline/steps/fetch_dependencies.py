"""Make a fresh environment, and a wheel for everything that the later steps install."""

import email.parser
import re
from pathlib import Path
from typing import TypedDict

from buildmedic.formats.toml import read_toml
from buildmedic.host.files import read_text_file
from buildmedic.model import Report
from buildmedic.pipeline.direct_requirements import stamp_local_requirements
from buildmedic.pipeline.executor import Executor
from buildmedic.pipeline.indexes import list_linked_files, read_constraints
from buildmedic.pipeline.installer import Environment, requirement_name
from buildmedic.pipeline.lane import BuildStep, Lane
from buildmedic.pipeline.outside_inputs import read_stamp

_NAME = "build-env"


class _Saved(TypedDict):
    built: list[str]


def build_environment(lane: Lane) -> Environment:
    return Environment(lane.directory / _NAME)


def _build_requirements(lane: Lane) -> list[str]:
    if lane.options.no_isolation:
        return []
    return [*lane.project.requires, *lane.options.build_requires]


def read_runtime_requirements(directory: Path) -> list[str]:
    """Return the declared dependencies. Those that setup.py computes are installed later."""
    pyproject = directory / "pyproject.toml"
    table = read_toml(pyproject).get("project") if pyproject.is_file() else None
    stated = table.get("dependencies") if isinstance(table, dict) else None
    if not isinstance(stated, list):
        metadata = email.parser.HeaderParser().parsestr(read_text_file(directory / "PKG-INFO"))
        required = metadata.get_all("Requires-Dist", [])
        stated = [text for text in required if not re.search(r";.*\bextra\b", text)]
    return [text for text in stated if isinstance(text, str) and re.match(r"\w[^{]*$", text)]


def stamp_local_packages(lane: Lane) -> object:
    """Stamp the packages on this machine that an install may take: by URL, or from a directory."""
    options, prefix = lane.options, lane.python.prefix
    wanted = [*read_runtime_requirements(lane.project.folder), *lane.test_needs.requirements]
    wanted += read_constraints(lane.env, prefix)
    files = list_linked_files(lane.env, prefix)
    if lane.wheel:
        wanted.append(str(lane.wheel))
        files += sorted(options.wheelhouse.glob("*.whl")) if options.wheelhouse else ()
    # The output directory is often also a source of packages.
    stamps = [read_stamp(file) for file in files if file.parent != options.out]
    return stamp_local_requirements(wanted), stamps


def stamp_build_requirements(lane: Lane) -> object:
    return stamp_local_requirements(_build_requirements(lane))


def _inputs(lane: Lane) -> object:
    options = lane.options
    wanted = (
        _build_requirements(lane),
        stamp_build_requirements(lane),
        read_runtime_requirements(lane.project.folder),
        lane.test_needs.requirements,
    )
    # A command may change its environment, so a new build gets a new one.
    command = options.build_command and (
        options.build_command,
        lane.snapshot.digest,
        lane.preparation,
    )
    return wanted, command, options.no_isolation, lane.installer.name, lane.installer.wheelhouse


def _perform(lane: Lane, executor: Executor) -> Report:
    options, installer = lane.options, lane.installer
    runs_command = bool(options.build_command) and not options.no_isolation
    environment = installer.create(_NAME, executor, with_pip=runs_command)
    # Two lists, as a project may build with one NumPy and run with another.
    provide = installer.install if runs_command else installer.ensure_wheels
    built = provide(environment, _build_requirements(lane), executor)
    wanted = [*read_runtime_requirements(lane.project.folder), *lane.test_needs.requirements]
    if options.no_isolation:
        from buildmedic.pipeline.borrowed_packages import link_packages

        lent = link_packages(
            lane.python, environment, read_runtime_requirements(lane.project.folder)
        )
        wanted = [text for text in wanted if requirement_name(text) not in lent]
    built += installer.ensure_wheels(environment, wanted, executor)
    return Report("build", "passed", details=_Saved(built=built))


def _restore(lane: Lane, saved: _Saved) -> bool:
    kept = all((lane.installer.wheelhouse / name).exists() for name in saved["built"])
    return kept and build_environment(lane).python.exists()


STEP = BuildStep("dependencies", _inputs, _perform, _restore)
