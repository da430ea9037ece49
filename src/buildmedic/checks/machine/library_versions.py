"""Search for a copy of a library that has a symbol version which the loaded copy lacks."""

import os
from pathlib import Path

from buildmedic.binaries.elf import read_elf
from buildmedic.binaries.elf_dynamic import Dynamic
from buildmedic.checks.machine.outcome import MachineOutcome, make_contradiction
from buildmedic.checks.machine.path_steps import is_native
from buildmedic.findings.fix_templates import make_fix
from buildmedic.host import file_search
from buildmedic.host.machine import Machine
from buildmedic.model import BuildmedicError, Finding, Step
from buildmedic.model.parts import Parts


class _Parts(Parts):
    path: str
    version: str
    family: str


def _read_defined_versions(library: Path) -> tuple[str, ...]:
    try:
        return tuple(Dynamic(read_elf(library)).versions_defined) if os.path.isfile(library) else ()
    except (BuildmedicError, OSError):  # Red Hat's toolsets have a linker script as libstdc++.so.
        return ()


def check_symbol_version(finding: Finding, machine: Machine) -> MachineOutcome | None:
    parts = _Parts(finding.values)
    loaded, wanted = Path(parts.path), parts.version
    family = parts.family
    wanted = wanted if wanted.startswith(family) else f"{family}_{wanted}"
    # The C library belongs with its loader, and cannot be swapped for one process.
    if not loaded.name or not wanted or wanted.startswith("GLIBC_"):
        return None
    if wanted in _read_defined_versions(loaded):
        return make_contradiction(f"{loaded} has {wanted}", situation=machine.situation)
    copies = file_search.find_libraries([loaded.name], machine.prefixes.members, any_package=False)
    suitable = [
        c.file for c in copies if wanted in _read_defined_versions(c.file) and is_native(c.file)
    ]
    if not suitable:
        return MachineOutcome(
            "confirmed", f"no copy of {loaded.name} in the usual places has {wanted}"
        )
    # An RPATH, such as that of conda's Python, overrides LD_LIBRARY_PATH but not LD_PRELOAD.
    value = " ".join(filter(None, [str(suitable[0]), machine.env.get("LD_PRELOAD")]))
    fix = make_fix(
        f"Load {suitable[0]} first", [Step("set", "LD_PRELOAD", value)], machine.situation
    )
    return MachineOutcome("narrowed", f"{suitable[0]} has {wanted}", fixes=(fix,))
