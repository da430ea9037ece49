"""Check this machine's memory and disks, after a build ran out of one of them."""

import os
import re
from pathlib import Path

from buildmedic.checks.machine.outcome import MachineOutcome, quote_log
from buildmedic.findings.fix_templates import make_fix
from buildmedic.formats.quantities import format_rough_size
from buildmedic.host import resources
from buildmedic.host.machine import Machine
from buildmedic.host.resources import GIB, Disk, Memory
from buildmedic.model import Finding, Fix, Step
from buildmedic.model.parts import Parts
from buildmedic.tools.jobs import MEMORY_PER_JOB, describe_jobs, find_requested_jobs, reduce_jobs

_ENOUGH_SPACE = 2 * GIB


class _Parts(Parts):
    path: str


def describe_memory(memory: Memory) -> str:
    if memory.limit:
        limit, total = format_rough_size(memory.limit), format_rough_size(memory.total)
        whole = f"a cgroup limit of {limit} (the machine has {total})"
        return f"{format_rough_size(memory.available)} free under {whole}"
    return f"{format_rough_size(memory.available)} free of {format_rough_size(memory.total)}"


def note_memory(machine: Machine) -> MachineOutcome | None:
    memory = resources.read_memory()
    if not memory:
        return None
    # The counter runs from the start of the cgroup, so it cannot tell which build was hit.
    kills = resources.count_oom_kills()
    seen = describe_memory(memory)
    if kills is not None:
        seen += f"; the kernel has killed {kills or 'no'} process(es) here for memory"
    return MachineOutcome("noted", seen)


def check_out_of_memory(finding: Finding, machine: Machine) -> MachineOutcome | None:
    memory, noted = resources.read_memory(), note_memory(machine)
    if not memory or not noted:
        return None
    said = f"{quote_log(finding)} {finding.activity}"
    if re.search(r"\bcc1\b", said):
        each = MEMORY_PER_JOB["c"]
    elif re.search(r"cicc|nvcc|ptxas|\.cu\b", said):
        each = MEMORY_PER_JOB["cuda"]
    else:
        each = MEMORY_PER_JOB["c++"]
    asked = find_requested_jobs(machine.situation.retry, machine.env)
    if asked == 1:
        fix = Fix("One job is already too much: add memory or swap, or compile with -O1 and no -g")
        return MachineOutcome("narrowed", noted.seen, fixes=(fix,), settles=("limit-jobs",))
    # Without a count, Ninja starts two more jobs than there are processors.
    cpus = resources.count_usable_cpus()
    jobs = min(cpus, reduce_jobs(asked or cpus + 2, memory.available, each))
    summary = f"Run {describe_jobs(jobs)} at a time"
    if asked:
        summary += f" instead of {asked}"
    summary += f": {format_rough_size(memory.available)} is free,"
    summary += f" and one compile may take {format_rough_size(each)} or more"
    fix = make_fix(summary, [Step("limit-jobs", "", str(jobs))], machine.situation)
    return MachineOutcome("narrowed", noted.seen, fixes=(fix,), settles=("limit-jobs",))


def describe_disk(disk: Disk) -> str:
    if disk.free_inodes == 0:
        return f"{disk.path} has no inodes left"
    text = f"{disk.path} has {format_rough_size(disk.free)} free"
    return f"{text}, in memory" if disk.in_memory else text


def check_disk_full(finding: Finding, machine: Machine) -> MachineOutcome | None:
    scratch = resources.read_disk(resources.find_temporary_directory(machine.env))
    build = resources.read_disk(machine.cwd)
    if not scratch or not build:
        return None
    seen = f"{describe_disk(scratch)}; {describe_disk(build)}"
    # A failed compile deletes its temporary files, so a full directory may have space again.
    written = read_written_disk(finding)
    named = bool(written and _is_scratch(written.path, scratch.path, machine.cwd))
    if written and written.device not in (scratch.device, build.device):
        seen = f"{describe_disk(written)}; {seen}"
        return (
            blame_disk(written, seen) if is_nearly_full(written) else MachineOutcome("noted", seen)
        )
    if build.full and (not named or scratch.device == build.device):
        return blame_disk(build, seen)
    # If the log names no file, the disk with less space is the likelier one.
    tighter = not written and scratch.device != build.device and scratch.free <= build.free
    if named or (tighter and is_nearly_full(scratch)):
        if fix := suggest_other_tmpdir(scratch, machine):
            summary = f"The temporary directory {scratch.path} ran out of space"
            return MachineOutcome("narrowed", seen, summary, (fix,), ("TMPDIR",))
        return MachineOutcome(
            "confirmed", f"{seen}; no other directory has more", settles=("TMPDIR",)
        )
    if is_nearly_full(build):
        return blame_disk(build, seen)
    chosen = scratch.device != build.device or "TMPDIR" in machine.env
    fix = suggest_other_tmpdir(scratch, machine) if chosen else None
    return MachineOutcome(
        "noted", f"{seen}; a quota would not show here", fixes=(fix,) if fix else ()
    )


def read_written_disk(finding: Finding) -> Disk | None:
    """Return the disk of the file that the log says could not be written, if it names one."""
    path = _Parts(finding.values).path
    return resources.read_disk(Path(path)) if os.path.isabs(path) else None


def blame_disk(disk: Disk, seen: str) -> MachineOutcome:
    fix = Fix(f"Free space on the disk that holds {disk.path}, or use another one")
    summary = f"The disk that holds {disk.path} is full"
    return MachineOutcome("narrowed", seen, summary, (fix,), ("TMPDIR",))


def _is_scratch(path: Path, scratch: Path, cwd: Path) -> bool:
    inner = max((f for f in (scratch, cwd) if path.is_relative_to(f)), key=str, default=None)
    return inner == scratch


def is_nearly_full(disk: Disk) -> bool:
    return disk.free < _ENOUGH_SPACE or disk.free_inodes == 0


def suggest_other_tmpdir(scratch: Disk, machine: Machine) -> Fix | None:
    home = Path(machine.env.get("HOME") or os.path.expanduser("~"))
    named = [
        Path(machine.env[name]) for name in ("SCRATCH", "RUNNER_TEMP") if machine.env.get(name)
    ]
    places = [*named, Path("/var/tmp"), Path("/tmp"), Path("/scratch"), home / ".cache", home]
    room = resources.find_emptiest_disk(
        p for p in (*places, machine.cwd.parent) if p != scratch.path
    )
    if not room or (room.free < scratch.free * 0.9 and scratch.executable) or room.free < GIB // 4:
        return None
    summary = f"Keep temporary files in {room.path}, which has {format_rough_size(room.free)} free"
    return make_fix(summary, [Step("set", "TMPDIR", str(room.path))], machine.situation)
