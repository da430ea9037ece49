"""Apply the catalog's rules to the tokens of one file."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from buildmedic.catalog.porting import PortRule
from buildmedic.checks.sources.file_scan import FileScan
from buildmedic.checks.sources.installed import Library
from buildmedic.sources.patterns import Match, match_at, rewrite
from buildmedic.sources.source_file import Edit
from buildmedic.sources.tokens import END_OF_DIRECTIVE, is_name, split_words

_BEFORE_STATEMENT = ("", ";", "{", "}", ")", "(", ",", ":", "else", "do", END_OF_DIRECTIVE)
_CHANGES_A_VALUE = re.compile(r"[-+*/%&|^]?=|\+\+|--")
_DISPATCH = re.compile(r"AT_DISPATCH_(?!CASE)\w+")


class _Pattern(NamedTuple):
    words: list[str]
    name: str
    """Its first name, with any namespace."""
    key: str
    """The last part of that."""


@cache
def _parse_pattern(text: str) -> _Pattern:
    found = re.search(r"(?<![\w$])(?!extern|static|auto)[A-Za-z_][\w:]*", text)
    assert found, text
    return _Pattern(split_words(text), found[0], found[0].rpartition(":")[2])


def apply_rules(scan: FileScan, library: Library) -> None:
    for rule in library.rules.rules:
        _apply_rewrites(scan, library, rule)
        for text, advice in rule.manual.items():
            for match in _find_matches(scan, library, rule, text):
                scan.add(rule, library, scan.file.tokens.starts[match.tokens[0]], text, advice)
        for member, template in rule.members.items():
            _rewrite_member(scan, library, rule, member, template)
        if rule.check == "dispatch":
            _check_dispatch(scan, library, rule)
        for text, condition in rule.guard.items():
            _guard_definition(scan, library, rule, text, condition)
    for rule in library.rules.rules:
        for text in rule.unused:
            _remove_unused(scan, library, rule, text)


def _find_matches(scan: FileScan, library: Library, rule: PortRule, text: str) -> Iterator[Match]:
    pattern = _parse_pattern(text)
    if pattern.key not in scan.words or not scan.applies(rule, library, pattern.key):
        return
    if pattern.key == pattern.name and scan.is_own(pattern.key):
        return
    tokens, lead = scan.file.tokens, pattern.words.index(pattern.key)
    for index in tokens.find_all(pattern.key):
        start = index - lead
        is_member = tokens[start - 1] in (".", "->", "##")
        is_qualified = tokens[start - 1] == "::" and is_name(tokens[start - 2])
        match = None if is_member or is_qualified else match_at(tokens, start, pattern.words)
        if match:
            yield match


def _apply_rewrites(scan: FileScan, library: Library, rule: PortRule) -> None:
    for text, template in rule.rewrite.items():
        for match in _find_matches(scan, library, rule, text):
            tokens, name = scan.file.tokens, _parse_pattern(text).name
            if tokens[match.tokens[0] - 1] == "::" and template.startswith("::"):
                match = match._replace(tokens=range(match.tokens[0] - 1, match.tokens.stop))
            offset = tokens.starts[match.tokens[0]]
            new = re.match(r"[\w:<>\[\]]*", template)
            edits = rewrite(scan.file, match, template)
            if not _is_safe(scan, rule, match, template):
                edits = []
            if rule.statement and template:
                name = f"assigning to {name}"
            header = rule.include if edits else ""
            scan.add(rule, library, offset, name, new[0] if new else "", edits, header)


def _is_safe(scan: FileScan, rule: PortRule, match: Match, template: str) -> bool:
    """Return False where the value of an assignment is used, or a side effect would repeat."""
    tokens = scan.file.tokens
    for name, capture in match.captures.items():
        words = " ".join(tokens.words[capture.start : capture.stop])
        if template.count(name) > 1 and re.search(r"\+\+|--|[^=!<>]=[^=]|\w \(", words):
            return False
    if not rule.statement:
        return True
    before, after = tokens[match.tokens[0] - 1], tokens[match.tokens.stop]
    if not template:
        return before in (";", "{", "}", ",")
    if before == "(" and not scan.file.find_macro_around(tokens.starts[match.tokens[0]]):
        return tokens[match.tokens[0] - 2] == "for"
    return before in _BEFORE_STATEMENT and after in (";", ",", ")", "", END_OF_DIRECTIVE)


def _remove_unused(scan: FileScan, library: Library, rule: PortRule, text: str) -> None:
    """Remove the declaration of a variable whose every use another edit has removed."""
    pattern = _parse_pattern(text)
    if pattern.key not in scan.words:
        return
    if not scan.applies(rule, library) or scan.is_own(rule.gone):
        return
    tokens = scan.file.tokens
    for start in tokens.find_all(pattern.words[0]):
        match = match_at(tokens, start, pattern.words)
        if not match or tokens[start - 1] not in ("", ";", "{", "}", END_OF_DIRECTIVE):
            continue
        block = tokens.find_opener(start, "{")
        end = len(tokens.words) if block is None else tokens.find_closer(block) or start
        name = tokens[match.captures["$NAME"][0]]
        uses = [at for at in range(match.tokens.stop, end) if tokens[at] == name]
        if all(scan.is_handled(tokens.starts[at]) for at in uses):
            edits = rewrite(scan.file, match, "")
            scan.add(rule, library, tokens.starts[start], rule.gone, edits=edits)


def find_member_uses(
    scan: FileScan, member: str, returned_by: tuple[str, ...] = ()
) -> Iterator[tuple[range, int]]:
    """Yield the object and the member's token wherever `Type.member` is certainly meant."""
    kind, _, name = member.partition(".")
    if name not in scan.words or scan.words.isdisjoint((kind, *returned_by)):
        return
    tokens = scan.file.tokens
    for index in tokens.find_all(name):
        if tokens[index - 1] not in (".", "->") or index < 2:
            continue
        last = index - 2
        operand = range(tokens.find_operand_start(last), index - 1)
        if tokens[last] == ")":
            opener = tokens.find_opener(last, "(") or 0
            is_cast = tokens.words[opener + 1 : opener + 3] == ["(", kind]
            fits = tokens[opener - 1] in returned_by or (is_cast and opener == operand.start)
        elif len(operand) > 1:
            fits = tokens[last] in returned_by and tokens[last - 1] == "->"
        else:
            fits = _find_declared_type(scan, last) == kind
        if fits:
            yield operand, index


def _find_declared_type(scan: FileScan, use: int) -> str:
    """Return the type in the nearest declaration of a variable before its use, or ""."""
    tokens = scan.file.tokens
    for at in range(use - 1, 0, -1):
        if tokens[at] == tokens[use] and tokens[at + 1] in (";", ",", ")", "=", "{"):
            before = at - 1
            while tokens[before] in ("*", "&", "const"):
                before -= 1
            # In `T *a, *b`, the type of `b` is at the start of the statement.
            while (
                tokens[before] == "," and tokens[before + 1] == "*" and is_name(tokens[before - 1])
            ):
                before -= 2
                while tokens[before] == "*":
                    before -= 1
            if is_name(tokens[before]):
                return tokens[before]
    return ""


def _rewrite_member(
    scan: FileScan, library: Library, rule: PortRule, member: str, template: str
) -> None:
    for operand, index in find_member_uses(scan, member, tuple(rule.returned_by)):
        if not scan.applies(rule, library):
            return
        tokens = scan.file.tokens
        edits = rewrite(
            scan.file, Match(range(operand.start, index + 1), {"$object": operand}), template
        )
        takes_address = tokens[operand.start - 1] == "&" and tokens[index + 1] != "->"
        if (
            _CHANGES_A_VALUE.fullmatch(tokens[index + 1])
            or takes_address
            or tokens[index - 1] == "."
        ):
            edits = []
        scan.add(rule, library, tokens.starts[index], member, template.partition("(")[0], edits)


def _check_dispatch(scan: FileScan, library: Library, rule: PortRule) -> None:
    if "type" not in scan.words or not scan.applies(rule, library):
        return
    macros = {word for word in scan.words if _DISPATCH.fullmatch(word)}
    macros = {name for name in macros if not scan.is_own(name)} | _find_forwarders(scan)
    if macros.isdisjoint(scan.words):
        return
    tokens = scan.file.tokens
    for index in (at for at, word in enumerate(tokens.words) if word in macros):
        for argument in tokens.list_arguments(index + 1):
            words = tokens.words[argument.start : argument.stop]
            if len(words) > 4 and words[-3:] == ["type", "(", ")"] and words[-4] in (".", "->"):
                at = argument.stop - 3
                edit = Edit(tokens.starts[at], tokens.get_end(at), "scalar_type")
                if not _is_tensor(scan, at - 2):
                    continue
            elif len(words) == 1 and _holds_type(scan, at := argument.start):
                edit = Edit(tokens.get_end(at), tokens.get_end(at), ".scalarType()")
            else:
                continue
            scan.add(rule, library, edit.start, "AT_DISPATCH on .type()", ".scalar_type()", [edit])


def _find_forwarders(scan: FileScan) -> set[str]:
    """Return the project's macros that pass an argument to torch as the type, and only so."""
    found = set()
    for file in (each for each in scan.companions if "DISPATCH" in each.source.text):
        for macro in file.definitions:
            body = file.code[macro.start : macro.end]
            for name in filter(str.isidentifier, macro.parameters[:3]):
                passed = (
                    rf"AT_DISPATCH_\w+\s*\((?:[\w\s:]+,)*?\s*{name}\s*,|scalar_type\(\s*{name}\s*\)"
                )
                if re.search(passed, body) and not re.search(rf"\b{name}\s*\.", body):
                    found.add(macro.name)
    return found


def _is_tensor(scan: FileScan, receiver: int) -> bool:
    """Any object with a `type()` is a tensor, unless the project has such a method itself."""
    if not scan.is_own("type"):
        return True
    kind = _find_declared_type(scan, receiver)
    return kind in ("Tensor", "Variable") or not kind or not scan.is_own(kind)


def _holds_type(scan: FileScan, use: int) -> bool:
    """Return whether the variable was last assigned the `.type()` of a tensor."""
    tokens = scan.file.tokens
    for at in range(use - 1, 0, -1):
        if tokens[at] == tokens[use] and tokens[at + 1] == "=":
            end = tokens.skip_expression(at + 2)
            is_type = tokens.words[end - 4 : end] == [".", "type", "(", ")"]
            declared = _find_declared_type(scan, use) in ("auto", "DeprecatedTypeProperties")
            return is_type and declared and _is_tensor(scan, end - 5)
    return False


def _guard_definition(
    scan: FileScan, library: Library, rule: PortRule, text: str, condition: str
) -> None:
    """Put the project's own function, which starts as `text` does, under an `#if`."""
    words = split_words(text)
    kind, name = words[:2]
    if name not in scan.words or not scan.applies(rule, library):
        return
    tokens, source = scan.file.tokens, scan.file.source
    for index in tokens.find_all(name):
        head = match_at(tokens, index - 1, words)
        last = head and tokens.find_closer(head.tokens[-1])
        block = tokens.find_opener(index, "{") if last else 0
        # In a namespace, it only hides the library's function.
        if not last or block is not None or scan.file.find_macro_around(tokens.starts[index]):
            continue
        first = index - 1
        while is_name(tokens[first - 1]):
            first -= 1
        edits = [
            source.insert_line(source.find_line_start(tokens.starts[first]), f"#if {condition}"),
            source.insert_line(source.find_next_line(tokens.starts[last]), "#endif"),
        ]
        scan.add(rule, library, tokens.starts[index], f"{name} for {kind}", edits=edits)
