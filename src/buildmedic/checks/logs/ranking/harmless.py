"""Mark the errors that a build survived: probes, ignored tasks and retries that worked."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from buildmedic.checks.logs.ranking.cases import refine
from buildmedic.checks.logs.ranking.harmless_reasons import Harmless, Reason
from buildmedic.checks.logs.ranking.hits import Build, Hit
from buildmedic.logs import outline
from buildmedic.logs.readers import Message
from buildmedic.logs.readers.wrapper_errors import SERVICES
from buildmedic.tools.front_ends import FRONT_ENDS
from buildmedic.tools.front_ends.base import FrontEnd

_PROBE_FILE = (
    r"(?i)(?:^|[/\\ ])(?:conftest|_configtest|cmTC_|CheckIncludeFile|CheckSymbolExists|testfile\.c"
    r"|flagcheck|(?:check|probe|have|test)_?\w{0,30}\.(?:c|cc|cpp|o)\b(?=.*(?:tmp|temp))"
    r"|(?:tmp|temp)[/\\](?!pip-|\.tmp|build|cc\w{6}\.)[\w-]*(?:tmp|test|check|probe"
    r"|_\w{8})[\w-]*[/\\.]\S*[co]p*\b)"
)
_RETRY = (
    r"(?i)\bretry(?:ing)?\b|\btrying again\b|\battempt \d+ (?:of \d+ )?failed|\bback(?:ing)? off\b"
)
_GIVING_UP = (
    r"(?i)giving up|max(?:imum)? retries|(?:and|then|please|to) retry|after \d+ (?:retries"
    r"|attempts)|--retry"
)
_IGNORED_BY_MAKE = r"make\S{0,20}: (?:\*\*\* )?\[.+\] .*\(ignored\)"


class HarmlessRange(NamedTuple):
    lines: range
    reason: Harmless
    covers_suspects: bool = False
    """These lines do not affect the product either, so even a skipped extension is ignored."""


def mark_harmless(build: Build, exit_status: int | None) -> None:
    # For each line, the first reason to ignore an error there, and a skipped extension.
    for_errors: list[Harmless | None] = [None] * len(build.lines)
    for_suspects = for_errors.copy()
    for lines, reason, covers_suspects in reversed(list(_find_ranges(build, exit_status))):
        span = slice(max(0, lines.start), lines.stop)
        for_errors[span] = [reason] * len(for_errors[span])
        if covers_suspects:
            for_suspects[span] = for_errors[span]
    for hit in build.hits:
        reasons = for_suspects if hit.role in ("suspect", "warning") else for_errors
        hit.harmless = hit.harmless or _check_hit(build, hit) or reasons[hit.line]
    build.relays = [relay for relay in build.relays if not for_errors[relay.line]]
    # collect2 only repeats the linker's error, so it is as harmless as that is.
    known = {hit.line + 1 for hit in build.hits if hit.role == "harmless"}
    build.relays = [
        relay for relay in build.relays if relay.tool != "ld" or relay.line not in known
    ]
    _mark_probes(build)
    _mark_before_success(build)
    # Advisers cost time, so only the hits that are left get theirs.
    for hit in refine(build):
        hit.harmless = _check_hit(build, hit)


def _check_hit(build: Build, hit: Hit) -> Harmless | None:
    if ignored := build.catalog.ignored.intersection(hit.names):
        return Harmless(Reason.IGNORED_PROBLEM, name=min(ignored))
    if hit.kind != "test" and hit.line in build.discounted:
        return build.discounted[hit.line]
    if hit.role == "harmless":
        return Harmless(Reason.KNOWN_HARMLESS, name=hit.names[-1])
    if hit.follows == "ignored":
        return Harmless(Reason.IGNORED_BY_PYTHON)
    return None


def _find_ranges(build: Build, exit_status: int | None) -> Iterator[HarmlessRange]:
    lines = build.lines
    yield from _find_passed_steps(build)
    yield from _find_retries(build)
    for index, _ in lines.search(_IGNORED_BY_MAKE, "(ignored)"):
        # Make echoes a recipe's line, which then fails: its output is the few lines above.
        yield HarmlessRange(range(index - 2, index + 1), Harmless(Reason.IGNORED_BY_MAKE))
    yield from _find_uv_debug_lines(build)
    # In config.log, only the last check can have stopped the script.
    checks = lines.search(r"^configure:\d+: checking ", ": checking ")
    for (start, _), (end, _) in pairwise(checks):
        yield HarmlessRange(range(start, end), Harmless(Reason.CONFIGURE_CHECK))
    cleanings = lines.find("Running setup.py clean for ")
    for end in lines.find("Failed cleaning build dir") if cleanings else ():
        if at := bisect_left(cleanings, end):
            yield HarmlessRange(range(cleanings[at - 1], end + 1), Harmless(Reason.CLEANING_UP))
    for script in outline.find_pip_scripts(lines):
        yield HarmlessRange(script, Harmless(Reason.PIP_SCRIPT), True)
    for start, line, tool in build.successes:
        if tool == "job" and not (build.relays and build.relays[-1].line > line):
            yield HarmlessRange(range(line), Harmless(Reason.JOB_SUCCEEDED, build.number(line)))
        elif start < line:
            what = "configuring" if tool == "configure" else tool
            yield HarmlessRange(
                range(start, line), Harmless(Reason.TOOL_SUCCEEDED, build.number(line), what)
            )
    if exit_status == 0:
        yield HarmlessRange(range(len(lines)), Harmless(Reason.EXIT_ZERO))


def _find_uv_debug_lines(build: Build) -> Iterator[HarmlessRange]:
    """Yield uv's DEBUG copy of a build's output, which it prints again if the build fails."""
    lines = build.lines
    if repeats := [*lines.find("[stdout]"), *lines.find("[stderr]")]:
        last = max(repeats)
        for at in lines.find("DEBUG "):
            if at < last and lines.plain[at].startswith("DEBUG "):
                yield HarmlessRange(range(at, at + 1), Harmless(Reason.REPEATED_BY_UV), True)


def _find_passed_steps(build: Build) -> Iterator[HarmlessRange]:
    for runner, noun in (("ci", "step"), ("ansible", "task")):
        steps = [step for step in build.steps if step.runner == runner]
        failed = any(step.failed and not step.ignored for step in steps)
        for step in steps:
            span = range(step.start, step.end)
            if step.ignored:
                yield HarmlessRange(span, Harmless(Reason.STEP_IGNORED, name=noun), True)
            elif not step.failed and (failed or step is not steps[-1]):
                yield HarmlessRange(span, Harmless(Reason.STEP_PASSED, name=noun))
            elif script := outline.find_step_script(build.lines, step):
                yield HarmlessRange(script, Harmless(Reason.STEP_SCRIPT), True)
    for step in build.steps:
        if step.runner == "docker" and _has_finished(build, step):
            yield HarmlessRange(range(step.start, step.end), Harmless(Reason.DOCKER_STEP_DONE))
    latest: dict[str, int] = {}
    for step in reversed([step for step in build.steps if step.runner == "prompt"]):
        again = latest.setdefault(step.name, step.start)
        if again != step.start:
            reason = Harmless(Reason.RUN_AGAIN, build.number(again))
            yield HarmlessRange(range(step.start, step.end), reason, True)
        elif step.end - step.start < 3 and not any(build.lines.plain[step.start + 1 : step.end]):
            del latest[step.name]


def _has_finished(build: Build, step: outline.LogStep) -> bool:
    """BuildKit closes a good step with DONE, and the older builder with the new layer's id."""
    plain = build.lines.plain
    if plain[step.start].startswith("Step ") and not step.failed:
        return any(re.fullmatch(r"---> [0-9a-f]{12}", t) for t in plain[step.start : step.end])
    return plain[step.end - 1].startswith("DONE ")


def _find_retries(build: Build) -> Iterator[HarmlessRange]:
    """Yield the failures that were retried within their step, and then succeeded."""
    words = ("etry", "ETRY", "rying again", "ttempt ", " off")
    notices = [
        index
        for index, found in build.lines.search(_RETRY, *words)
        if not re.search(_GIVING_UP, found.string) and len(found.string) < 400
    ]
    relays = [relay for relay in build.relays if relay.tool not in SERVICES]
    relay_lines = [relay.line for relay in relays]
    steps = [0, *(step.start for step in build.steps if step.runner != "prompt")]
    ends = (s.line + 1 for s in build.successes if not build.lines.indent(s.line))
    starts = sorted({0, *ends, *(step.start for step in build.steps)})
    floor = 0
    for _, line, tool in build.successes:
        floor = max(floor, steps[bisect_right(steps, line) - 1])
        failures = relays[bisect_left(relay_lines, floor) : bisect_left(relay_lines, line)]
        if not failures or tool in ("setuptools", "job"):
            continue
        last = failures[-1].line
        announced = bisect_left(notices, last - 2) < bisect_left(notices, min(line, last + 10))
        if (announced and tool != "configure") or _repeats_failed_work(
            tool, build.lines.plain[line], failures
        ):
            start = starts[bisect_right(starts, failures[0].line) - 1]
            reason = Harmless(Reason.RETRY_SUCCEEDED, build.number(line))
            yield HarmlessRange(range(start, line), reason)
            floor = line


def _repeats_failed_work(tool: str, success: str, failures: list[Message]) -> bool:
    tools = {relay.tool for relay in failures}
    if pattern := FRONT_ENDS.get(tool, FrontEnd).failed_package:
        texts = " ".join(relay.text for relay in failures if relay.tool == tool)
        done = re.sub(r"[-_.]", "-", success.lower())
        names = [re.sub(r"[-_.]", "-", name.lower()) for name in re.findall(pattern, texts)]
        return bool(names) and all(
            re.search(rf" {re.escape(n)}(?:-\d|[ :]|$)", done) for n in names
        )
    return tool == "configure" and tools == {"cmake"} and success.startswith("--")


def _mark_probes(build: Build) -> None:
    """Mark the compiler errors of the small test programs that a setup script tries."""
    live = [hit for hit in build.hits if not hit.harmless and hit.kind in ("compile", "link")]
    if not live:
        return
    going_on = build.lines.search(
        r"^building '\S+' extension|^running build", "building '", "running build"
    )
    later_work = [index for index, _ in going_on]
    stops = [relay.line for relay in build.relays if relay.tool not in ("", "ld")]
    real = [hit for hit in live if not re.search(_PROBE_FILE, _get_path_text(build, hit))]
    checks = [index for index, _ in build.lines.search(r"^[Cc]hecking ", "hecking ")]
    for hit in live[:500]:
        stop = next((line for line in stops if line > hit.line), len(build.lines))
        started = any(
            line < hit.line and build.lines.plain[line].startswith("FAILED") for line in stops
        )
        if hit not in real[:500] and (real and real[-1].line > hit.line):
            hit.harmless = Harmless(Reason.PROBE)
        elif started:
            continue
        elif 0 < (at := bisect_left(checks, hit.line)) < len(checks) and checks[at] < stop:
            hit.harmless = Harmless(Reason.CONFIGURE_CHECK)
        elif any(hit.line < line < stop for line in later_work):
            hit.harmless = Harmless(Reason.BUILD_CONTINUED)


def _get_path_text(build: Build, hit: Hit) -> str:
    if hit.location:
        return hit.location.path
    return " ".join(text[:300] for text in build.lines.plain[max(0, hit.line - 1) : hit.line + 1])


def _mark_before_success(build: Build) -> None:
    """If no tool reports a failure, mark the ordinary errors that come before a success."""
    finished = [success.line for success in build.successes if success.tool != "configure"]
    if build.relays or not finished:
        return
    for hit in build.hits:
        grave = hit.kind == "crash" or (
            hit.kind == "exception" and hit.rule and not hit.problem.general
        )
        lasting = hit.role in ("suspect", "warning") or hit.kind in ("test", "prose")
        if hit.line < finished[-1] and not (hit.harmless or grave or lasting):
            hit.harmless = Harmless(Reason.NO_FAILURE_REPORTED, build.number(finished[-1]))
