"""Learn from a log itself the prefix that some runner put on its lines, and remove it."""

import re
from collections import Counter

from buildmedic.logs.lines import Line

_SAMPLE, _FEWEST, _WIDTH = 24, 5, 120
_MONTH = r"\b(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)\b"
_LEVEL = r"\b(?:DEBUG|INFO|WARN(?:ING)?|ERROR|CRITICAL|stdout|stderr)\b"
# A line's shape has one of these marks for each part that varies.
_VARYING = {"\1": r" *\d+", "\2": _MONTH, "\3": rf"{_LEVEL} *?"}
_CLOCK = "\1:\1:\1"
_END = rf"(?:[\]>|:)]| -|{_CLOCK}(?:[.,]\x01)?Z?|\x03)(?= )|^\x03:[\w.]+:"
# A tool's own way to start its lines: a location, a severity, progress, or its name.
_PART_OF_MESSAGE = (
    r"(?i)\.\w+[:(]\x01|error|warning|fatal|note:|(?<!/)\x01/(?!\x01/)|\x01%|^\s|^[-+>|]"
    r"|^[^\w\x01-\x03]*[\x01\x03]?[^\w\x01-\x03]*$"
    r"|\b(?:ld|make|ninja|configure|cc|gcc|clang|nvcc|test|ok|file|std(?:out|err)_lines)\b"
)
_LINE_START = (
    r" {2,}\S|\t|Traceback |Collecting |Building |running |-- |make\S*: |\S+:\d+:\d+: |ERROR: "
    r"|error: |\[ ?\d+[/%]|checking "
)


def strip(lines: list[Line]) -> list[Line]:
    filled = [line.text for line in lines if line.text]
    if len(filled) < _FEWEST:
        return lines
    sample = filled[:: max(1, len(filled) // _SAMPLE)]
    # Most logs end here: the lines of one prefix start with one character, or with digits.
    starts = Counter("0" if text[0].isdigit() else text[0] for text in sample)
    first, count = max(starts.items(), key=lambda start: start[1])
    if count < 0.6 * len(sample) or first.isspace() or not (shape := _find_shape(sample)):
        return lines
    pattern = "".join(_VARYING.get(mark) or re.escape(mark) for mark in shape)
    prefix = re.compile(pattern + ("" if re.fullmatch(r"\x03:[\w.]+:", shape) else "(?: |$)"))
    found = [prefix.match(line.text) for line in lines]
    rests = [each.string[each.end() :] for each in found if each]
    # Without a clock, only the start of a known line shows that the words before it are no part.
    if _CLOCK not in shape and not any(re.match(_LINE_START, rest) for rest in rests):
        return lines
    errors = {at for at, each in enumerate(found) if each and re.search("ERROR|CRIT", each[0])}
    result = []
    for at, (line, each) in enumerate(zip(lines, found, strict=True)):
        if each:
            rest = line.text[each.end() :]
            # Of a stream that is all logged as errors the level says nothing. Of one line it does.
            alone = at in errors and not errors.intersection((at - 1, at + 1))
            text = f"ERROR: {rest}" if alone and not re.search(r"(?i)error|\*\*\*", rest) else rest
            line = line.reworded(text)
        result.append(line)
    return result


def _find_shape(sample: list[str]) -> str:
    """Return the longest start that nearly all prefixed lines share."""
    counts: Counter[str] = Counter()
    for text in sample:
        shape = re.sub(_LEVEL + r"(?: +(?= ))?", "\3", text[:_WIDTH] + " ")
        shape = re.sub(_MONTH, "\2", re.sub(r" *\d+", "\1", shape))
        counts.update(shape[: end.end()] for end in re.finditer(_END, shape))
        # A message may begin with a digit, which takes the blank before it.
        ends = re.finditer(rf"(?:[\]>|)]|[^\x01]:| -|{_CLOCK})(?=\x01)", shape)
        counts.update(shape[: end.end()] for end in ends)
    usable = {s: count for s, count in counts.items() if not re.search(_PART_OF_MESSAGE, s)}
    most = max(usable.values(), default=0)
    if most < max(_FEWEST, 0.6 * len(sample)):
        return ""
    return max((shape for shape, count in usable.items() if count >= 0.95 * most), key=len)
