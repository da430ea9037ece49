"""One row of doctor's table, and the target that decides how severe a problem is."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from buildmedic.catalog import Catalog
from buildmedic.checks.machine.outcome import MachineOutcome, make_machine_finding
from buildmedic.checks.sources.scan import SourceScan
from buildmedic.host.machine import Machine
from buildmedic.host.project import Project
from buildmedic.host.scratch_dir import TrialBuild
from buildmedic.model import Finding, Fix, Severity

# none: it is absent, and nothing needs it. skipped: it cannot be checked here.
Status = Literal["ok", "none", "skipped", "warning", "error"]


@dataclass(frozen=True, slots=True)
class Check:
    name: str
    detail: str
    findings: tuple[Finding, ...] = ()
    trials: tuple[TrialBuild, ...] = ()
    absent: bool = False
    skipped: bool = False

    @property
    def status(self) -> Status:
        severities = {finding.severity for finding in self.findings}
        if "error" in severities:
            return "error"
        if "warning" in severities:
            return "warning"
        if self.skipped:
            return "skipped"
        return "none" if self.absent else "ok"


@dataclass(frozen=True, slots=True)
class BuildTarget:
    """What the machine must build. With no project: C, C++ and a Python extension."""

    machine: Machine
    project: Project | None
    cuda: bool
    catalog: Catalog
    sources: SourceScan | None = None

    def rate_language(self, language: str) -> Severity:
        """Return the severity of a broken tool for this language. A certain failure is an error."""
        if self.cuda and language in ("cuda", "c++"):
            return "error"
        if self.project is None:
            return "error" if language in ("c", "c++") else "note"
        # nvcc hands its host code to a C++ compiler.
        names = ("c++", "cuda") if language == "c++" else (language,)
        needs = [need for name in names for need in self.project.needing("language", name)]
        if any(need.certain for need in needs):
            return "error"
        is_used = "cuda" in names and self.sources and self.sources.has_torch_cuda_code
        return "warning" if needs or is_used else "note"

    def report(
        self,
        problem: str,
        severity: Severity,
        seen: str,
        values: Mapping[str, str] | None = None,
        *,
        summary: str = "",
        fixes: Iterable[Fix | None] = (),
    ) -> Finding:
        situation = self.machine.situation
        return make_machine_finding(
            situation, problem, severity, seen, values, summary=summary, fixes=fixes
        )

    def report_outcome(
        self,
        problem: str,
        severity: Severity,
        outcome: MachineOutcome,
        values: Mapping[str, str] | None = None,
    ) -> Finding:
        """Return the finding for the outcome of a check that `explain --here` also uses."""
        made = self.report(
            problem, severity, outcome.seen, values, summary=outcome.summary, fixes=outcome.fixes
        )
        return replace(made, why=outcome.why or made.why)
