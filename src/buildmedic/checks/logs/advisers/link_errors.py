"""Link inputs that are absent, not position-independent, or for another machine."""

import re

from buildmedic.checks.logs.advisers import Case
from buildmedic.findings.providers import classify_packaging
from buildmedic.model.parts import Parts

# ELF's e_machine numbers.
_MACHINES = {"3": "i386", "21": "ppc64", "22": "s390x", "40": "32-bit ARM", "62": "x86-64"}
_MACHINES |= {"183": "aarch64", "243": "RISC-V"}


class _Parts(Parts):
    library: str
    input: str
    bits: str
    machine: str
    msvc: bool


def advise_missing_library(case: Case) -> Case:
    parts = _Parts(case.values)
    name = parts.library
    skipped = re.search(
        rf"skipping incompatible (\S+) when searching for -l{re.escape(name)}(?!\S)"
        rf"|(\S{{0,300}}lib{re.escape(name)}\.\w+): skipping incompatible",
        case.nearby,
    )
    if skipped and name in ("gcc", "gcc_s", "c", "stdc++"):
        return case.as_problem("startup-files-missing", file=f"lib{name} for this target")
    if skipped:
        return case.as_problem("wrong-architecture", file=skipped[1] or skipped[2])
    if parts.msvc and name.lower() in ("kernel32", "ucrt", "libucrt", "uuid"):
        return case.as_problem("windows-sdk-missing")
    if parts.msvc and name.lower() in ("msvcrt", "msvcprt", "libcmt", "oldnames"):
        return case.as_problem("msvc-missing").with_confidence("likely")
    if parts.msvc and name.startswith("python3"):
        return case.as_problem("python-headers-missing")
    return case.with_values(packaged=classify_packaging("library", name, case.situation))


def advise_non_pic(case: Case) -> Case:
    message = case.message
    pattern = r"([^\s:(/]{1,200}\.a)\(|([^\s:(/]{1,200}\.o)\b"
    # lld names the input on the lines after its message.
    defined = re.search(r">>> defined in (.+)", case.nearby)
    found = re.search(pattern, message) or re.search(pattern, defined[1] if defined else "")
    archive = found[1] if found else None
    return case.with_values(
        object=archive or (found[2] if found else None),
        static="yes" if archive else None,
        python_library="yes" if (archive or "").startswith("libpython") else None,
        pie="yes" if "PIE" in message else None,
    )


def advise_architecture(case: Case) -> Case:
    parts = _Parts(case.values)
    bits = parts.bits
    have = _MACHINES.get(parts.machine) or (f"{bits} bits" if bits else None)
    other = {"32": "64", "64": "32"}.get(bits or "")
    return case.with_values(have=have, other=other, file=parts.input)
