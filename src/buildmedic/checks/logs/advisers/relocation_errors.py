"""Explain a relocation overflow: what is too large, and how to shrink it on that target."""

import re

from buildmedic.checks.logs.advisers import Case
from buildmedic.checks.logs.advisers.link_lines import find_link_command
from buildmedic.model.parts import Parts

_MARKER = (
    r"relocation truncated|relocation R_\w+ .*out of range|relocation overflow|offset overflow"
)
# By relocation: what it could not span. The first that fits is used.
_REACHES = (
    (r"R_PPC64_(?:REL16|TOC16\w*_HA)", "over 2 GiB separates its code and its TOC"),
    (r"R_PPC64_(?:TOC16|GOT16)", "its TOC is over 64 KiB"),
    (r"R_PPC64_REL24", "a call spans over 32 MiB"),
    (r"R_AARCH64_(?:CALL|JUMP)26", "a call spans over 128 MiB"),
    (r"R_AARCH64_LD64_GOTPAGE", "its GOT is over 32 KiB"),
    (r"R_AARCH64_ADR", "over 4 GiB separates its code and its data"),
    (r"R_ARM_(?:THM_)?(?:CALL|JUMP24|PC24)", "a call spans more than a branch can reach"),
    (r"R_X86_64|R_AARCH64_PREL32", "over 2 GiB separates its code and its data"),
)
_SMALL_TABLE = re.compile(r"R_PPC64_(?:TOC|GOT)16(?:_DS)?$|R_AARCH64_LD64_GOTPAGE")
_GPU_OBJECT = re.compile(r"\.cu\.o$|\.cuda\.o$")


class _Parts(Parts):
    relocation: str


def explain(case: Case) -> Case:
    named = (_Parts(each).relocation for each in (case.values, *case.all_values))
    relocation = next(filter(None, named), "")
    reach = next((text for pattern, text in _REACHES if re.match(pattern, relocation)), None)
    # gold does not name the relocation.
    target = relocation or f"R_{(case.situation.arch or 'x86_64').upper()}"
    family = re.match(r"R_(X86_64|PPC64|AARCH64|ARM)", target)
    line = find_link_command(case, _MARKER)
    objects = set(re.findall(r"(?<!\S)\S{1,500}\.o(?!\S)", line.following))
    gpu_objects = sum(bool(_GPU_OBJECT.search(name)) for name in objects)
    debug = _find_debug_flags(line.words)
    bulk = _find_largest_part(case, relocation, gpu_objects)
    blamed = re.search(r"([^\s/:(]{1,200}\.o)\)?:(?: [Ii]n function|\()", case.nearby)
    output = line.output.rpartition("/")[2] if line.output else None
    if bulk == "debug":
        reach = "a debug section is too large for its 32-bit offsets"
    return case.with_values(
        reach=reach or "an offset does not fit its instruction",
        family=family[1] if family else None,
        output=output,
        bulk=bulk,
        debug=debug,
        size=_describe_size(len(objects), gpu_objects, debug, bulk),
        bystander=blamed[1] if blamed and bulk in ("gpu", None) else None,
    )


def _find_largest_part(case: Case, relocation: str, gpu_objects: int) -> str | None:
    messages = "\n".join(case.messages)
    if re.search(r"\(\.debug_|against .\.debug_", messages):
        return "debug"
    if _SMALL_TABLE.match(relocation):
        return "table"
    if gpu_objects or re.search(
        r"\.cu\.o\b|fatbin|cudafe1|lib\w*(?:cuda|cublas|cudnn)", case.nearby
    ):
        return "gpu"
    if re.search(r"\.l?bss\b|\.data\b|COMMON", messages) or relocation[:8] in ("R_X86_64", ""):
        return "data"
    return None


def _find_debug_flags(words: tuple[str, ...]) -> str | None:
    """Return the flags of a debug build. The last -O counts, so -O0 cancels an earlier -O2."""
    levels = [word for word in words if re.fullmatch(r"-O\w?", word)]
    if levels[-1:] != ["-O0"]:
        return None
    flags = "-g -O0" if "-g" in words else "-O0"
    return f"{flags} after {levels[-2]}" if levels[-2:-1] not in ([], ["-O0"]) else flags


def _describe_size(objects: int, gpu_objects: int, debug: str | None, bulk: str | None) -> str:
    counted = f"The link has {objects:,} objects" if objects > 1 else ""
    if counted and gpu_objects:
        counted += f", {gpu_objects:,} of them CUDA"
    if counted and debug:
        counted += f", and {debug}"
    causes = {
        "gpu": "The bulk is probably GPU code for many architectures.",
        "data": "Static data, usually large arrays, is the likely bulk.",
        "debug": "Its debug information is too large; the code itself fits.",
        "table": "The table of addresses is too large for the small code model.",
    }
    cause = causes.get(bulk or "", "Its code and data are too large for the offsets between them.")
    return f"{counted}. {cause}" if counted and bulk in ("gpu", None) else cause
