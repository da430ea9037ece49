"""The lists of GPU architectures that an environment asks for, and each list less some entries.

Every builder spells its list differently. An entry is kept exactly as the user wrote it.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

TORCH_LIST = "TORCH_CUDA_ARCH_LIST"
CMAKE_LIST = "CMAKE_CUDA_ARCHITECTURES"

_LIST_VARIABLE = re.compile(
    r"\w*(?:CUDA\w*ARCH|GPU_?ARCH|SM_?ARCH|COMPUTE_CAP|NVCC_GENERATE_CODE)\w*|SMS|ARCHS"
)
_FLAG_VARIABLE = re.compile(r"\w*(?:NVCC|CUDA)\w*(?:FLAGS|GENCODE)\w*|GENCODE_FLAGS")
_CMAKE_VARIABLES = ("CMAKE_ARGS", "SKBUILD_CMAKE_ARGS", "SKBUILD_CMAKE_DEFINE")
_CMAKE_SETTING = re.compile(
    rf"{CMAKE_LIST}(?::\w+)?=['\"]?(\d+[af]?(?:-real|-virtual)?(?:;\d+[af]?(?:-real|-virtual)?)*)"
)
_ENTRY = re.compile(
    r"(?:arch=compute_\w+,code=)?(?P<kind>sm_?|compute_)?(?P<major>[1-9]\d?)\.?(?P<minor>\d)"
    r"(?P<suffix>[af]?)(?P<form>\+PTX|-real|-virtual)?"
)
_OPTION = re.compile(
    r"(?<!\S)(?:(?:-gencode|--generate-code)[= ]+['\"]?arch=compute_(\d+)([af]?)(\S*)"
    r"|(?:-arch|--gpu-architecture)[= ]+(?:sm|compute)_(\d+)([af]?))\s*"
)
# What torch expands these names to.
_GENERATIONS = {
    "Kepler+Tesla": "3.7",
    "Kepler": "3.5+PTX",
    "Maxwell+Tegra": "5.3",
    "Maxwell": "5.0;5.2+PTX",
    "Pascal": "6.0;6.1+PTX",
    "Volta+Tegra": "7.2",
    "Volta": "7.0+PTX",
    "Turing": "7.5+PTX",
    "Ampere+Tegra": "8.7",
    "Ampere": "8.0;8.6+PTX",
    "Ada": "8.9+PTX",
    "Hopper": "9.0+PTX",
    "Blackwell+Tegra": "11.0",
    "Blackwell": "10.0;10.3;12.0;12.1+PTX",
}


@dataclass(frozen=True, slots=True)
class Entry:
    text: str
    arch: int
    suffix: str = ""
    machine_code: bool = True
    ptx: bool = False

    @property
    def name(self) -> str:
        return f"sm_{self.arch}{self.suffix}"


@dataclass(frozen=True, slots=True)
class ArchList:
    variable: str
    entries: tuple[Entry, ...]
    separator: str = ";"
    before: str = ""
    after: str = ""
    """The rest of a variable that holds more than the list."""

    @property
    def text(self) -> str:
        return self.separator.join(entry.text for entry in self.entries)

    def keeping(self, keep: Callable[[Entry], bool]) -> str | None:
        """The variable's new value; None if no architecture would be left."""
        kept = [entry for entry in self.entries if keep(entry)]
        if not kept:
            return None
        texts = [entry.text for entry in kept]
        # `+PTX` on the newest entry is what lets later GPUs run the code, so it moves down.
        newest = max(kept, key=lambda entry: entry.arch)
        lost = any(e.text.endswith("+PTX") and e.arch > newest.arch for e in self.entries)
        if lost and not newest.ptx:
            texts[kept.index(newest)] += "+PTX"
        return (self.before + self.separator.join(texts) + self.after).strip()


def requested_lists(env: Mapping[str, str]) -> list[ArchList]:
    lists = []
    for name, value in env.items():
        if name in _CMAKE_VARIABLES:
            lists.append(cmake_list(name, value))
        elif _FLAG_VARIABLE.fullmatch(name):
            lists.append(_option_list(name, value))
        elif _LIST_VARIABLE.fullmatch(name):
            lists.append(parse_list(name, value) or _option_list(name, value))
    return sorted(filter(None, lists), key=lambda found: found.variable != TORCH_LIST)


def parse_list(variable: str, value: str) -> ArchList | None:
    """`7.0;8.6+PTX`, `70-real;90`, `sm_70,compute_90`. None for `native`, `all` and the like."""
    for name, expansion in _GENERATIONS.items():
        value = value.replace(name, expansion)
    separators = r"[;\s]+" if "arch=" in value else r"[;,\s]+"
    value = value.strip("'\"; \t\r\n")
    matches = [_ENTRY.fullmatch(word) for word in re.split(separators, value)]
    if not all(matches):
        return None
    separator = re.search(separators, value)
    entries = tuple(_entry(match, variable) for match in matches if match)
    return ArchList(variable, entries, separator[0] if separator else ";")


def _entry(match: re.Match[str], variable: str) -> Entry:
    virtual = match["form"] == "-virtual" or (match["kind"] == "compute_" and "arch=" in match[0])
    # CMake's plain `90` means both kinds of code; torch's plain `9.0` means machine code only.
    both = not match["form"] and variable in (CMAKE_LIST, "CUDAARCHS", *_CMAKE_VARIABLES)
    ptx = virtual or both or match["form"] == "+PTX" or match["kind"] == "compute_"
    return Entry(match[0], int(match["major"] + match["minor"]), match["suffix"], not virtual, ptx)


def cmake_list(variable: str, text: str) -> ArchList | None:
    """The list inside CMake's arguments or its cache."""
    setting = _CMAKE_SETTING.search(text)
    inner = parse_list(CMAKE_LIST, setting[1]) if setting else None
    if not setting or not inner:
        return None
    return ArchList(variable, inner.entries, ";", text[: setting.start(1)], text[setting.end(1) :])


def _option_list(variable: str, value: str) -> ArchList | None:
    entries = []
    for match in _OPTION.finditer(value):
        code = match[3] if match[1] else "sm_ compute_"
        arch, suffix = int(match[1] or match[4]), match[2] or match[5] or ""
        entries.append(Entry(match[0].strip(), arch, suffix, "sm_" in code, "compute_" in code))
    rest = _OPTION.sub("", value).strip()
    return ArchList(variable, tuple(entries), " ", f"{rest} ") if entries else None
