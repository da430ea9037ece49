"""Combine the measurements of a run with the findings from its log."""

import re
import signal
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from buildmedic.checks.machine.memory_and_disk import blame_disk, read_written_disk
from buildmedic.checks.runs.stale_state import check_stale_build, report_lock
from buildmedic.findings.factory import make_finding
from buildmedic.findings.fix_templates import MOST_FIXES, make_fix
from buildmedic.formats.quantities import format_rough_duration, format_rough_size
from buildmedic.formats.text import decode
from buildmedic.host.bazel_server import find_bazel_server_log
from buildmedic.host.locks import find_first_named_lock
from buildmedic.host.resources import Disk
from buildmedic.host.watcher import ResourceUsage, Stall
from buildmedic.model import Evidence, Finding, Fix, Report, Situation, Step
from buildmedic.model.debug import debug
from buildmedic.model.findings import EVIDENCE_CHARS
from buildmedic.model.gaps import GapKind, drop_gaps
from buildmedic.model.parts import Parts
from buildmedic.model.scrubbing import shorten
from buildmedic.process.streaming import NOT_EXECUTABLE, StreamResult
from buildmedic.tools.jobs import describe_jobs, reduce_jobs

# Findings that only say that something failed. A measurement replaces them.
VAGUE_PROBLEMS = frozenset({"step-failed", "cause-not-in-log"})

_MAY_BE_A_LOCK = VAGUE_PROBLEMS | {
    "stale-lock",
    "python-exception",
    "build-error",
    "build-timed-out",
}
_MENTIONS_LOCK = re.compile(
    r"(?i)exist|wait|held|holds|locked|acquire|another|running|progress|remove"
)
_SIGKILL = 9
_KILLED = re.compile(r"(?i)\bkill|signal:? 9\b|\b137\b|\bError -?9\b")
_STOPPED = re.compile("Terminated|Interrupt")
_JVM_TAIL_BYTES = 64 << 10
_JVM_CAUSE = re.compile(r"(?m)^.*(?:\w(?:Error|Exception)\b|insufficient memory|SIG[A-Z]+).*")


class _Parts(Parts):
    lock: bool


@dataclass(frozen=True, slots=True)
class WatchedRun:
    argv: Sequence[str]
    cwd: Path
    env: Mapping[str, str]
    ended: StreamResult
    usage: ResourceUsage


def describe_stall(stall: Stall) -> str:
    silence = f"no output for {format_rough_duration(stall.seconds)}"
    if stall.lock:
        holder = f"{stall.lock.holder} holds" if stall.lock.holder else "no running process holds"
        return f"{silence}: waiting for the lock {stall.lock.path}, which {holder}"
    state = "still working" if stall.busy else "idle"
    return f"{silence}; {state}" + (f": {', '.join(stall.running)}" if stall.running else "")


def apply_measurements(report: Report, watched: WatchedRun) -> Report:
    """Confirm, refine or add findings from the measurements taken while the command ran."""
    if watched.ended.status == 0:
        return report
    for check in (
        _check_start,
        _check_bazel_server,
        _check_memory,
        _check_disk,
        _check_signal,
        _check_stall,
        _check_stale_files,
    ):
        report = check(report, watched)
    return replace(report, verdict="failed")


def report_silent_run(status: int, situation: Situation) -> Report:
    if not status:
        return Report("run", "passed", facts=situation.to_facts())
    summary = f"The command exits with {status} and prints no text"
    finding = make_finding("cause-not-in-log", summary=summary, why="", fixes=())
    return Report("run", "failed", (finding,), facts=situation.to_facts())


def report_failed_check(check: str, status: int, output: Report) -> tuple[Finding, ...]:
    """Return the findings for a failed --check. Those that its output explains come first."""
    known = [
        f for f in output.findings if f.severity == "error" and f.problem not in VAGUE_PROBLEMS
    ]
    said = [e for f in output.findings if f.problem in VAGUE_PROBLEMS for e in f.evidence]
    return (
        *known,
        make_finding("check-failed", {"check": check, "status": str(status)}, evidence=said[:1]),
    )


def _put_first(report: Report, finding: Finding, replaces: Iterable[Finding] = ()) -> Report:
    debug(__name__, "the measurements make %s the first finding", finding.problem)
    gone = [*replaces, *(f for f in report.findings if f.problem in VAGUE_PROBLEMS)]
    rest = [f for f in report.findings if f not in gone]
    gaps = report.gaps if rest else ()
    return replace(report, findings=(finding, *rest), gaps=gaps)


def _find_problem(report: Report, problem: str) -> Finding | None:
    return next((f for f in report.findings if f.problem == problem), None)


def _is_vague(report: Report) -> bool:
    return all(f.problem in VAGUE_PROBLEMS or f.severity != "error" for f in report.findings)


def _prefer_fix(fix: Fix, fixes: Iterable[Fix]) -> tuple[Fix, ...]:
    """Put a measured fix first, and remove the catalog's fixes that change the same setting."""
    kinds = {(step.action, step.name) for step in fix.steps}
    others = [f for f in fixes if not any((s.action, s.name) in kinds for s in f.steps)]
    return (fix, *others)[:MOST_FIXES]


def _check_start(report: Report, watched: WatchedRun) -> Report:
    if watched.ended.cause != "not-started":
        return report
    program = watched.argv[0]
    refused = watched.ended.status == NOT_EXECUTABLE
    finding = make_finding(
        "command-not-executable" if refused else "program-missing",
        {"program": program},
        situation=report.situation,
    )
    if not refused and "/" in program and (watched.cwd / program).is_file():
        why = "The interpreter on its #! line is missing, or that line ends with a carriage return."
        finding = make_finding("command-not-executable", {"program": program}, why=why, fixes=())
    return _put_first(report, finding, report.findings)


def _check_memory(report: Report, watched: WatchedRun) -> Report:
    usage, found = watched.usage, _find_problem(report, "out-of-memory")
    # Other processes share the cgroup, so its counter matters only if this build was killed.
    killed = watched.ended.status == 128 + _SIGKILL or any(
        f.problem == "bazel-server-died" or any(_KILLED.search(e.text) for e in f.evidence)
        for f in (*report.findings, *report.folded)
    )
    if not found and not (usage.oom_kills and killed):
        return report
    vague = [e for f in report.findings if f.problem in VAGUE_PROBLEMS for e in f.evidence]
    finding = found or make_finding("out-of-memory", evidence=vague[:1], situation=report.situation)
    seen = [Evidence(text) for text in _describe_memory_use(usage)]
    if usage.oom_kills:
        finding = replace(finding, confidence="confirmed")
        if fix := _suggest_fewer_jobs(usage, report.situation):
            finding = replace(finding, fixes=_prefer_fix(fix, finding.fixes))
    finding = replace(finding, evidence=(*finding.evidence[:2], *seen), count=1)
    if usage.oom_kills:
        return replace(_put_first(report, finding, filter(None, [found])), gaps=())
    return replace(report, findings=tuple(finding if f is found else f for f in report.findings))


def _describe_memory_use(usage: ResourceUsage) -> Iterable[str]:
    if usage.oom_kills:
        many = "process" if usage.oom_kills == 1 else "processes"
        yield f"the kernel killed {usage.oom_kills} {many} for memory during this run"
    if usage.peak_memory and usage.memory:
        limit = (
            f" (the limit is {format_rough_size(usage.memory.limit)})" if usage.memory.limit else ""
        )
        at_once = ""
        if usage.most_compiles > 1:
            at_once = f", with {usage.most_compiles} compiles at once"
        yield (
            f"the build reached {format_rough_size(usage.peak_memory)} of "
            f"{format_rough_size(usage.memory.available)} available{limit}{at_once}"
        )
    if usage.hungriest:
        yield (
            f"the largest process was {usage.hungriest}, at"
            f" {format_rough_size(usage.hungriest.memory)}"
        )


def _suggest_fewer_jobs(usage: ResourceUsage, situation: Situation) -> Fix | None:
    """Return the fix that the measured compiles support, or None if none was measured."""
    if not usage.most_compiles or not usage.hungriest:
        return None
    each = format_rough_size(usage.hungriest.memory)
    if usage.most_compiles == 1 and usage.jobs_asked <= 1:
        return make_fix(f"Add memory or swap: one compile alone took over {each}")
    # A killed compile had not finished growing, so its measured size is a lower bound.
    available = usage.memory.available if usage.memory else None
    jobs = reduce_jobs(usage.most_compiles, available, usage.hungriest.memory * 3 // 2)
    summary = f"Run {describe_jobs(jobs)} at a time: a compile takes at least {each} of memory"
    return make_fix(summary, [Step("limit-jobs", value=str(jobs))], situation)


def _check_disk(report: Report, watched: WatchedRun) -> Report:
    build, temporary = watched.usage.build_disk, watched.usage.temporary_disk
    disks = {disk.device: disk for disk in (temporary, build) if disk}.values()
    full = [disk for disk in disks if disk.full]
    found = _find_problem(report, "disk-full")
    if not full or not (found or _is_vague(report)):
        return report
    finding = found or make_finding("disk-full", situation=report.situation, confidence="likely")
    seen = [Evidence(_describe_full_disk(disk)) for disk in full]
    finding = replace(finding, evidence=(*finding.evidence[:2], *seen), count=1)
    written = read_written_disk(finding)
    blamed = [disk for disk in full if not written or written.device == disk.device]
    if build and build in blamed:
        # The build may have cleaned up since, and then the check of the machine guessed.
        outcome = blame_disk(build, "")
        finding = replace(finding, summary=outcome.summary, fixes=outcome.fixes)
    elif temporary and build and blamed and not build.full:
        finding = replace(
            finding, summary=f"The temporary directory {temporary.path} ran out of space"
        )
        directory = str(watched.cwd / "build-tmp")
        summary = (
            f"Keep temporary files in {directory}, which has {format_rough_size(build.free)} free"
        )
        fix = make_fix(summary, [Step("set", "TMPDIR", directory)], report.situation)
        if not any(step.name == "TMPDIR" for f in finding.fixes[:1] for step in f.steps):
            fix = replace(fix, command=fix.command and f"mkdir -p build-tmp && {fix.command}")
            finding = replace(finding, fixes=_prefer_fix(fix, finding.fixes))
    return _put_first(report, finding, filter(None, [found]))


def _describe_full_disk(disk: Disk) -> str:
    if disk.free_inodes == 0:
        return f"{disk.path} ran out of inodes"
    return (
        f"{disk.path} fell to {format_rough_size(disk.free)} free,"
        f" of {format_rough_size(disk.total)}"
    )


def _check_signal(report: Report, watched: WatchedRun) -> Report:
    number = watched.ended.killed_by
    if not number or watched.ended.cause != "exit" or not _is_vague(report):
        return report
    name = next((s.name for s in signal.Signals if s == number), f"signal {number}")
    return _put_first(report, make_finding("build-killed", {"signal": name}))


def _check_stall(report: Report, watched: WatchedRun) -> Report:
    stall = watched.usage.stall
    if not stall or watched.ended.cause not in ("timeout", "watcher"):
        return report
    values = {
        "limit": format_rough_duration(watched.ended.seconds),
        "silence": format_rough_duration(stall.seconds),
        "running": ", ".join(stall.running),
    }
    evidence = (Evidence(describe_stall(stall)),)
    if stall.lock:
        finding = report_lock(stall.lock, evidence, report.situation)
    elif stall.busy or stall.seconds < 1:
        finding = make_finding("build-timed-out", values)
    else:
        finding = make_finding("build-stalled", values, evidence=evidence)
    # Errors that a build prints while it is being stopped are not causes.
    stopped = [f for f in report.findings if any(_STOPPED.search(e.text) for e in f.evidence)]
    return _put_first(report, finding, stopped)


def _check_stale_files(report: Report, watched: WatchedRun) -> Report:
    if not report.findings:
        return report
    root = report.findings[0]
    if not _Parts(root.values).lock and root.problem in _MAY_BE_A_LOCK:
        said = [evidence.text for evidence in root.evidence]
        said += [
            line for line in watched.usage.output_tail.splitlines() if _MENTIONS_LOCK.search(line)
        ]
        if lock := find_first_named_lock("\n".join(said), watched.cwd, watched.env):
            return _put_first(
                report, report_lock(lock, root.evidence[:1], report.situation), [root]
            )
    stale = check_stale_build(root, watched.cwd, report.situation)
    return _put_first(report, stale, [root]) if stale else report


def _check_bazel_server(report: Report, watched: WatchedRun) -> Report:
    found = _find_problem(report, "bazel-server-died")
    path = found and find_bazel_server_log(watched.cwd, watched.env, watched.argv)
    if not found or not path:
        return report
    try:
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - _JVM_TAIL_BYTES))
            text = decode(file.read())
    except OSError:
        return report
    cause = _JVM_CAUSE.search(text)
    said = f"jvm.out: {cause[0].strip()}" if cause else f"{path} holds no error"
    evidence = (*found.evidence[:1], Evidence(shorten(said, EVIDENCE_CHARS), source=str(path)))
    finding = replace(found, evidence=evidence, count=1)
    if cause and re.search("OutOfMemoryError|insufficient memory", text):
        fewer = [Step("limit-jobs", value=str(reduce_jobs(watched.usage.cpus)))]
        heap = "Give the server a larger heap: bazel --host_jvm_args=-Xmx4g build ..."
        finding = replace(
            finding,
            confidence="confirmed",
            summary="The Bazel server ran out of memory",
            why="Its Java virtual machine says so in jvm.out.",
            fixes=(make_fix("Run fewer actions at once", fewer, report.situation), make_fix(heap)),
        )
    elif not cause:
        finding = replace(finding, why="The server left no error, so it was killed from outside.")
    gaps = drop_gaps(report.gaps, GapKind.BAZEL_SERVER_LOG)
    return replace(_put_first(report, finding, [found]), gaps=gaps)
