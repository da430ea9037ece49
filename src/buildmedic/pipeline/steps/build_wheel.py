"""Build a copy of the source under `run`, through its backend or the user's own command."""

import glob
import os
import re
import shlex
import shutil
import time
from dataclasses import replace
from pathlib import Path
from typing import TypedDict

from buildmedic.checks.runs.run_result import ChangeRecord
from buildmedic.host.files import hash_file
from buildmedic.model import Finding, Report
from buildmedic.pipeline.cibuildwheel import CibuildwheelSettings
from buildmedic.pipeline.executor import Executor, StepFailed, make_failure
from buildmedic.pipeline.hooks import add_environment, run_hook
from buildmedic.pipeline.lane import BuildStep, Lane
from buildmedic.pipeline.outside_inputs import stamp_command
from buildmedic.pipeline.steps.fetch_dependencies import build_environment, stamp_build_requirements
from buildmedic.pipeline.steps.make_sdist import copy_sources
from buildmedic.pipeline.user_commands import expand_command
from buildmedic.pipeline.workspace import make_empty

# Where to look for a command's wheel, until one is found. `**` follows no links.
_USUAL_PLACES = ("dist/*.whl", "bazel-bin/**/*.whl", "**/*.whl")


class _Saved(TypedDict):
    wheel: str
    sha256: str
    isolated: bool
    jobs: int
    peak_memory: int
    logs: dict[str, str]
    changes: list[ChangeRecord]
    suspect: bool


def _inputs(lane: Lane) -> object:
    options = lane.options
    command = options.build_command, options.build_requires, options.wheel_dir
    backend = options.no_isolation, options.config_setting, lane.installer.name
    named = stamp_command([options.build_command, *options.config_setting], lane.env)
    source = lane.snapshot.digest, lane.sdist and hash_file(lane.sdist)
    prepared = lane.preparation, stamp_command(lane.preparation, lane.env)
    repairs = options.fix, options.allow_patch
    return source, command, backend, repairs, named, stamp_build_requirements(lane), prepared


def _perform(lane: Lane, executor: Executor) -> Report:
    options, python = lane.options, lane.python.executable
    project = copy_sources(lane) if lane.sdist else lane.snapshot.copy_to(lane.tree)
    out = make_empty(lane.directory / "built")
    env = {**lane.installer.env, **executor.env_for_jobs()}
    # Without a repository of its own, the copy must not be seen as part of a parent's.
    env["GIT_CEILING_DIRECTORIES"] = str(lane.directory)
    if lane.cibuildwheel:
        env = _prepare(lane, lane.cibuildwheel, project, env, executor)
    if options.no_isolation:
        env["PATH"] = f"{os.path.dirname(python)}{os.pathsep}{env.get('PATH', os.defpath)}"
    if options.build_command:
        if not options.no_isolation:
            environment = build_environment(lane)
            env, python = environment.activate(env), str(environment.python)
        places = {"python": python, "out": out, "project": project, "jobs": executor.jobs}
        argv = expand_command(options.build_command, places)
    else:
        argv = lane.installer.wheel_command(out, executor)
        if lane.cibuildwheel:
            argv = [re.sub(r"\{(?:project|package)\}", lambda _: str(project), w) for w in argv]
        if lane.project.backend == "mesonpy" and "compile-args=-j" not in shlex.join(argv):
            argv.insert(-1, f"--config-settings=compile-args=-j{executor.jobs}")
    present = project.rglob("*.whl") if options.build_command else ()
    earlier = {wheel: wheel.lstat().st_mtime_ns for wheel in present}
    started = time.time() - 1
    result = executor.watch(argv, cwd=project, env=env, python=python)
    report = _map_to_source(result.report, lane)
    if result.exit_status:
        raise StepFailed(
            replace(report, findings=report.findings or _describe_exit(result.exit_status))
        )
    wheel = _find_wheel(lane, project, out, earlier, started)
    if wheel.parent != out:
        wheel = Path(shutil.copyfile(wheel, out / wheel.name))
    details: _Saved = {
        "wheel": wheel.name,
        "sha256": hash_file(wheel),
        "isolated": not options.no_isolation and result.isolated is not False,
        "jobs": executor.jobs,
        "peak_memory": result.peak_memory,
        "logs": _hash_packed_logs(lane, wheel),
        "changes": result.kept_changes,
        # `verify` decides whether this matters, as it sees what the wheel lacks.
        "suspect": report.verdict == "suspect",
    }
    return Report("build", "passed", folded=(*report.findings, *report.folded), details=details)


def _prepare(
    lane: Lane,
    settings: CibuildwheelSettings,
    project: Path,
    env: dict[str, str],
    executor: Executor,
) -> dict[str, str]:
    """Run the hooks that come before the build, and return the build's variables."""
    if not any(lane.preparation):
        return add_environment(settings, env, project)
    # A hook's `pip install` must reach an environment of ours, and never the user's.
    if lane.options.build_command and not lane.options.no_isolation:
        environment = build_environment(lane)
    else:
        environment = lane.installer.create("hook-env", executor, with_pip=True)
    env = environment.activate(env)
    for name, command in (
        ("before-all", settings.before_all),
        ("before-build", settings.before_build),
    ):
        if command:
            variables = add_environment(settings, env, project)
            run_hook(name, command, project, variables, environment, executor)
    env = add_environment(settings, env, project)
    if constraints := env.get("PIP_BUILD_CONSTRAINT") or env.get("PIP_CONSTRAINT"):
        env.setdefault("UV_BUILD_CONSTRAINT", constraints)
    return env


def _hash_packed_logs(lane: Lane, wheel: Path) -> dict[str, str]:
    """Hash the logs that the source's digest skips, if the wheel has a file of the same name."""
    if not lane.snapshot.loose_logs:
        return {}
    from buildmedic.binaries.wheel import read_wheel

    packed = {os.path.basename(member.name) for member in read_wheel(wheel).members}
    return {log.name: hash_file(log) for log in lane.snapshot.loose_logs if log.name in packed}


def _describe_exit(status: int) -> tuple[Finding, ...]:
    from buildmedic.checks.runs.failed_steps import report_stopped_step

    return (report_stopped_step(f"The build exited with {status}"),)


def _find_wheel(
    lane: Lane, project: Path, out: Path, earlier: dict[Path, int], started: float
) -> Path:
    from buildmedic.checks.runs.failed_steps import report_wheel_count

    named = lane.options.wheel_dir
    if named:
        pattern = os.path.join(glob.escape(str(project)), os.path.expanduser(named))
        found = [
            Path(p) for p in glob.glob(pattern if named.endswith(".whl") else f"{pattern}/*.whl")
        ]
        groups = [found]
    else:
        groups = [list(out.glob("*.whl")), *(list(project.glob(p)) for p in _USUAL_PLACES)]
    for group in groups:
        # A wheel that came with the source counts only if the command wrote it again.
        recent = (wheel for wheel in group if wheel.stat().st_mtime >= started)
        new = [wheel for wheel in recent if wheel.lstat().st_mtime_ns != earlier.get(wheel)]
        # A builder with a cache leaves an up-to-date wheel as it is, in a directory of its own.
        cached = [w for w in group if w not in earlier and w.is_relative_to(project)]
        wheels = {wheel.name: wheel for wheel in new or cached}
        fitting = [wheel for name, wheel in wheels.items() if _matches_python(name, lane)]
        if len(wheels) == 1 or len(fitting) == 1:
            return (fitting or list(wheels.values()))[0]
        if wheels:
            raise make_failure(report_wheel_count(sorted(wheels), named))
    raise make_failure(report_wheel_count([], named))


def _matches_python(name: str, lane: Lane) -> bool:
    tag = "".join(map(str, lane.python.version[:2]))
    return bool(re.search(rf"-cp{tag}-|-abi3-|py3-none-", name))


def _map_to_source(report: Report, lane: Lane) -> Report:
    """Replace paths in the copy by those of the user's files."""
    copy, original = f"{lane.tree}/", f"{lane.snapshot.root}/"

    def moved(finding: Finding) -> Finding:
        place = finding.location
        return replace(
            finding,
            summary=finding.summary.replace(copy, original),
            evidence=tuple(replace(e, text=e.text.replace(copy, "")) for e in finding.evidence),
            activity=finding.activity.replace(copy, original),
            location=place and replace(place, path=place.path.replace(copy, original)),
        )

    return replace(report, findings=tuple(map(moved, report.findings)))


def _restore(lane: Lane, saved: _Saved) -> bool:
    lane.isolated, lane.suspect = saved["isolated"], saved["suspect"]
    lane.changes = saved["changes"]
    if not lane.use_wheel("built", saved["wheel"], saved["sha256"]):
        return False
    logs = {log.name: log for log in lane.snapshot.loose_logs}
    return all(
        n in logs and hash_file(logs[n]) == digest for n, digest in saved.get("logs", {}).items()
    )


STEP = BuildStep("build", _inputs, _perform, _restore)
