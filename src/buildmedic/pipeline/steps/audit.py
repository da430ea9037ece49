"""Check the wheel's binaries, and run auditwheel to bundle the libraries that they need."""

import fnmatch
import importlib.util
import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from buildmedic.host.distributions import find_torch
from buildmedic.host.files import hash_file
from buildmedic.model import Finding, Report
from buildmedic.model.parts import Parts
from buildmedic.pipeline.executor import Executor, make_failure
from buildmedic.pipeline.installer import find_own_program
from buildmedic.pipeline.lane import AuditedBinary, BuildStep, Lane
from buildmedic.pipeline.workspace import make_empty
from buildmedic.tools.shared_libraries import is_never_bundled

if TYPE_CHECKING:
    from buildmedic.checks.artifacts.examination import ArtifactResult, NeededLibrary


class _Saved(TypedDict):
    wheel: str
    folder: str
    sha256: str
    not_bundled: list[str]
    binaries: list[dict[str, Any]]
    gpu_targets: list[str]


class _Parts(Parts):
    library: str


def _find_patchelf(lane: Lane) -> str | None:
    """Return patchelf's path, or None if wheels cannot or should not be repaired."""
    if lane.options.no_repair or not importlib.util.find_spec("auditwheel"):
        return None
    return find_own_program("patchelf", lane.env)


def _inputs(lane: Lane) -> object:
    options = lane.options
    libraries = options.exclude_library, options.bundle_library
    return lane.wheel_digest, libraries, options.no_repair, _find_patchelf(lane)


def _perform(lane: Lane, executor: Executor) -> Report:
    from buildmedic.checks.product import built_wheel
    from buildmedic.checks.product.native_flags import check_native_flags

    assert lane.wheel
    lane.restore_tree()
    wheel, found = lane.wheel, _find_built_libraries(lane)
    bundled = lane.options.bundle_library
    env = _loader_env(lane, [found[name] for name in found if _matches(name, bundled)])
    result = _inspect_wheel(wheel, env, executor)
    shipped = {os.path.basename(binary.file) for binary in result.binaries}
    needs = [need for binary in result.binaries for need in binary.dependencies]
    outside = [need for need in needs if need.name not in shipped]
    external = sorted({need.name for need in outside if _is_supplied_elsewhere(need, lane, result)})
    stranded = [
        built_wheel.report_library_in_build_tree(need.name, need.needed_by, place, need.found_by)
        for need in outside
        if need.name not in external and not _matches(need.name, bundled)
        if (place := _locate_in_build(need, found, lane))
    ]
    _fail_on_errors([*stranded, *result.findings], external, lane)
    notes: list[Finding] = []
    gaps: list[str] = []
    if result.binaries and (patchelf := _find_patchelf(lane)):
        if repaired := _repair_wheel(wheel, external, patchelf, env, lane, executor):
            wheel, result = repaired, _inspect_wheel(repaired, _loader_env(lane, []), executor)
            _fail_on_errors(result.findings, external, lane)
        else:
            notes.append(built_wheel.report_not_repaired(wheel.name, executor.log))
    elif "-linux_" in wheel.name and result.binaries and not lane.options.no_repair:
        gaps.append(
            "The wheels were not repaired, so they are shown to work only on this system."
            " To repair them, install auditwheel and patchelf beside buildmedic."
        )
    warnings = _drop_uncertain(lane.select_findings(result.findings, "warning"), external)
    if result.binaries and all(f.problem != "wheel-built-for-this-cpu" for f in result.findings):
        log = lane.results["build"].log
        native = check_native_flags(wheel.name, log, lane.project.folder, lane.env)
        notes += lane.select_findings(native.findings, "warning")
        gaps += native.gaps
    details: _Saved = {
        "wheel": wheel.name,
        "folder": wheel.parent.name,
        "sha256": hash_file(wheel),
        "not_bundled": external,
        "binaries": [
            AuditedBinary(binary.file, [*binary.init_functions], [*binary.needed])._asdict()
            for binary in result.binaries
        ],
        "gpu_targets": result.gpu_targets,
    }
    return Report("build", "passed", (*notes, *warnings), gaps=tuple(gaps), details=details)


def _inspect_wheel(wheel: Path, env: dict[str, str], executor: Executor) -> "ArtifactResult":
    from buildmedic.checks.artifacts.artifact_check import check_artifact
    from buildmedic.diagnose.inspect import build_report

    result = check_artifact(wheel, env)
    executor.note(f"$ buildmedic inspect {wheel}")
    executor.record(build_report([result]))
    return result


def _loader_env(lane: Lane, libraries: list[Path]) -> dict[str, str]:
    """Return the variables, with these libraries and torch's on LD_LIBRARY_PATH."""
    directories = [str(library.parent) for library in libraries]
    if not lane.isolated and (torch := find_torch(lane.python)):
        beside = sorted(torch.folder.parent.glob("nvidia/*/lib"))
        directories += map(str, [torch.folder / "lib", *beside])
    path = os.pathsep.join(filter(None, [*directories, lane.env.get("LD_LIBRARY_PATH")]))
    return {**lane.env, "LD_LIBRARY_PATH": path} if path else lane.env


def _find_built_libraries(lane: Lane) -> dict[str, Path]:
    return {path.name: path for path in sorted(lane.tree.rglob("*.so*"))}


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatch.fnmatch(name, pattern) for pattern in patterns)


def _is_supplied_elsewhere(need: "NeededLibrary", lane: Lane, result: "ArtifactResult") -> bool:
    """Return whether something other than this wheel is meant to supply the library."""
    name = need.name
    if is_never_bundled(name) or _matches(name, lane.options.exclude_library):
        return True
    of_a_package = re.search(r"/(?:site|dist)-packages/", need.path or "")
    excused = any(
        (f.problem, f.subject) == ("shared-library-missing", name) and f.severity != "error"
        for f in result.findings
    )
    return bool(of_a_package or excused) and not _matches(name, lane.options.bundle_library)


def _locate_in_build(need: "NeededLibrary", found: dict[str, Path], lane: Lane) -> str | None:
    path = need.path or str(found.get(need.name, ""))
    if not (os.path.isabs(path) and lane.is_in_build(path)):
        return None
    # Users of auditwheel put a directory on LD_LIBRARY_PATH to have its libraries bundled.
    if need.found_by == "LD_LIBRARY_PATH" and _find_patchelf(lane):
        return None
    return path.removeprefix(f"{lane.tree}/")


def _drop_uncertain(findings: Iterable[Finding], external: list[str]) -> Iterator[Finding]:
    """Drop findings about undefined symbols and external libraries. The import decides those."""
    for finding in findings:
        unsure = finding.problem == "undefined-symbol" and finding.severity == "error"
        if not unsure and _Parts(finding.values).library not in external:
            yield finding


def _fail_on_errors(findings: Iterable[Finding], external: list[str], lane: Lane) -> None:
    errors: dict[str, Finding] = {}
    for finding in _drop_uncertain(lane.select_findings(findings, "error"), external):
        errors.setdefault(_Parts(finding.values).library or finding.identity, finding)
    if errors:
        raise make_failure(*errors.values())


def _repair_wheel(
    wheel: Path,
    external: list[str],
    patchelf: str,
    env: dict[str, str],
    lane: Lane,
    executor: Executor,
) -> Path | None:
    out = make_empty(lane.directory / "repaired")
    argv = [sys.executable, "-m", "auditwheel", "repair", "--wheel-dir", str(out)]
    argv += [word for name in external for word in ("--exclude", name)]
    env = {**env, "PATH": f"{os.path.dirname(patchelf)}{os.pathsep}{env.get('PATH', os.defpath)}"}
    done = executor.call([*argv, wheel], env=env, check=False)
    return next(out.glob("*.whl"), None) if done.ok else None


def _restore(lane: Lane, saved: _Saved) -> bool:
    lane.binaries = [AuditedBinary(**binary) for binary in saved["binaries"]]
    lane.gpu_targets = saved["gpu_targets"]
    return lane.use_wheel(saved["folder"], saved["wheel"], saved["sha256"])


STEP = BuildStep("audit", _inputs, _perform, _restore)
