"""One build's lines, and each place where a reader or a rule found something."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal

from buildmedic.catalog import Catalog, Problem, Role
from buildmedic.catalog.matching import Match, match
from buildmedic.catalog.templates import fill
from buildmedic.checks.logs.advisers import Case
from buildmedic.checks.logs.ranking.harmless_reasons import Harmless
from buildmedic.checks.logs.ranking.source_paths import shorten_path
from buildmedic.logs import outline
from buildmedic.logs.circumstances import read_machine
from buildmedic.logs.facts import read_facts
from buildmedic.logs.lines import Lines
from buildmedic.logs.readers import Message, read_messages
from buildmedic.logs.readers.line_kind import classify_line
from buildmedic.logs.results import TestEntry, TestOutput, read_tests
from buildmedic.model import Location, Situation
from buildmedic.model.debug import debug
from buildmedic.model.parts import Parts

# Besides the readers' kinds: a failed test, and a line that only a rule knows, by who said it.
Kind = Literal[
    "compile", "link", "configure", "build", "lint", "exception", "crash", "loose",
    "test", "output", "warning", "remark", "prose",
]  # fmt: skip

_ERROR_ROLES = ("cause", "symptom")
_GENERIC_PROBLEMS = {
    "compile": "compile-error",
    "link": "link-error",
    "configure": "configure-error",
    "build": "build-error",
    "lint": "lint-error",
    "exception": "python-exception",
    "crash": "crash",
    "loose": "build-error",
}


class _Parts(Parts):
    message: str


@dataclass(eq=False, slots=True)
class Hit:
    """One message of a log, and the problem that it shows."""

    line: int
    start: int
    end: int
    kind: Kind
    problem: Problem
    values: dict[str, str]
    rule: Match | None = None
    tool: str = ""
    location: Location | None = None
    follows: str = ""
    tests: list[TestEntry] = field(default_factory=list)
    harmless: Harmless | None = None
    """Why it does not matter, once that is decided."""
    refined: Problem | None = None
    """The more exact problem that its adviser makes of it."""

    @property
    def role(self) -> Role:
        """The problem's role. A warning stays a warning, whatever its adviser finds."""
        own = self.problem.role
        return self.refined.role if self.refined and own in _ERROR_ROLES else own

    @property
    def message(self) -> str:
        """The error's own words, as its reader or rule captured them."""
        return _Parts(self.values).message

    @property
    def is_error(self) -> bool:
        return self.role in _ERROR_ROLES

    @property
    def is_unexplained_test(self) -> bool:
        return self.problem.id == "test-failed" and not any(t.result.message for t in self.tests)

    @property
    def names(self) -> tuple[str, ...]:
        """Its problem ids, the most exact last."""
        return (self.problem.id, self.refined.id) if self.refined else (self.problem.id,)

    @property
    def explains(self) -> set[str]:
        return {*self.problem.explains, *(self.refined.explains if self.refined else ())}

    @property
    def identity(self) -> tuple[str, str]:
        return self.problem.id, fill(self.problem.subject, self.values) or ""


class Build:
    """Everything that was read from one attempt."""

    def __init__(
        self,
        attempt: outline.BuildAttempt,
        source: str,
        catalog: Catalog,
        given: Situation,
        tests: TestOutput | None = None,
    ) -> None:
        self.lines: Lines = attempt.lines
        self.label, self.source, self.catalog = attempt.label, source, catalog
        self.given = given._replace(cwd="")
        self.cwd = given.cwd
        """Known only if the build ran on this machine."""
        logged = Situation.from_facts(read_facts(self.lines))
        self.situation = read_machine(self.lines, logged).merge(logged).merge(self.given)
        messages = read_messages(self.lines)
        rules = {
            found.line: found for found in match(catalog, self.lines, self.situation.to_facts())
        }
        self.all_relays = [message for message in messages if message.kind == "relay"]
        self.relays = list(self.all_relays)
        """The relays that are left after those of harmless failures are removed."""
        self.steps = outline.find_steps(self.lines, self.relays)
        self.successes = outline.find_successes(self.lines, self.relays, self.steps)
        self.tests = tests or read_tests(self.lines)
        self.hits = self._hits(messages, rules)
        debug(__name__, "%s: %d hits, %d rule matches", source, len(self.hits), len(rules))
        self.cases: dict[tuple[Hit, ...], Case] = {}
        """For groups of hits, what their advisers made of them."""
        self.decisions: list[str] = []
        self.discounted: dict[int, Harmless] = {}
        self.failed_before: set[str] = set()
        """The lines, each with its reason, and the failed tests that a good log has too."""

    def number(self, index: int) -> int:
        return self.lines[index].number

    @property
    def last_line(self) -> int:
        return next((at for at in reversed(range(len(self.lines))) if self.lines.plain[at]), 0)

    def groups(self) -> defaultdict[tuple[str, str], list[Hit]]:
        """Group the hits that are not harmless by identity."""
        groups = defaultdict(list)
        for hit in self.hits:
            if not hit.harmless:
                groups[hit.identity].append(hit)
        return groups

    def distance(self, first: int, second: int) -> int:
        """Return a distance in lines, including those that a long log's excerpt omits."""
        return max(second - first, self.number(second) - self.number(first))

    def _hits(self, messages: list[Message], rules: dict[int, Match]) -> list[Hit]:
        hits = {m.line: self._from_reader(m) for m in messages if m.kind != "relay"}
        relays = {relay.line: relay for relay in self.relays}
        blocks = [hit for hit in hits.values() if hit.end > hit.line or hit.kind == "configure"]
        for line, rule in rules.items():
            hit = hits.get(line)
            if not hit or hit.kind == "loose":
                # Inside an exception's text or a CMake error, a known line is that error.
                known = self._from_rule(rule, blocks, line in relays)
                hit = known if known and (not hit or known.start != line) else hit
            if hit:
                hit.problem, hit.rule, hit.values = rule.problem, rule, rule.values
                hits[line] = hit
        ordered = sorted(hits.values(), key=lambda hit: hit.line)
        return _drop_wrappers(ordered, blocks)

    def _from_reader(self, message: Message) -> Hit:
        assert message.kind != "relay"
        values = {"message": message.text}
        following = "".join(self.lines.plain[message.line + 1 : message.line + 2])
        if message.kind == "crash" and following.startswith("what():"):
            values["message"] += following.removeprefix("what()")
        if place := message.location:
            values |= {"file": shorten_path(place.path, self.cwd), "line": str(place.line or "")}
        stopped = message.text.startswith(("KeyboardInterrupt", "build stopped: interrupted"))
        problem = self.catalog["interrupted" if stopped else _GENERIC_PROBLEMS[message.kind]]
        line, start, end, kind, tool, _, location, follows = message
        return Hit(line, start, end, kind, problem, values, None, tool, location, follows)  # type: ignore[arg-type]

    def _from_rule(self, rule: Match, blocks: list[Hit], on_a_relay: bool) -> Hit | None:
        line = rule.line
        spoken = "output" if on_a_relay else classify_line(self.lines, line)
        if spoken == "quotation":
            return None
        hit = Hit(line, line, line, spoken, rule.problem, rule.values)
        for block in blocks:
            inside = block.line < line <= block.end or (
                block.kind == "configure" and line == block.start
            )
            if inside and (spoken != "warning" or block.kind == "configure"):
                hit.start, hit.end, hit.kind, hit.tool = (
                    block.start,
                    block.end,
                    block.kind,
                    block.tool,
                )
                hit.location, hit.follows = block.location, block.follows
        return hit


def _drop_wrappers(hits: list[Hit], blocks: list[Hit]) -> list[Hit]:
    """Drop an exception or CMake error that only quotes a compiler or a known message."""
    position = {hit: at for at, hit in enumerate(hits)}
    wrappers = set()
    for block in blocks:
        for inner in hits[max(0, position[block] - 1) : position[block] + 30]:
            if inner is block or not block.start <= inner.line <= block.end:
                continue
            known = inner.rule and inner.is_error and inner.start == block.start
            exact = block.rule and block.role == "cause" and not block.problem.general
            if (inner.kind in ("compile", "link") and not exact) or (known and not block.rule):
                wrappers.add(block)
    return [hit for hit in hits if hit not in wrappers]
