"""Findings about a wheel that depend on the build that made it."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from buildmedic.findings.factory import make_finding
from buildmedic.host.files import read_text_file
from buildmedic.model import Evidence, Finding, Fix
from buildmedic.model.findings import EVIDENCE_CHARS
from buildmedic.model.parts import Parts
from buildmedic.model.scrubbing import shorten

_ABOUT_DEPENDENCIES = ("module-missing", "installed-for-other-python")
_SAYS_MISSING = re.compile(
    r"(?i)no such file|not found|does(?: not|n't) (?:exist|appear|match)|no module named|missing"
    r"|(?:cannot|can't|could(?: not|n't)|unable to) (?:find|open|read)|no rule to make"
)
_SDIST_SETTINGS = {
    "setuptools": "Add `include {}` to MANIFEST.in",
    "scikit_build_core": "Add {} to sdist.include in [tool.scikit-build]",
    "hatchling": "Add {} to artifacts in [tool.hatch.build.targets.sdist]",
    "maturin": "Add {} to include in [tool.maturin]",
    "mesonpy": "Commit {}: Meson packs the last commit",
    "flit_core": "Add {} to include in [tool.flit.sdist]",
    "poetry": "Add {} to include in [tool.poetry]",
    "pdm": "Add {} to source-includes in [tool.pdm.build]",
}


class _Parts(Parts):
    module: str


def report_library_in_build_tree(library: str, user: str, place: str, route: str | None) -> Finding:
    how = f"which its {route} leads to" if route else "which only the link line led to"
    shown_lines = [f"{user} needs {library}", f"it is {place}, {how}"]
    values = {"library": library, "file": user}
    return make_finding("library-only-in-build-tree", values, evidence=map(Evidence, shown_lines))


def report_not_repaired(wheel: str, log: Path) -> Finding:
    lines = read_text_file(log).rstrip().split("\n")
    shown_lines = Evidence(shorten(lines[-1], EVIDENCE_CHARS), len(lines), source=str(log))
    return make_finding("wheel-not-repaired", {"wheel": wheel}, evidence=[shown_lines])


def adapt_for_author(finding: Finding, distribution: str, environment: Path) -> Finding:
    """Adapt an import's finding for the wheel's author: drop advice about our environment."""
    site = re.escape(str(environment)) + r"/lib/[^/]+/site-packages/"
    evidence = tuple(replace(e, text=re.sub(site, "", e.text)) for e in finding.evidence)
    if finding.problem not in _ABOUT_DEPENDENCIES:
        kept = (
            Fix(f.summary) if str(environment) in (f.command or "") else f for f in finding.fixes
        )
        return replace(finding, evidence=evidence, fixes=tuple(kept))
    module = _Parts(finding.values).module or finding.subject or "it"
    fixes = (
        Fix(f"If another package provides {module}, add it to the dependencies of {distribution}"),
        Fix(f"If {module} is your own, have the build put it in the wheel"),
    )
    return make_finding(
        "module-missing",
        {"module": module},
        evidence=evidence[:1],
        why="The clean environment holds only the wheel and the dependencies that it declares.",
        fixes=fixes,
        severity=finding.severity,
    )


def report_left_out(path: str, reason: str) -> Finding:
    return make_finding("source-left-out", {"path": path, "reason": reason})


def check_omitted_files(
    failures: Sequence[Finding], omitted: Sequence[str], backend: str
) -> Finding | None:
    """Return a finding if a failure says that a file is missing which the sdist omits."""
    for failure in failures:
        for evidence in failure.evidence:
            if not _SAYS_MISSING.search(evidence.text):
                continue
            # A compiler's message starts with the file that it was reading, which does exist.
            words = re.findall(r"[\w.+/-]*\w", re.sub(r"^\s*\S+:\d+:", "", evidence.text))
            shared = {name: max(_count_shared(name, w) for w in words) for name in omitted}
            if any(shared.values()):
                file = max(shared, key=shared.__getitem__)
                return make_finding(
                    "sdist-omits-file",
                    {"file": file},
                    evidence=[evidence, Evidence(f"{file} is in the source, and not in the sdist")],
                    fixes=(Fix(_advise_inclusion(file, backend)),),
                )
    return None


def _count_shared(name: str, word: str) -> int:
    """Return how many last parts of a file's path a word gives, as a path or as a module."""
    parts = [part for part in name.split("/") if part != ".."]
    if "." in word and name.endswith(".py") and not word.endswith(".py"):
        module = word.replace(".", "/")
        if f"/{name}".endswith((f"/{module}.py", f"/{module}/__init__.py")):
            return word.count(".") + 1
    given = [part for part in word.split("/") if part not in ("", ".", "..")]
    count = min(len(parts), len(given))
    is_file_name = "." in word or "/" in word or word.isupper()
    return count if is_file_name and parts[-count:] == given[-count:] else 0


def _advise_inclusion(file: str, backend: str) -> str:
    if file.startswith("../"):
        return f"Move or link {file} into the project's directory: an sdist holds nothing above it"
    advice = _SDIST_SETTINGS.get(re.split(r"[.:]", backend)[0], "Have the backend pack {}")
    return advice.format(file)
