"""Why a link lacks a symbol, read from the symbols and the link command."""

import re
from collections.abc import Callable

from buildmedic.catalog.tables.glibc import find_origin
from buildmedic.catalog.tables.toolchain_features import Owner
from buildmedic.checks.logs.advisers import Case
from buildmedic.checks.logs.advisers.link_lines import LoggedLinkCommand, find_link_command
from buildmedic.checks.logs.advisers.symbol_names import SymbolName
from buildmedic.formats.quantities import format_count
from buildmedic.model.parts import Parts

_MARKER = r"undefined (?:reference|symbol|hidden)|Undefined symbols|error LNK20"
_MOST_SYMBOLS = 200
_CXX_DRIVER = r"\+\+(?:-[\d.]+)?$"
_C_HINT = re.compile(r'did you mean: extern "C" (\w+)|found \'_?(\w+)\' in .*missing \'extern "C"')
_CXX_HINT = re.compile(r'did you mean to declare (\w+)\(.*\) as extern "C"')
_PART_OF_THE_TOOLCHAIN = frozenset({"m", "dl", "rt", "util", "resolv", "stdc++fs", "pthread"})
_PLACES = {
    "cmake": "target_link_libraries",
    "meson": "the target's dependencies",
    "setuptools": "libraries= of the Extension",
    "make": "LDLIBS",
    "bazel": "linkopts",
}

SymbolCheck = Callable[[Case, list[SymbolName], LoggedLinkCommand], Case | None]


class _Parts(Parts):
    symbol: str
    signature: str
    link: bool
    apple: bool


def advise_undefined(case: Case) -> Case:
    printed = (
        each.symbol or each.signature for each in map(_Parts, case.all_values or [case.values])
    )
    names = list(dict.fromkeys(name for name in printed if name))[:_MOST_SYMBOLS]
    if not names:
        return case
    symbols, line = [SymbolName.read(name) for name in names], find_link_command(case, _MARKER)
    more = len(symbols) - 1
    others = format_count(more, "other symbol") if more else None
    case = case.with_values(symbol=symbols[0].short, others=others)
    readings: tuple[SymbolCheck, ...] = (
        _check_linkage,
        _check_toolchain,
        _check_known_library,
        _check_order,
        _check_string_abi,
        _check_vtable,
    )
    for reading in readings:
        if exact := reading(case, symbols, line):
            return exact
    return _advise_own_code(case, symbols[0])


def _check_linkage(case: Case, symbols: list[SymbolName], line: LoggedLinkCommand) -> Case | None:
    if hint := _C_HINT.search(case.nearby):
        return case.as_problem("c-linkage-mismatch", name=hint[1] or hint[2])
    if hint := _CXX_HINT.search(case.nearby):
        return case.as_problem("c-linkage-mismatch", defined_in_cxx=hint[1])
    if symbols[0].is_free_cxx_function and symbols[0].owner:
        return case.as_problem("c-linkage-mismatch", name=symbols[0].name).with_confidence("likely")
    return None


def _check_toolchain(case: Case, symbols: list[SymbolName], line: LoggedLinkCommand) -> Case | None:
    first = symbols[0]
    if first.text in ("main", "WinMain"):
        return case.as_problem("main-missing")
    if first.needs_libatomic:
        return case.as_problem("libatomic-missing")
    if re.match(r"GLIBC|CXXABI|GCC_", first.version):
        known = find_origin(first.version)
        gcc = known.gcc if known else None
        return case.as_problem("runtime-too-old-to-link", version=first.version, gcc=gcc)
    if "std::__1::" in first.text and case.situation.os != "macos":
        return case.as_problem("cxx-libraries-mixed")
    runtime = [symbol for symbol in symbols if symbol.in_cxx_runtime]
    if len(runtime) == len(symbols) or any("__gxx_pers" in symbol.text for symbol in runtime):
        if "-lstdc++" in line.early_libraries and not re.search(_CXX_DRIVER, line.words[0]):
            return None
        if any(re.search(_CXX_DRIVER, word) for word in line.words):
            return case.as_problem("runtime-too-old-to-link", version="a newer libstdc++")
        return case.as_problem("cxx-runtime-not-linked").with_confidence("likely")
    return None


def _check_known_library(
    case: Case, symbols: list[SymbolName], line: LoggedLinkCommand
) -> Case | None:
    owners = list(dict.fromkeys(owner for symbol in symbols if (owner := symbol.owner)))
    if not symbols[0].owner:
        return None
    owner = owners[0]
    if owner.name == "torch" and all(symbol.string_abi for symbol in symbols):
        return None
    linked = re.compile(rf"(?:-l|(?:.*/)?lib){re.escape(owner.library or '?')}(?:$|\.)")
    if early := next(filter(linked.match, line.early_libraries), None):
        return case.as_problem("link-order", library=early)
    if any(map(linked.match, line.libraries)):
        abi = _check_string_abi(case, symbols, line)
        return abi or case.as_problem("library-lacks-symbol", owner=owner.name)
    if symbols[0].version:
        return case.as_problem("library-lacks-symbol", owner=owner.name)
    return report_not_linked(case, owners)


def report_not_linked(case: Case, owners: list[Owner]) -> Case:
    """Report the first of these libraries as not linked. The fix names them all."""
    link = " ".join(dict.fromkeys(owner.link for owner in owners))
    gnu_flags = re.fullmatch(r"-[\w+=-]+(?: -[\w+=-]+)*", link) and not _Parts(case.values).apple
    return case.as_problem(
        "library-not-linked",
        owner=owners[0].name,
        link=link,
        library=owners[0].library,
        place=_PLACES.get(case.situation.builder),
        plain="yes" if gnu_flags else None,
        system="yes" if owners[0].library in _PART_OF_THE_TOOLCHAIN else None,
    ).with_confidence("likely")


def _check_order(case: Case, symbols: list[SymbolName], line: LoggedLinkCommand) -> Case | None:
    if re.search(r"-fuse-ld=(?:lld|mold)|--start-group|--whole-archive", " ".join(line.words)):
        return None
    toolchain = {f"-l{name}" for name in _PART_OF_THE_TOOLCHAIN}
    if early := [word for word in line.early_libraries if word not in toolchain]:
        return case.as_problem("link-order", library=" ".join(early))
    # An archive that asks for the symbol cannot get it from one that was read before it.
    asker = re.search(r"lib([\w+.-]{1,80})\.a\([^)]*\)[^\n]*\n?[^\n]*undefined ref", case.nearby)
    libraries = [word for word in line.libraries if word not in toolchain]
    if (
        asker
        and len(libraries) > 1
        and libraries[-1].endswith((f"-l{asker[1]}", f"lib{asker[1]}.a"))
    ):
        return case.as_problem("link-order", library=" ".join(libraries[:-1]))
    return None


def _check_string_abi(
    case: Case, symbols: list[SymbolName], line: LoggedLinkCommand
) -> Case | None:
    """Detect a string ABI mismatch: only the names that contain std::string are missing."""
    abis = {symbol.string_abi for symbol in symbols}
    if None in abis or len(abis) > 1 or (line.words and not line.libraries):
        return None
    return case.as_problem("cxx-abi-mismatch", abi="0" if "1" in abis else "1")


def _check_vtable(case: Case, symbols: list[SymbolName], line: LoggedLinkCommand) -> Case | None:
    for symbol in symbols:
        if symbol.of_class and not symbol.in_cxx_runtime:
            only_types = all(other.text.startswith("typeinfo") for other in symbols)
            return case.as_problem(
                "vtable-missing", owner=symbol.of_class, typeinfo="yes" if only_types else None
            )
    return None


def _advise_own_code(case: Case, symbol: SymbolName) -> Case:
    advice = None
    if "<" in symbol.name:
        advice = "Put the template's definition in its header, or instantiate it explicitly"
    elif "::" in symbol.text and "(" not in symbol.text:
        advice = f"Define {symbol.text} in one source file, or declare it inline (C++17)"
    elif symbol.is_free_cxx_function and re.search(r"\w\.c\b(?!\+)", case.log):
        advice = (
            f'If {symbol.name} is defined in one of the C files, wrap its declaration in extern "C"'
            " { }: C++ asks for it by a mangled name"
        )
    maybe_c = "yes" if symbol.is_free_cxx_function and not advice else None
    return case.with_values(advice=advice, maybe_c=maybe_c)


def advise_indirect(case: Case) -> Case:
    """Name the library to link when GNU ld finds the symbol only in an indirect dependency."""
    parts = _Parts(case.values)
    named = re.search(r"lib([\w+.-]{1,80}?)\.so[.\d]*: error adding symbols: DSO", case.nearby)
    if parts.link or not named:
        return case
    symbol = SymbolName.read(parts.symbol)
    case = case.with_values(symbol=symbol.short)
    if symbol.owner and symbol.owner.library == named[1]:
        return report_not_linked(case, [symbol.owner]).with_confidence("confirmed")
    place = _PLACES.get(case.situation.builder)
    link = "-pthread" if named[1] == "pthread" else f"-l{named[1]}"
    return case.with_values(owner=f"lib{named[1]}", link=link, place=place)
