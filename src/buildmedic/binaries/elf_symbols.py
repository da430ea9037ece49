"""Symbol tables and COMDAT groups."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from buildmedic.binaries.elf import (
    SHN_XINDEX,
    SHT_GROUP,
    SHT_SYMTAB,
    SHT_SYMTAB_SHNDX,
    ElfFile,
)

STB_LOCAL, STB_GLOBAL, STB_WEAK, STB_GNU_UNIQUE = 0, 1, 2, 10
STT_NOTYPE, STT_OBJECT, STT_FUNC, STT_SECTION, STT_FILE, STT_TLS, STT_IFUNC = 0, 1, 2, 3, 4, 6, 10
STV_DEFAULT, STV_INTERNAL, STV_HIDDEN, STV_PROTECTED = 0, 1, 2, 3

# The reserved indexes are negative here, because a large object has real sections numbered 0xFFF1.
UNDEFINED, ABSOLUTE, COMMON = 0, -1, -2
_RESERVED = {0xFFF1: ABSOLUTE, 0xFFF2: COMMON, 0xFF02: COMMON}  # the last is x86-64's large common
_FIRST_RESERVED = 0xFF00
_GRP_COMDAT = 1


class Symbol(NamedTuple):
    name: str
    """Mangled."""
    binding: int
    type: int
    visibility: int
    section: int
    value: int
    size: int
    version: str = ""
    hidden_version: bool = False
    """`name@V`, which only a reference to that version reaches; the default is `name@@V`."""

    @property
    def defined(self) -> bool:
        return self.section != UNDEFINED

    @property
    def weak(self) -> bool:
        return self.binding == STB_WEAK


class Group(NamedTuple):
    """Sections of which a link keeps only the first copy: an inline function, a template."""

    signature: str
    sections: tuple[int, ...]


def read_symbols(elf: ElfFile) -> list[Symbol]:
    """The linker's table (.symtab) in order, null entry included; empty in a stripped file."""
    table = next((section for section in elf.sections if section.type == SHT_SYMTAB), None)
    if table is None:
        return []
    names = elf.section_at(table.link, "the symbol names")
    name_at = elf.strings(names.offset, names.size, "the symbol names")
    symbols = unpack_symbols(elf, table.offset, table.size, name_at)
    count = len(elf.sections)
    if count >= _FIRST_RESERVED:
        symbols = _with_extended_indexes(elf, symbols)
    if any(symbol.section >= count for symbol in symbols):
        raise elf.extent.damaged("a symbol is in a section that does not exist")
    return symbols


def unpack_symbols(
    elf: ElfFile,
    offset: int,
    size: int,
    name_at: Callable[[int], str],
    versions: Sequence[tuple[str, bool]] | None = None,
) -> list[Symbol]:
    layout = elf.layout("IBBHQQ", "IIIBBH")
    rows: Iterator[tuple[Any, ...]] = elf.records(layout, offset, size, "the symbol table")
    if elf.bits == 32:
        rows = ((r[0], r[3], r[4], r[5], r[1], r[2]) for r in rows)
    if versions is None:
        versions = [("", False)] * (size // layout.size)
    new, at = tuple.__new__, _RESERVED.get
    return [
        new(Symbol, (name_at(name), info >> 4, info & 15, other & 3, at(i, i), value, n, v, hidden))
        for (name, info, other, i, value, n), (v, hidden) in zip(rows, versions, strict=True)
    ]


def read_groups(elf: ElfFile, symbols: Sequence[Symbol]) -> list[Group]:
    groups = []
    word = elf.layout("I")
    count = len(elf.sections)
    for section in elf.sections:
        if section.type != SHT_GROUP:
            continue
        words = [w for (w,) in elf.records(word, section.offset, section.size, "a section group")]
        if not words or section.info >= len(symbols) or max(words) >= count:
            raise elf.extent.damaged("a section group names what does not exist")
        if words[0] & _GRP_COMDAT:
            groups.append(Group(symbol_label(elf, symbols[section.info]), tuple(words[1:])))
    return groups


def symbol_label(elf: ElfFile, symbol: Symbol) -> str:
    """A section's own symbol has no name but the section's."""
    if symbol.type == STT_SECTION and 0 < symbol.section < len(elf.sections):
        return elf.sections[symbol.section].name
    return symbol.name


def _with_extended_indexes(elf: ElfFile, symbols: list[Symbol]) -> list[Symbol]:
    table = next((section for section in elf.sections if section.type == SHT_SYMTAB_SHNDX), None)
    if table is None:
        return symbols
    indexes = list(elf.records(elf.layout("I"), table.offset, table.size, "the section indexes"))
    if len(indexes) != len(symbols):
        raise elf.extent.damaged("its symbols and their section indexes differ in number")
    return [
        symbol._replace(section=index) if symbol.section == SHN_XINDEX else symbol
        for symbol, (index,) in zip(symbols, indexes, strict=True)
    ]
