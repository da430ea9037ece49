"""Cut a log that was flattened to one line back into lines."""

import re

from buildmedic.logs.lines import Line
from buildmedic.logs.unwrap.line_starts import CERTAIN

_LONG = 250
_ENOUGH_STARTS = 3
_SIGNS = ("rror", "ERROR", "FAIL", "fatal", "PASSED", "TASK [", "Successfully", "arning", "***")
# After these the line goes on: "ld: error: ..." and "× Building wheel for ..." are one line each.
_GOES_ON = (
    r"(?:(?<!last\))(?<!Changes)(?<!Loading)(?<!exception)(?<!occurred):|[×▶>]|fatal|\dZ|#\d+"
    r"|\d\.\d{3}|\]:|\d+/\d+|[=]{3})$"
)

_NAMES_AN_ERROR = r"(?:^| )(?:[A-Za-z]*[A-Z][A-Za-z]*|rpc|internal|syntax|lookup|compiler|parse)$"


def split(lines: list[Line]) -> list[Line]:
    alone = len(lines) < 4 and sum(bool(line.text.strip()) for line in lines) == 1
    result = []
    for line in lines:
        if alone or (len(line.text) > _LONG and any(sign in line.text for sign in _SIGNS)):
            result += _split(line, 1 if alone else _ENOUGH_STARTS)
        else:
            result.append(line)
    return result


def _split(line: Line, enough: int) -> list[Line]:
    text = line.text
    if ": " not in text and "PASSED" not in text:
        return [line]
    begin = len(text) - len(text.lstrip("` "))
    starts = [begin]
    for found in re.compile(f" (?={CERTAIN})").finditer(text, begin):
        before = text[max(starts[-1], found.start() - 200) : found.start()].rstrip()
        after = text[found.end() : found.end() + 300]
        # A short line is more likely one message, such as "curl: (22) ... returned error: 404".
        one_message = len(text) <= _LONG and re.match(
            r"(?i)(?:error|warning|note|fatal): |\w+Error", after
        )
        if before and not (one_message and len(starts) == 1) and not _continues(before, after):
            starts.append(found.end())
    if len(starts) <= enough:
        return [line]
    ends = [*starts[1:], len(text.rstrip("` ") if text.startswith("`") else text)]
    return [line.cut(a, text[a:b].rstrip()) for a, b in zip(starts, ends, strict=True)]


def _continues(before: str, after: str) -> bool:
    if re.search(r"(?:[Ii]n (?:member )?function .*|from \S+\d):$", before):
        return False
    if re.search(r"CMake Error at \S+ \(\w+\):$", before) or after.startswith("Traceback"):
        return False
    if re.match(r"[Ee]rror: |note: |fatal: ", after) and re.search(_NAMES_AN_ERROR, before[-30:]):
        return True
    if re.match(r"\S+(?::\d+|\(\d+\)): ", after) and not before.endswith(("ld:", "ERROR:", "Z")):
        return bool(re.search(r"#\d+ [\d.]+$", before))
    return bool(re.search(_GOES_ON, before[-20:]))
