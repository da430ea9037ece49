"""Classify "multiple definition" errors by where the two definitions are."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from buildmedic.checks.logs.advisers import Case
from buildmedic.checks.logs.advisers.symbol_names import SymbolName
from buildmedic.model.parts import Parts

_INPUT = re.compile(
    r"(?P<archive>[^\s:(]{1,300}\.(?:a|lib))\(|(?P<object>[^\s:(]{1,300}\.o(?:bj)?)\b"
)
_HEADER = re.compile(r"([\w.+-]{1,100}\.(?:h|hh|hpp|hxx|cuh)):\d+")
_CXX_INPUT = re.compile(r"\.(?:cc|cpp|cxx|cu|hpp|hh|cuh)\b")
_MOST_LINES = 5000


class _Parts(Parts):
    symbol: str


class Clash(NamedTuple):
    symbol: str
    sides: tuple[str, str]
    """Everything that the linker says about each definition."""

    @property
    def is_function(self) -> bool:
        text = " ".join(self.sides)
        return "(" in self.symbol or "(.text" in text or "n function" in text


def classify(case: Case) -> Case:
    clashes = list(_read_clashes(case.log or case.nearby))
    case = case.with_values(symbol=SymbolName.read(_Parts(case.values).symbol).short)
    if not clashes:
        return case
    clash = clashes[0]
    first, second = map(_find_input, clash.sides)
    case = case.with_values(first=first, second=second)
    if first and first == second and not first.endswith((".a", ".lib")):
        return case.with_values(repeated="yes")
    headers = [_HEADER.findall(side) for side in clash.sides]
    header = headers[0][0] if headers[0] and headers[0][:1] == headers[1][:1] else None
    text = " ".join(clash.sides)
    if not header and (copies := _check_two_copies(case, clashes)):
        return copies
    in_c = not _CXX_INPUT.search(text) and "::" not in clash.symbol
    # One file may give the variable a value, while the header's copies are in .bss.
    initialised = "(.bss" not in text and re.search(r"\(\.(?:ro)?data", text)
    tentative = in_c and not clash.is_function and not initialised
    if tentative and (header or "(.bss" in text or "COMMON" in text):
        return case.as_problem("common-symbols", header=header)
    definers = {
        _find_input(side) for one in clashes if one.symbol == clash.symbol for side in one.sides
    }
    if header or (len(definers) > 2 and clash.symbol != "main"):
        return case.as_problem("definition-in-header", header=header)
    return case.with_values(maybe_common="yes" if tentative else None)


def _check_two_copies(case: Case, clashes: list[Clash]) -> Case | None:
    """Detect two copies of a library: many functions defined both in an archive and elsewhere."""
    # lld and mold do not say what kind of symbol it is.
    functions = {c.symbol: c for c in clashes if c.is_function or "(." not in "".join(c.sides)}
    if len(functions) < 2:
        return None
    owners = [[_find_input(clash.sides[side]) for clash in functions.values()] for side in (0, 1)]
    archives = [
        _find_most_common([o for o in side if o.endswith((".a", ".lib"))]) for side in owners
    ]
    directories = [_find_most_common([_find_source_directory(o) for o in side]) for side in owners]
    names = [
        archive.rpartition("/")[2] or f"the project's own objects in {directory}/"
        for archive, directory in zip(archives, directories, strict=True)
    ]
    if not all(archives[side] or directories[side] or archives[1 - side] for side in (0, 1)):
        return None
    if archives[0] == archives[1] and (archives[0] or directories[0] == directories[1]):
        return None
    names = [name.removesuffix(" in /") for name in names]
    if names[0] == names[1]:
        names = archives
    archive = next((name for name in archives if name), "").rpartition("/")[2]
    families = {re.split(r"_|::", name)[0] for name in functions}
    family = families.pop() if len(families) == 1 else ""
    library = family if len(family) > 2 else archive.removeprefix("lib").rpartition(".")[0]
    return case.as_problem(
        "duplicate-library",
        library=library or "one library",
        first=names[0],
        second=names[1],
        archive=archive,
        count=str(len(functions)),
        own_copy=None if all(archives) else "yes",
    )


def _find_most_common(names: list[str]) -> str:
    return Counter(names).most_common(1)[0][0] if names else ""


def _find_input(side: str) -> str:
    if named := re.search(r" in archive (\S+)", side):
        return named[1]
    found = _INPUT.search(side)
    return found["archive"] or found["object"] if found else ""


def _find_source_directory(path: str) -> str:
    """Return an object's source directory. CMake keeps it under TARGET.dir/."""
    return re.sub(r".*\.dir(?:/|$)", "", path.rpartition("/")[0])


def _read_clashes(log: str) -> Iterator[Clash]:
    start = re.search(r"multiple definition of|duplicate symbol|error LNK2005", log)
    if not start:
        return
    before = log.rfind("\n", 0, max(0, log.rfind("\n", 0, start.start()))) + 1
    lines = [line[:2000] for line in log[before:].split("\n", _MOST_LINES)[:_MOST_LINES]]
    for at, line in enumerate(lines):
        if not any(words in line for words in ("multiple def", "duplicate symbol", "LNK2005")):
            continue
        after = lines[at + 1 : at + 5]
        if found := re.search(r"multiple definition of [`']([^']+)'(;?)", line):
            # GNU ld names the object on the line before, when the symbol is a function.
            context = lines[at - 1] if at and re.search("[Ii]n function", lines[at - 1]) else ""
            other = line[found.end() :] if found[2] else "".join(after[:1])
            yield Clash(found[1], (f"{context} {line[: found.start()]}", other))
        elif found := re.search(r"mold: error: duplicate symbol: (\S+): (\S+): (.+)", line):
            yield Clash(found[3], (found[1], found[2]))
        elif found := re.search(r"error: duplicate symbol: (.+)", line):
            places = " ".join(one for one in after if one.startswith(">>>")).split(">>> defined")
            if len(places) > 2:
                yield Clash(found[1], (places[1], places[2]))
        elif (found := re.search(r"duplicate symbol '?_?(.+?)'? in:", line)) and len(after) > 1:
            yield Clash(found[1], (after[0], after[1]))
        elif found := re.search(r"(.+) : error LNK2005: (.+) already defined in (.+)", line):
            yield Clash(found[2], (found[1], found[3]))
