"""Make the sdist through the project's PEP 517 backend. The wheels are then built from it."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict

from buildmedic.formats.quantities import format_list
from buildmedic.formats.toml import read_toml
from buildmedic.host.files import hash_file, remove
from buildmedic.model import InputError, Report
from buildmedic.pipeline.executor import Executor, StepFailed
from buildmedic.pipeline.lane import BuildStep, Lane
from buildmedic.pipeline.sdists import unpack_sdist
from buildmedic.pipeline.workspace import make_empty

# What PEP 517 front ends assume for a project that names no backend.
_LEGACY_BACKEND, _LEGACY_REQUIRES = "setuptools.build_meta:__legacy__", ["setuptools>=40.8.0"]
_NOT_PACKAGE_DATA = re.compile(r"(?:^|/)(?:\.|tests?/)")


class _Saved(TypedDict):
    sdist: str
    sha256: str


def _inputs(lane: Lane) -> object:
    return lane.snapshot.digest, lane.options.no_isolation, lane.options.config_setting


def _perform(lane: Lane, executor: Executor) -> Report:
    project, out = lane.snapshot.copy_to(lane.tree), make_empty(lane.directory / "sdist")
    try:
        sdist = out / _call_backend(project, out, lane, executor)
    finally:
        remove(lane.directory / "sdist-env")
    unpacked = unpack_sdist(sdist, lane.directory / "unpacked")
    gaps = []
    if omitted := [
        name for name in _list_omitted(lane, unpacked) if _is_in_package(name, unpacked)
    ]:
        gaps.append(f"The sdist leaves out these files of its packages: {format_list(omitted)}.")
    details: _Saved = {"sdist": sdist.name, "sha256": hash_file(sdist)}
    return Report("build", "passed", gaps=tuple(gaps), details=details)


def _call_backend(project: Path, out: Path, lane: Lane, executor: Executor) -> str:
    """Return the name of the sdist that the backend wrote."""
    import pyproject_hooks as hooks

    pyproject = project / "pyproject.toml"
    system = read_toml(pyproject).get("build-system") if pyproject.is_file() else None
    system = system if isinstance(system, dict) else {}
    installer, python, environment = lane.installer, lane.python.executable, None
    env = {**installer.env, "GIT_CEILING_DIRECTORIES": str(lane.directory)}
    if not lane.options.no_isolation:
        environment = installer.create("sdist-env", executor)
        installer.install(environment, system.get("requires", _LEGACY_REQUIRES), executor)
        python = str(environment.python)
    env["PATH"] = f"{os.path.dirname(python)}{os.pathsep}{env.get('PATH', os.defpath)}"

    def run_hook(
        cmd: Sequence[str], cwd: str | None = None, extra_environ: Mapping[str, str] | None = None
    ) -> None:
        variables, hook = {**env, **(extra_environ or {})}, cmd[-2]
        result = executor.watch(
            cmd, cwd=project, env=variables, python=python, part=hook, fix=False
        )
        if result.exit_status:
            lines = (e.text for finding in result.report.findings for e in finding.evidence)
            if any(f"has no attribute '{hook}'" in line for line in lines):
                raise ValueError(f"it has no {hook} hook")
            raise StepFailed(result.report)

    backend, settings = system.get("build-backend", _LEGACY_BACKEND), _read_settings(lane)
    try:
        caller = hooks.BuildBackendHookCaller(
            str(project), backend, system.get("backend-path"), run_hook, python
        )
        if environment:
            installer.install(environment, caller.get_requires_for_build_sdist(settings), executor)
        return caller.build_sdist(str(out), settings)
    except (hooks.BackendUnavailable, hooks.UnsupportedOperation, ValueError) as error:
        reason = str(error).strip().rpartition("\n")[2]
        raise InputError(f"the backend {backend} cannot make an sdist: {reason}") from None


def _read_settings(lane: Lane) -> dict[str, Any]:
    """Return --config-setting as pip passes it: a repeated key has a list."""
    values: dict[str, list[str]] = {}
    for key, _, value in (setting.partition("=") for setting in lane.options.config_setting):
        values.setdefault(key, []).append(value)
    return {key: each if each[1:] else each[0] for key, each in values.items()}


def _unpack(lane: Lane) -> Path:
    assert lane.sdist
    return unpack_sdist(lane.sdist, lane.directory / "unpacked")


def copy_sources(lane: Lane) -> Path:
    """Fill the build tree from the sdist alone, and return the project's directory in it."""
    remove(lane.tree)
    project = lane.tree / lane.snapshot.project.relative_to(lane.snapshot.root)
    shutil.copytree(_unpack(lane), project, symlinks=True)
    return project


def _list_omitted(lane: Lane, unpacked: Path) -> list[str]:
    names = lane.snapshot.list_files()
    return [name for name in names if name.startswith("../") or not (unpacked / name).exists()]


def _is_in_package(name: str, unpacked: Path) -> bool:
    if _NOT_PACKAGE_DATA.search(name):
        return False
    return any((unpacked / parent / "__init__.py").exists() for parent in Path(name).parents)


def blame_omitted_file(report: Report, lane: Lane) -> Report:
    """Put the cause first if a step failed on a file that the source has and the sdist lacks."""
    from buildmedic.checks.product.built_wheel import check_omitted_files

    omitted = _list_omitted(lane, _unpack(lane))
    cause = check_omitted_files(report.findings, omitted, lane.project.backend)
    if cause is None:
        return report
    return replace(report, findings=(cause,), folded=(*report.findings, *report.folded))


def _restore(lane: Lane, saved: _Saved) -> bool:
    sdist = lane.directory / "sdist" / saved["sdist"]
    if not sdist.is_file() or hash_file(sdist) != saved["sha256"]:
        return False
    lane.sdist = sdist
    return True


STEP = BuildStep("sdist", _inputs, _perform, _restore)
