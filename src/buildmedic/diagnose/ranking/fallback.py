"""When no reader knows the failure: the likeliest line of the output, or that there is none."""

import re

from buildmedic.diagnose.ranking.choice import QUIET_LINES
from buildmedic.diagnose.ranking.harmless import pip_scripts
from buildmedic.diagnose.ranking.hits import Build, Hit
from buildmedic.logs.readers import Message
from buildmedic.logs.readers.voices import voice

_WRAPPERS = ("ci", "jenkins", "docker", "ansible", "")
# Where each tool, innermost first, keeps the output that this log lacks.
_WHERE = {
    "cmake": "Look above this part for `CMake Error`, or in CMakeFiles/CMakeConfigureLog.yaml "
    "(CMakeError.log before CMake 3.26)",
    "ninja": "Get the lines after the first `FAILED:`; `ninja -j1` puts them at the end",
    "make": "Get the lines before the first `make: ***`, with standard error (2>&1); "
    "`make -j1` puts them at the end",
    "msbuild": "Rerun with -verbosity:normal, and get the lines before the first `error MSB`",
    "cargo": "Get the first `error` that cargo printed; `cargo build -vv` shows build scripts too",
    "bazel": "Rerun with --verbose_failures, and get the lines after the first `ERROR:`",
    "ld": "Get the linker's own lines, which stand just above this one",
    "setuptools": "Get the compiler's own lines, further up; save them with 2>&1, as they go to "
    "standard error",
    "pip": "Rerun pip with -v, and save everything: pip install -v ... > build.log 2>&1",
    "uv": "Rerun uv with -v, and save standard error too (2>&1)",
    "conda-build": "Get the whole output of conda-build, from `BUILD START`",
    "rpmbuild": "Get the whole build.log, from the `Executing(%build)` line",
    "ctest": "Rerun with --output-on-failure, or get Testing/Temporary/LastTest.log",
    "docker": "Rerun with --progress=plain, which keeps each step's output",
    "ansible": "Rerun with -v, and without no_log, to get the task's stdout and stderr",
}
_WHOLE_LOG = "Get the whole log, standard error included (2>&1)"

# From the most telling kind of line to the least.
_FAILURE_MARK = r"^\W{0,6}(?:FAIL(?:ED|URE)?\b|not ok \d)|\b(?:FAILED|FAILURE:.*)$|TEST FAILURE"
_ERROR_WORD = (
    r"(?:\b[Ee]rror|\wError|ERROR|\bfatal|FATAL|\bpanic)\b(?: \w+\d)?[:\]]|\berror +[A-Z]|^Error \("
)
_TROUBLE_WORD = (
    r"(?i)\b(?:errors?|fail(?:ed|ure|s)?|denied|refus\w+|not found|cannot|can't|unable|timed out"
    r"|invalid|missing|exceed\w*|HTTP [45]\d\d|could not|couldn't|(?:need to|must|please) install"
    r"|must be installed|(?:is|are) required)\b"
)
_ALARM = r"\bFAIL(?:ED|URE)?\b|^Error\b|\) failed[,.!]|\blimit exceeded"
_BOILERPLATE = (
    r"(?i)^(?:##\[|\[command\]|\++ |\$ |section_|travis_|[\W_]*$|at |Cleaning up|Post job)"
    r"|exit(?:ed with)? (?:code|status)|\b0 (?:errors?|fail\w+)|\b(?:errors?|fail\w+)\W+0\b"
    r"|\bwarn(?:ing)?\b"
    r"|^(?:cache|compil\w+|non-cache\w*) .* \d+$|^info |--[\w-]*(?:error|fail)|[✓✔]|\.\.\. ok$"
    r"|^note: |^DEBUG |see above|^Failed to build \S+$"
)


def last_resort(build: Build) -> Hit:
    """For a build that failed, with no error that a reader or rule can vouch for."""
    relays = build.relays
    known_tools = [relay for relay in relays if relay.tool not in _WRAPPERS]
    line = _likeliest_line(build, guess_freely=not known_tools)
    if line is not None:
        build.decisions.append(
            f"No known tool's error stands, so line {build.number(line)} is a guess."
        )
        values = {"message": build.lines.plain[line]}
        return Hit(line, line, line, "loose", build.catalog["step-failed"], values)
    build.decisions.append("Only lines that pass a failure on are left, so the cause is not here.")
    tools = {relay.tool for relay in relays}
    where = next((text for tool, text in _WHERE.items() if tool in tools), _WHOLE_LOG)
    line = (known_tools or relays)[0].line if relays else _last_line(build)
    values = {"message": build.lines.plain[line], "where": where}
    return Hit(line, line, line, "loose", build.catalog["cause-not-in-log"], values)


def odd_line(build: Build) -> int | None:
    """In a log with no known failure or ending, a line that a person would stop at."""
    after = build.successes[-1].line if build.successes else -1
    harmless = {hit.line for hit in build.hits if hit.harmless}
    for at in range(max(after + 1, len(build.lines) - 200), len(build.lines)):
        text = build.lines.plain[at][:1000]
        if at not in harmless and re.search(_ALARM, text) and voice(build.lines, at) == "output":
            return at
    return None


def _last_line(build: Build) -> int:
    return max((at for at, text in enumerate(build.lines.plain) if text), default=0)


def _failed_output(build: Build) -> range:
    """From the start of the step that failed to the first line that reports it."""
    closing: list[Message] = [
        r for r in build.relays if r.tool in ("ci", "jenkins")
    ] or build.relays[-1:]
    failed = [step for step in build.steps if step.failed and not step.ignored]
    start, end = (failed[0].start, failed[0].end) if failed else (0, len(build.lines))
    if build.lines.plain[start].startswith("##[group]Run "):
        ends = (at for at in range(start, end) if build.lines.plain[at].startswith("##[endgroup]"))
        start = next(ends, start)
    stops = [
        relay.line for relay in closing if start <= relay.line < end and relay.tool != "ansible"
    ]
    return range(start + bool(failed and failed[0].name), stops[0] if stops else end)


def _likeliest_line(build: Build, guess_freely: bool) -> int | None:
    output, plain = _failed_output(build), build.lines.plain
    spoken_for = {relay.line for relay in build.all_relays} | build.discounted.keys()
    spoken_for.update(hit.line for hit in build.hits if hit.harmless or hit.kind == "prose")
    for relay in build.all_relays:
        spoken_for.update(range(relay.start, relay.line))
    spoken_for.update(*pip_scripts(build))

    def matching(pattern: str, lines: range) -> list[int]:
        return [
            at
            for at in lines
            if at not in spoken_for
            and len(plain[at]) < 1000
            and re.search(pattern, plain[at])
            and not re.search(_BOILERPLATE, plain[at])
        ]

    tail = output[-QUIET_LINES:]
    loose = [
        h.line for h in build.hits if h.kind == "loose" and not h.harmless and h.line in output
    ]
    if not guess_freely:
        troubled = [
            at for at in matching(_TROUBLE_WORD, tail) if voice(build.lines, at) == "output"
        ]
        marked = matching(_FAILURE_MARK, output[-20_000:])
        return next(iter(marked + matching(_ERROR_WORD, tail) + loose[-1:] + troubled), None)
    flagged = [at for at in loose if build.lines[at].flagged]
    for found in (
        matching(_FAILURE_MARK, output[-20_000:]),
        flagged,
        [at for at in matching(r"\w", tail[-12:]) if at in loose],
        matching(_ERROR_WORD, tail),
        matching(_TROUBLE_WORD, tail[-12:]),
        matching(_ERROR_WORD, output[-2000:]),
        matching(r"\b[Ff]ailed[.!]?$", output[-200:]),
    ):
        if found:
            return found[0]
    last = matching(r"\w", tail)
    if not last or not (build.steps or any(r.text.startswith("+") for r in build.relays)):
        return None
    # The last paragraph is what the step had to say, and its first line the start of that.
    while len(last) > 1 and last[-2] == last[-1] - 1 and tail.stop - last[-1] < 6:
        last.pop()
    return last[-1]
