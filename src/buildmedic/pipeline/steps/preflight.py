"""Run `doctor`, and stop early if the build is certain to fail."""

from dataclasses import replace
from typing import TypedDict

from buildmedic.model import Finding, Report
from buildmedic.pipeline.executor import Executor, make_failure
from buildmedic.pipeline.lane import BuildStep, Lane

# --build-command or a hook may bring its own compilers and tools, but it cannot fix these.
_STOP_ANY_COMMAND = ("little-disk-left", "python-headers-missing", "python-version-unsupported")


class _Saved(TypedDict):
    jobs: int | None


def _has_own_command(lane: Lane) -> bool:
    return bool(lane.options.build_command) or any(lane.preparation)


def _inputs(lane: Lane) -> object:
    options = lane.options
    cuda = options.expect_cuda is not None
    has_command = _has_own_command(lane)
    source = lane.snapshot.digest, lane.snapshot.left_out
    return source, cuda, options.no_isolation, has_command, options.fix


def _perform(lane: Lane, executor: Executor) -> Report:
    from buildmedic.checks.product.built_wheel import report_left_out
    from buildmedic.diagnose.doctor import check_machine

    options = lane.options
    env = {**lane.env, "GIT_OPTIONAL_LOCKS": "0"}
    if options.no_isolation:
        env["UV_NO_BUILD_ISOLATION"] = "1"
    cuda = options.expect_cuda is not None
    report, checks, jobs = check_machine(lane.project.folder, lane.python.executable, cuda, env)
    executor.note("\n".join(f"{check.name}: {check.detail}" for check in checks))
    executor.record(report)
    findings = [
        finding if _is_fatal(finding, lane) else replace(finding, severity="warning")
        for finding in lane.select_findings(report.findings, "error", "warning")
    ]
    if any(finding.severity == "error" for finding in findings):
        raise make_failure(*sorted(findings, key=lambda finding: finding.severity != "error"))
    left_out = lane.snapshot.left_out
    doubts = (report_left_out(each.path, each.reason) for each in left_out if each.may_be_data)
    return Report(
        "build",
        "passed",
        tuple(lane.select_findings(doubts, "warning")),
        folded=tuple(findings),
        decisions=tuple(f"{each.path} is left out: {each.reason}." for each in left_out),
        details=_Saved(jobs=jobs),
    )


def _is_fatal(finding: Finding, lane: Lane) -> bool:
    if lane.options.fix and any(fix.steps for fix in finding.fixes):
        return False
    if finding.location:  # Old code may still build with a flag or an older build requirement.
        return False
    return not _has_own_command(lane) or finding.problem in _STOP_ANY_COMMAND


def _restore(lane: Lane, saved: _Saved) -> bool:
    lane.safe_jobs = saved["jobs"]
    return True


STEP = BuildStep("preflight", _inputs, _perform, _restore)
