"""Mark a finding as a guess when the log shows the error but gives no evidence for a remedy.

An error that no rule knows gets a search query. A known one gets the list of its causes.
"""

import re
import shlex
from dataclasses import replace

from buildmedic.catalog.problem import Problem
from buildmedic.catalog.templates import conditions_hold, fill
from buildmedic.findings.factory import fill_text
from buildmedic.model import Finding, Situation
from buildmedic.model.findings import Doubt
from buildmedic.model.fixes import runs_command
from buildmedic.model.parts import Parts
from buildmedic.model.scrubbing import scrub

_UNKNOWN_ERRORS = frozenset(
    {"compile-error", "link-error", "configure-error", "build-error", "python-exception"}
    | {"step-failed"}
)
# What differs between two reports of one error. A path keeps its last part.
_PERSONAL = (
    r"\b\w+://\S+|\S+@\S+|\b[A-Za-z]:[/\\](?:[^/\\:'\"\n]+[/\\]+)*|(?<![^\s'\"(=])[^\s'\"(=]*[/\\]"
    r"|\b0x[0-9a-fA-F]{6,}|\b\d+(?:\.\d+){3}(?::\d+)?|\b(?=[a-f]*\d)[0-9a-f]{12,}\b|:\d+(?::\d+)?\b"
    r"|\S*\*\*\*\S*|\b\d\d\d\d-\d\d-\d\d\S*"
)
_LONGEST_QUERY = 12


class _Parts(Parts):
    message: str


def mark_doubt(finding: Finding, problem: Problem, situation: Situation) -> Finding:
    """Apply the first of the problem's doubts that the log leaves open."""
    known = {**situation.to_facts(), **finding.values}
    doubt = next((each for each in problem.doubts if conditions_hold(each.when, known)), None)
    if not doubt:
        return finding
    text = f"Several causes fit: {fill_text(doubt.causes, known)}."
    command = fill(doubt.command, known, lambda _, value: shlex.quote(value))
    if command and not (situation.traced and runs_command(command, "imports")):
        text += f" To tell them apart, run `{command}`."
    kept = Doubt(text, finding.confidence) if finding.is_established else None
    return replace(finding, confidence="possible", why=f"{finding.why} {text}".strip(), doubt=kept)


def settle_doubt(finding: Finding) -> Finding:
    """Return the finding without its doubt, now that other evidence has selected a cause."""
    if not finding.doubt:
        return finding
    why = " ".join(finding.why.replace(finding.doubt.text, "").split())
    return replace(finding, confidence=finding.doubt.settled, why=why, doubt=None)


def mark_guess(finding: Finding, situation: Situation) -> Finding:
    if finding.problem not in _UNKNOWN_ERRORS:
        return finding
    # The line is certain, but only an old pin is evidence that another release cures it.
    pinned = situation.package_version and not situation.took_newest
    if finding.fixes and finding.fixes[0].kind == "newer-release" and not pinned:
        finding = replace(finding, confidence="possible")
    is_own_code = situation.audience == "developer" and not situation.code_owner
    if is_own_code and finding.problem == "compile-error":
        return finding
    subject = situation.package or situation.dependency
    if not (query := make_query(subject, _Parts(finding.values).message)):
        return finding
    why = f"{finding.why} To find other reports of it, search for `{query}`."
    return replace(finding, why=why, values={**finding.values, "query": query})


def make_query(subject: str, message: str) -> str:
    """Return a few words of a message, without its secrets, directories and addresses."""
    words = re.sub(r"['\"`]", " ", re.sub(_PERSONAL, "", scrub(message[:1000]))).split()
    words = [word for word in words if len(word) <= 60 and re.search(r"\w", word)]
    if len(words) < 2:
        return ""
    return " ".join([subject, *words[:_LONGEST_QUERY]]).strip()
