"""The facts about one ELF file that decide where it can be linked or loaded."""

from collections import Counter
from dataclasses import dataclass

from buildmedic.binaries.cpu_architectures import EM_386, EM_ARM, EM_CUDA, EM_X86_64
from buildmedic.binaries.elf import PT_LOAD, SHT_NULL, ElfFile, get_output_section
from buildmedic.binaries.elf_dynamic import Dynamic
from buildmedic.binaries.elf_symbols import STB_LOCAL, UNDEFINED, ElfSymbol, read_symbols
from buildmedic.binaries.extension_module import is_python_api, list_init_functions
from buildmedic.binaries.fatbin import SourceImages, read_fatbins
from buildmedic.binaries.symbol_versions import (
    MinimumVersion,
    StringAbi,
    detect_c_library,
    detect_string_abi,
    find_minimum_versions,
)

# Where a file that does not say is taken to need an executable stack.
_EXECUTABLE_BY_DEFAULT = (EM_X86_64, EM_386, EM_ARM)
_PERMISSIONS = {5: "code", 4: "read-only data", 6: "writable data"}


@dataclass(frozen=True, slots=True)
class ElfSummary:
    name: str
    elf: ElfFile
    dynamic: Dynamic
    sizes: Counter[str]
    """By section, or by segment in a file without section headers."""
    floors: dict[str, MinimumVersion]
    abis: dict[StringAbi, str]
    """Each kind of std::string in its symbols, with one that shows it."""
    is_cxx: bool
    init_functions: tuple[str, ...]
    uses_python: bool
    gpu_code: list[SourceImages]

    @property
    def kind(self) -> str:
        if self.elf.architecture.machine == EM_CUDA:
            return "GPU binary"
        is_program = self.elf.interpreter and not self.dynamic.soname
        if self.elf.kind == "executable" or self.dynamic.pie or is_program:
            return "program"
        return {"shared": "shared library", "core": "core dump"}.get(self.elf.kind, "object")

    @property
    def is_loadable(self) -> bool:
        return self.kind in ("program", "shared library")

    @property
    def needs_musl(self) -> bool:
        return detect_c_library(self.dynamic) == "musl"

    @property
    def executable_stack(self) -> bool:
        stated = self.elf.executable_stack
        return self.elf.architecture.machine in _EXECUTABLE_BY_DEFAULT if stated is None else stated


def summarize_elf(elf: ElfFile) -> ElfSummary:
    dynamic = Dynamic(elf)
    symbols = dynamic.symbols or _select_global(read_symbols(elf))
    abis: dict[StringAbi, str] = {}
    for name in [each.name for each in symbols if "S" in each.name or "cxx11" in each.name]:
        if abi := detect_string_abi(name):
            abis.setdefault(abi, name)
    return ElfSummary(
        elf.name,
        elf,
        dynamic,
        _measure_sections(elf),
        find_minimum_versions(dynamic),
        abis,
        any(symbol.name.startswith("_Z") for symbol in symbols),
        tuple(list_init_functions(symbols)),
        any(is_python_api(symbol.name) for symbol in symbols if symbol.section == UNDEFINED),
        read_fatbins(elf),
    )


def _select_global(symbols: list[ElfSymbol]) -> list[ElfSymbol]:
    return [symbol for symbol in symbols if symbol.binding != STB_LOCAL]


def _measure_sections(elf: ElfFile) -> Counter[str]:
    sizes: Counter[str] = Counter()
    for section in elf.sections:
        if section.type != SHT_NULL and section.size:
            name = section.name
            if name.startswith((".debug", ".zdebug", ".rela.debug", ".rel.debug")):
                name = ".debug_*"
            elif elf.kind == "object":
                name = ".rel*" if name.startswith((".rela.", ".rel.")) else get_output_section(name)
            sizes[name] += section.size
    for segment in () if elf.sections else elf.segments:
        if segment.type == PT_LOAD:
            sizes[f"segment: {_PERMISSIONS.get(segment.flags, 'other')}"] += segment.memory_size
    return sizes
