"""A standard name is undeclared: which #include is missing, and how to supply it from outside."""

import re

from buildmedic.catalog.tables.toolchain_features import declaring_headers
from buildmedic.checks.logs.advisers import Case
from buildmedic.model.parts import Parts

_SCOPE = r"(?P<scope>std|std::chrono)"
# How gcc, clang, nvcc and MSVC say that they do not know a name. Each has the group `name`.
_UNDECLARED = (
    rf"'(?P<name>\w+)':? (?:is not a member of|in namespace) '{_SCOPE}'",
    r"'(?P<name>\w+)' (?:was not declared in this scope|undeclared |does not name a type)",
    r"(?:use of undeclared identifier|unknown type name) '(?P<name>\w+)'",
    r'identifier "(?P<name>\w+)" is undefined(?! in device code)',
    r"error C(?:2065|3861): '(?P<name>\w+)'",
    rf'namespace "{_SCOPE}" has no member "(?P<name>\w+)"',
    # <iosfwd> and <tuple> declare some templates without defining them.
    r"(?:undefined template|has incomplete type) '(?P<scope>std)::(?P<name>array|basic_\w+)<",
    r"'(?P<scope>std)::(?P<name>array|\w*stream)\b[^']*' has (?:initializer but )?incomplete type",
)
_PLACE = re.compile(r"([^\s:(]{1,300}\.\w+)(?::\d+|\(\d+[,)])")
# A name that is unknown inside the standard library means shadowed or mixed headers.
_STANDARD_LIBRARY = re.compile(r"include[/\\]c\+\+|[/\\]bits[/\\]|MSVC[/\\][\d.]+[/\\]include")


class _Parts(Parts):
    symbol: str
    header: str


def advise_undeclared_name(case: Case) -> Case:
    """Report a missing #include if a compile error is about a standard name."""
    message = case.message
    found = next(filter(None, (re.search(words, message) for words in _UNDECLARED)), None)
    if not found or not _PLACE.search(message) or _STANDARD_LIBRARY.search(message):
        return case
    name, scope = found["name"], found.groupdict().get("scope")
    headers = declaring_headers(name)
    if scope == "std" and name in ("sqrtf", "powf", "fabsf"):  # libstdc++ before 14 lacks these.
        return case
    on_windows = "error C" in message or case.situation.os == "windows"
    if scope:
        header = headers.get(scope) or (
            _to_cxx_header(headers.get("c", "")) if scope == "std" else ""
        )
    else:
        header = headers.get("c") or ("" if on_windows else headers.get("posix", ""))
    if not header:
        return case
    return case.as_problem(
        "standard-include-missing",
        symbol=f"{scope}::{name}" if scope else name,
        header=header,
        posix="yes" if "posix" in headers and not scope else None,
    ).with_confidence("likely")


def advise_include(case: Case) -> Case:
    parts = _Parts(case.values)
    symbol, message = parts.symbol, case.message
    place = _PLACE.search(message)
    file = place[1] if place else ""
    in_c = file.endswith(".c") or ("unknown type name" in message and ".c:" in case.nearby)
    hint = re.search(rf"{symbol}' is defined in header '<([\w./]+)>", case.nearby)
    header = hint[1] if hint else parts.header or _find_header(symbol, in_c)
    option = f"-include {header}"
    if re.search(r"\.cuh?$", file) or re.search(r'\(\d+\): error: \w+ "', message):
        variable = "NVCC_APPEND_FLAGS"
    elif "error C" in message or case.situation.compiler == "msvc":
        variable, option = "CL", f"/FI{header}"
    elif re.search(r"\.(?:cc|cpp|cxx|hpp)$", file) or not (in_c or header.endswith(".h")):
        variable = "CXXFLAGS"
    elif not in_c and re.search(r"was not declared in|does not name a type", message):
        variable = "CXXFLAGS"  # Only g++ words it so.
    else:
        variable = "CFLAGS"
    return case.with_values(header=header, file=file, variable=variable, option=option)


def _to_cxx_header(header: str) -> str:
    return header and f"c{header.removesuffix('.h')}"


def _find_header(symbol: str, in_c: bool) -> str:
    if re.fullmatch(r"u?int\w+_t", symbol):
        return "stdint.h" if in_c else "cstdint"
    if symbol == "bool":
        return "stdbool.h"
    headers = declaring_headers(symbol)
    if known := headers.get("std") or headers.get("c"):
        return known
    # optional, variant, span and their like are in headers of their own names.
    return "type_traits" if symbol.endswith(("_t", "_v")) else symbol
