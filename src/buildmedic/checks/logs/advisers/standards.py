"""Compile errors that come from the language standard or a changed library."""

import re

from buildmedic.catalog.tables.removed_apis import find_removal
from buildmedic.catalog.tables.table_format import parse_version
from buildmedic.catalog.tables.toolchain_features import declaring_headers
from buildmedic.checks.logs.advisers import Case
from buildmedic.checks.logs.advisers.missing_includes import advise_include
from buildmedic.model.parts import Parts

_CXX14_FEATURE = re.compile(
    r"make_unique|(?:enable_if|conditional|decay|remove_\w+)_t|\w*_sequence"
)
_CXX20_FEATURES = frozenset(
    {"span", "ranges", "bit_cast", "source_location", "jthread", "same_as", "numbers"}
)
# The first gcc whose library has the commonly used parts of each standard.
_GCC_FOR = {"11": "5", "14": "5", "17": "8", "20": "10", "23": "13"}
_DRAFTS = {"98": "03", "0x": "11", "1y": "14", "1z": "17", "2a": "20", "2b": "23"}
_PLACES = {"cmake": "CMAKE_CXX_STANDARD", "meson": "cpp_std", "make": "CXXFLAGS in the Makefile"}


class _Parts(Parts):
    needed: str
    feature: str
    warning: str
    symbol: str


def advise_needed_standard(case: Case) -> Case:
    parts = _Parts(case.values)
    wanted = parts.needed or _find_standard(parts.feature)
    place = _PLACES.get(case.situation.builder, "such as extra_compile_args in setup.py")
    case = case.with_values(needed=wanted, place=place, gcc=_GCC_FOR.get(wanted))
    have = parse_version(case.situation.compiler_version)
    if case.situation.compiler == "gcc" and have and have < parse_version(_GCC_FOR.get(wanted, "")):
        return case.with_values(outdated="yes")
    asked = case.situation.std[-2:]
    if parts.feature and _DRAFTS.get(asked, asked) >= wanted:
        # The standard is high enough, so it is the feature's header that is absent.
        return advise_include(case.as_problem("standard-include-missing", symbol=parts.feature))
    return case


def _find_standard(feature: str) -> str:
    if _CXX14_FEATURE.fullmatch(feature):
        return "14"
    return "20" if feature in _CXX20_FEATURES else "17"


def advise_promoted_warning(case: Case) -> Case:
    """Check that an undeclared function exists. Otherwise, silencing the error cannot help."""
    parts = _Parts(case.values)
    if parts.warning != "implicit-function-declaration":
        values = {name: value for name, value in case.values.items() if name != "symbol"}
        return case._replace(values=values)
    symbol = parts.symbol
    if find_removal(symbol):
        return case.as_problem("library-api-changed")
    headers = declaring_headers(symbol)
    return case.with_values(header=headers.get("c") or headers.get("posix") or headers.get("libc"))


def advise_removed_api(case: Case) -> Case:
    if gone := find_removal(_Parts(case.values).symbol):
        return case.with_values(
            project=gone.project, release=gone.release, instead=gone.replacement
        )
    return case
