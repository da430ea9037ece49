"""Choose the root cause among the remaining errors, and the failures independent of it."""

import re
from bisect import bisect_left, bisect_right
from itertools import pairwise
from typing import NamedTuple

from buildmedic.checks.logs.ranking.distances import (
    ADJACENT,
    CAPTURED_OUTPUT,
    ONE_FAILURE,
    PRELUDE,
    QUIET,
)
from buildmedic.checks.logs.ranking.harmless_reasons import Harmless, Reason
from buildmedic.checks.logs.ranking.hits import Build, Hit
from buildmedic.logs.readers.line_kind import classify_line
from buildmedic.logs.readers.wrapper_errors import SERVICES
from buildmedic.model import Confidence
from buildmedic.tools.front_ends import FRONT_ENDS

MOST_FINDINGS = 20

_BUILD_KINDS = ("compile", "link", "configure", "build")
_DEFINITE_KINDS = (*_BUILD_KINDS, "lint", "exception", "crash", "test")
_BUILDERS = ("make", "ninja", "bazel", "msbuild", "cargo", "pip", "uv", "setuptools")
_VAGUE = r"^[\w.]+: .{0,120}\bfailed[.!]?$|(?i:see (?:the )?(?:root cause|errors?|output) above)"
_PROBLEM_WORDS = r"(?i)\b(?:not found|unable to|can(?:no|')t|could not|no such file|denied)\b"
_CONTROL_FLOW = (
    "KeyError",
    "AttributeError",
    "IndexError",
    "StopIteration",
    "TypeError",
    "ValueError",
)


class Root(NamedTuple):
    hit: Hit
    at_most: Confidence = "confirmed"
    """The highest confidence that the ranking allows."""


def choose_root(build: Build) -> Root | None:
    errors = [h for h in build.hits if not h.harmless and h.is_error]
    errors = _drop_handled(build, errors)
    final = _find_fatal(build, errors)
    firm = [
        hit for hit in errors if hit.kind in _DEFINITE_KINDS or (hit.rule and hit.kind == "output")
    ]
    loose = [hit for hit in errors if hit.kind == "loose"]
    known_loose = [hit for hit in loose if hit.rule and hit in final]
    if candidates := [hit for hit in firm if hit in final]:
        root = _prefer_shell_error(build, _choose_earliest(build, candidates), known_loose)
    elif known_loose:
        root = Root(_choose_earliest(build, known_loose))
    elif stated := _find_relayed_error(build, [hit for hit in loose if hit in final]):
        root = Root(stated, "likely" if _is_self_contained(build, stated) else "possible")
    elif firm and not any(build.lines[hit.line].flagged for hit in loose):
        root = _choose_last_error(build, firm)
    else:
        return None
    if root.hit.kind == "exception" and not root.hit.rule:
        root = _prefer_earlier_warning(build, root)
    if not root.hit.rule and re.search(_VAGUE, root.hit.message):
        _record_decision(build, root.hit, "says that something failed, but not why")
        root = Root(root.hit, "possible")
    elif root.hit.kind in ("exception", "crash") and not _is_self_contained(build, root.hit):
        root = Root(root.hit, "possible")
    return _follow_explanations(build, root)


def _prefer_earlier_warning(build: Build, root: Root) -> Root:
    """Blame an earlier warning when an unexplained exception follows it."""
    message = root.hit.message
    for hit in build.hits:
        if hit.harmless or not hit.rule or not 0 < root.hit.start - hit.line <= PRELUDE:
            continue
        subject = hit.identity[1]
        if hit.role == "warning" and len(subject) > 2 and subject in message:
            _record_decision(build, hit, "names what the later exception cannot find")
            return Root(hit, "likely")
        tripped = message.startswith(("AssertionError", "IndexError", "ValueError"))
        if tripped and (hit.is_error or "step-failed" in hit.explains):
            _record_decision(
                build, hit, "comes just before an exception that has no other explanation"
            )
            return Root(hit, "possible")
    return root


def _is_self_contained(build: Build, hit: Hit) -> bool:
    """Return False if an unrecognised error may only result from a message just before it."""
    if hit.rule:
        return True
    relays = {relay.line for relay in build.all_relays}
    for at in range(max(0, hit.start - PRELUDE), hit.start):
        complains = at not in relays and re.search(_PROBLEM_WORDS, build.lines.plain[at][:1000])
        if complains and classify_line(build.lines, at) == "output":
            _record_decision(build, hit, f"may only follow from what line {build.number(at)} says")
            return False
    return True


def _record_decision(build: Build, hit: Hit, reason: str) -> None:
    build.decisions.append(f"Line {build.number(hit.line)} ({hit.names[-1]}) {reason}.")


def _drop_handled(build: Build, errors: list[Hit]) -> list[Hit]:
    """Drop a chained exception that the code expected. Otherwise the first is the cause."""
    exceptions = [hit for hit in errors if hit.kind == "exception"]
    for first, second in pairwise(exceptions):
        if second.follows != "handling" or first.start == second.start or first.rule:
            continue
        if second.rule or first.message.startswith(_CONTROL_FLOW):
            first.harmless = Harmless(Reason.HANDLED, build.number(second.line))
    return [hit for hit in errors if not hit.harmless]


def _group_nearby(build: Build, errors: list[Hit]) -> list[tuple[list[Hit], bool]]:
    """Group errors and relays that are close together, and say whether each group has a relay."""
    events: list[tuple[int, int, Hit | None]] = [(r.start, r.end, None) for r in build.relays]
    events += [(hit.start, hit.end, hit) for hit in errors if hit.kind not in ("prose", "remark")]
    bursts: list[tuple[list[Hit], bool]] = []
    reach = None
    for start, end, hit in sorted(events, key=lambda event: event[0]):
        if reach is None or build.distance(reach, start) > QUIET:
            bursts.append(([], False))
        if hit:
            bursts[-1][0].append(hit)
        else:
            bursts[-1] = (bursts[-1][0], True)
        reach = max(end, reach or 0)
    return bursts


def _find_fatal(build: Build, errors: list[Hit]) -> set[Hit]:
    bursts = _group_nearby(build, errors)
    final = {hit for hits, relayed in bursts if relayed for hit in hits}
    if bursts and (not build.relays or any(hit.kind in _DEFINITE_KINDS for hit in bursts[-1][0])):
        final.update(bursts[-1][0])
    # A parallel build goes on long after a compiler has failed, and tests go on after a failure.
    builders = [relay.line for relay in build.relays if relay.tool in _BUILDERS]
    final.update(
        hit for hit in errors if hit.kind in _BUILD_KINDS and (builders or not build.relays)
    )
    final.update(hit for hit in errors if hit.kind in ("test", "lint"))
    return final


def _choose_earliest(build: Build, candidates: list[Hit]) -> Hit:
    if any(hit.kind == "test" for hit in candidates):
        candidates = [h for h in candidates if h.kind in (*_BUILD_KINDS, "test") or _is_exact(h)]
    first = candidates[0]
    if later := _find_error_after_recovery(build, first, candidates):
        _record_decision(
            build, first, f"did not stop the build, unlike line {build.number(later.line)}"
        )
        return later
    if first.role == "symptom" or (first.kind == "crash" and not first.rule):
        for hit in candidates[1:]:
            informative = (hit.rule and hit.role == "cause") or hit.kind in ("compile", "link")
            if informative and build.distance(first.end, hit.start) <= QUIET:
                _record_decision(
                    build, first, f"is a symptom, and line {build.number(hit.line)} gives a cause"
                )
                return hit
    _record_decision(build, first, "is the earliest error that leads to the failure")
    return first


def _find_error_after_recovery(build: Build, first: Hit, candidates: list[Hit]) -> Hit | None:
    """Pass over a failed download, if a tool then succeeded and the next error lacks no file."""
    later = next((hit for hit in candidates if hit.problem.topic != "network"), None)
    if not later or later is first or not _is_exact(later) or later.problem.missing:
        return None
    between = range(first.line, later.line)
    went_on = any(success.line in between for success in build.successes)
    stopped = any(relay.line in between for relay in build.relays if relay.tool != "ninja")
    return later if went_on and not stopped else None


def _is_exact(hit: Hit) -> bool:
    return bool(hit.rule) and not hit.problem.general and hit.role == "cause"


def _prefer_shell_error(build: Build, hit: Hit, loose: list[Hit]) -> Root:
    """Prefer a shell error just before `hit`, if something connects it with the failure."""
    for prelude in loose:
        if prelude.line > hit.line:
            if hit.role == "symptom" and prelude.role == "cause":
                return Root(prelude)
            break
        if prelude.role == "symptom" and hit.role == "cause":
            continue
        stopped = any(
            0 < r.line - prelude.line <= ADJACENT and r.line < hit.line for r in build.relays
        )
        # setuptools stops with this line. uv shows it apart from the traceback that follows.
        gave_up = build.lines.plain[prelude.line].startswith("error: command '")
        stopped = stopped or (gave_up and hit.kind == "exception" and not hit.rule)
        name = prelude.identity[1]
        told = " ".join(build.lines.plain[hit.start : hit.end + 1]).lower()
        named = len(name) > 2 and re.search(rf"(?<![a-z]){re.escape(name.lower())}(?![a-z])", told)
        if stopped or (named and hit.kind not in ("compile", "link")):
            _record_decision(
                build,
                prelude,
                "stopped the build" if stopped else "names what the later error cannot find",
            )
            return Root(prelude)
        close = hit.kind != "compile" and build.distance(prelude.line, hit.start) < PRELUDE
        unexplained = not hit.rule or hit.role == "symptom" or prelude.tool != "sh"
        if close and unexplained and not _is_exact(hit):
            _record_decision(
                build, prelude, "comes just before an error that has no other explanation"
            )
            return Root(prelude, "likely")
    return Root(hit)


def _find_relayed_error(build: Build, loose: list[Hit]) -> Hit | None:
    """Return a plain `error: ...` if a build tool reports the failure close to it."""
    for relay in build.relays:
        if relay.tool in (*SERVICES, ""):
            continue
        # pip, uv and Ansible announce the failure first, and then show the output.
        announces = relay.tool in (*FRONT_ENDS, "uv", "ansible")
        reach = CAPTURED_OUTPUT if announces else ONE_FAILURE
        near = [hit for hit in loose if -ONE_FAILURE <= hit.line - relay.line <= reach]
        if near:
            stated = [hit for hit in near if hit.tool != "sh"] or near
            last = [hit for hit in stated if stated[-1].line - hit.line <= ONE_FAILURE]
            _record_decision(build, last[0], f"is the error that {relay.tool} passes on")
            return last[0]
    return None


def _choose_last_error(build: Build, firm: list[Hit]) -> Root:
    hits, _ = next(burst for burst in reversed(_group_nearby(build, firm)) if burst[0])
    hit = _choose_earliest(build, hits)
    _record_decision(
        build, hit, "is the last known error, though the job printed much more after it"
    )
    return Root(hit, "likely" if _is_exact(hit) else "possible")


def _follow_explanations(build: Build, root: Root) -> Root:
    """Follow the catalog's `explains` links, such as from a truncated object to a full disk."""
    explainers = [hit for hit in build.hits if hit.explains and not hit.harmless]
    explainers = [hit for hit in explainers if hit.kind != "prose"]
    seen = {root.hit.names[-1]}
    while explainer := next(
        (h for h in explainers if h.names[-1] not in seen and explains(h, root.hit)), None
    ):
        _record_decision(
            build, explainer, f"explains line {build.number(root.hit.line)} ({root.hit.names[-1]})"
        )
        seen.add(explainer.names[-1])
        stated = explainer.role == "cause" and explainer.kind not in ("warning", "remark")
        root = Root(explainer, root.at_most if stated or root.at_most == "possible" else "likely")
    return root


def explains(cause: Hit, effect: Hit) -> bool:
    names = cause.explains
    if not names.isdisjoint(effect.names):
        # An unrecognised error that came first stays the root, unless both are of one moment.
        at_once = cause.role == "cause" and cause.line - effect.line < ONE_FAILURE
        return cause.line < effect.line or bool(effect.rule) or at_once
    return "*" in names and cause.line < effect.line


def find_independent(build: Build, root: Hit) -> list[Hit]:
    """Return the first error of each other failed compile, link, step or group of tests."""
    errors = [hit for hit in build.hits if not hit.harmless and hit.role == "cause"]
    edges = sorted({relay.line for relay in build.relays if relay.tool in _BUILDERS})
    steps = sorted(step.start for step in build.steps)
    chosen, units = [root], {(bisect_left(edges, root.line), bisect_right(steps, root.line))}
    for hit in errors:
        unit = (bisect_left(edges, hit.line), bisect_right(steps, hit.line))
        if hit.kind not in _DEFINITE_KINDS or len(chosen) >= MOST_FINDINGS:
            continue
        first_of_its_unit = unit not in units
        units.add(unit)
        own_step = all(bisect_right(steps, other.line) != unit[1] for other in chosen)
        if hit.kind == "test":
            apart = root.kind == "test" or own_step
        elif hit.kind in ("compile", "link", "configure"):
            missing_object = re.search(r"\.(?:o|obj)'?: No such file", build.lines.plain[hit.line])
            apart = first_of_its_unit and not missing_object and hit.kind != "configure"
            apart = apart or own_step
        else:
            apart = own_step and (hit.kind == "lint" or (_is_exact(hit) and hit.line < root.line))
        if apart and not any(hit.identity == o.identity or explains(o, hit) for o in chosen):
            _record_decision(build, hit, "failed separately, so it is shown too")
            chosen.append(hit)
    return chosen[1:]
