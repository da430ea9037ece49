"""`buildmedic env create`: make the planned environment, and prove that it imports."""

import os
import shlex
import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import date

from buildmedic.checks.planning.planner import Planner
from buildmedic.checks.planning.records import Bounds, EnvironmentPlan
from buildmedic.checks.planning.toolchain import find_conda_tool
from buildmedic.config import load_configured_catalog
from buildmedic.environment.commands import Commands, StepFailed
from buildmedic.environment.installation import Installation
from buildmedic.environment.kept_files import ACTIVATE, LOCK, write_kept_files
from buildmedic.environment.plan import make_overrides, open_planner, parse_bounds
from buildmedic.environment.plan_report import list_choices, make_report
from buildmedic.environment.proof import Proof, prove
from buildmedic.environment.target_directory import TargetDirectory
from buildmedic.environment.tightening import Tightening, tighten_for_imports, tighten_python
from buildmedic.formats.quantities import format_count, format_list, format_rough_duration
from buildmedic.host import state
from buildmedic.model import Fields, Finding, Report, StrPath, UsageError
from buildmedic.model.gaps import GapKind, drop_gaps
from buildmedic.model.scrubbing import scrub_record
from buildmedic.repair.console import Console

MAX_ATTEMPTS = 4
_MOST_LIBRARIES = 4


def env_create(
    source: StrPath | None = None,
    *,
    prefix: StrPath,
    yes: bool = False,
    python: str | None = None,
    before: date | str | None = None,
    pin: Iterable[str] = (),
    without: Iterable[str] = (),
    max_attempts: int = MAX_ATTEMPTS,
    console: Console | None = None,
    env: Mapping[str, str] | None = None,
) -> Report:
    """Make the environment that `env_plan` describes in `prefix`, and import what was asked for.

    `prefix` must be absent or empty, and is so again unless the verdict is "passed". This runs the
    packages' build scripts and imports them, so it needs `yes`, or consent through `console`.
    `details` holds the `plan`, the `python`, the `lock` and `activate` files, and the `log`.
    """
    started, console = time.monotonic(), console or Console()
    env = dict(os.environ if env is None else env)
    bounds, target = parse_bounds(python, before), TargetDirectory(os.fspath(prefix))
    if max_attempts < 1:
        raise UsageError("--max-attempts must be at least 1")
    options = ["--prefix", os.fspath(prefix), *(["--yes"] if yes else [])]
    overrides = make_overrides("create", source, bounds, pin, without, *options)
    with open_planner(source, env, overrides) as (planner, solver):
        if not (yes or console.ask):
            raise UsageError("add --yes to create it; `buildmedic env plan` shows what it would do")
        console.say("planning")
        plan = planner.plan(bounds)
        choices = "".join(f"\n  {name:8} {text}" for name, text in list_choices(plan))
        renamed = "".join(f"\n  {finding.summary}" for finding in plan.findings)
        question = f"the plan:{choices}{renamed}\nCreate it in {target.path}?"
        if not (plan.python and (yes or (console.ask and console.ask(question)))):
            report = make_report("env create", plan)
            return scrub_record(replace(report, verdict="failed", headline="Nothing was created."))
        log = state.make_run_directory(state.find_state_directory(env)) / "create.log"
        commands = Commands(
            solver.resolver, load_configured_catalog(), console, solver.scratch, log
        )
        creation = _Creation(planner, plan, bounds, Installation(target, commands), commands)
        with target.claim():
            try:
                if creation.run(max_attempts):
                    write_kept_files(creation.installation, creation.plan, solver.resolver.options)
                    target.is_complete = True
            except OSError as error:
                raise UsageError(f"cannot create {target.path}: {error}") from None
        return scrub_record(creation.report(target, time.monotonic() - started))


class _Creation:
    def __init__(
        self,
        planner: Planner,
        plan: EnvironmentPlan,
        bounds: Bounds,
        installation: Installation,
        commands: Commands,
    ) -> None:
        self._planner, self._bounds, self._commands = planner, bounds, commands
        self.plan, self.installation = plan, installation
        self._proof: Proof | None = None
        self._errors: tuple[Finding, ...] = ()
        self._changes: list[str] = []
        self._tried = [_identify(plan)]

    def run(self, max_attempts: int) -> bool:
        while True:
            choices: Iterable[Tightening] = ()
            try:
                self._proof = None
                self.installation.install(self.plan)
                self._proof = self._prove()
                self._errors = tuple(fault.finding for fault in self._proof.errors)
                choices = tighten_for_imports(self._proof, self.plan, self._bounds)
            except StepFailed as failure:
                self._errors = failure.findings
                if failure.package:
                    choices = tighten_python(failure.package, self.plan, self._bounds)
            if len(self._tried) >= max_attempts or not self._tighten(choices):
                return not self._errors

    def _prove(self) -> Proof:
        """Import, and supply each shared library that a wheel takes for granted."""
        commands, toolchain = self._commands, self.installation.toolchain
        commands.console.say("importing")
        for left in reversed(range(_MOST_LIBRARIES + 1)):
            env = toolchain.apply(commands.env)
            proof = prove(self.installation.python, self.plan, env, commands.catalog)
            missing = [f.finding.missing for f in proof.errors if f.finding.missing]
            names = [name for kind, name in missing if kind == "runtime-library"]
            tools = (find_conda_tool("runtime-library", n, f"an import needs {n}") for n in names)
            if not (left and toolchain.add(filter(None, tools))):
                break
            toolchain.serves_imports = True
        return proof

    def _tighten(self, choices: Iterable[Tightening]) -> bool:
        """Take the first bounds that give a plan that was not yet tried."""
        for bounds, text in choices:
            plan = self._planner.plan(bounds)
            if plan.python and _identify(plan) not in self._tried:
                self._tried.append(_identify(plan))
                self.plan, self._bounds = plan, bounds
                cause = self._errors[0].summary if self._errors else "A dependency is missing"
                self._changes.append(f"{text}, because: {cause}")
                self._commands.console.say(f"{cause}; attempt {len(self._tried)} will {text}")
                return True
        return False

    def report(self, target: TargetDirectory, seconds: float) -> Report:
        done, log = self.installation, self._commands.log
        report = make_report("env create", replace(self.plan, tools=done.toolchain.tools))
        changes = [*self._changes, *dict.fromkeys(done.builder.changes)]
        blocks = list(report.blocks)
        if changes:
            blocks.append(Fields("Changes after failures", tuple(("-", c) for c in changes)))
        details = {**report.details, "attempts": len(self._tried), "changes": changes}
        details |= {"seconds": round(seconds, 1), "log": str(log)}
        report = replace(report, blocks=tuple(blocks), details=details)
        if not (target.is_complete and self._proof):
            errors = tuple(
                replace(_without_commands(f, target), severity="error") for f in self._errors
            )
            attempts = format_count(len(self._tried), "attempt")
            headline = (
                f"Not created after {attempts}, and nothing is left in {target.path}; log: {log}"
            )
            findings = (*errors, *report.findings)
            return replace(report, verdict="failed", findings=findings, headline=headline)
        warnings = [fault.finding for fault in self._proof.warnings]
        warnings = [
            replace(f, severity="warning") if f.severity == "error" else f for f in warnings
        ]
        modules, activate = self._proof.modules, target.path / ACTIVATE
        gaps = list(report.gaps)
        if done.toolchain.serves_imports:
            gaps.append(f"The imports work only after {ACTIVATE}, which sets LD_LIBRARY_PATH.")
        if architectures := done.toolchain.list_settings().get("TORCH_CUDA_ARCH_LIST"):
            gaps.append(f"CUDA code was compiled for {architectures}. No kernel was run.")
        imported = f"Imported {format_list(modules, 8)}" if modules else "It has nothing to import"
        return replace(
            report,
            findings=(*report.findings, *warnings),
            gaps=drop_gaps(gaps, GapKind.COMPUTED_DEPENDENCIES),
            headline=f"Created in {format_rough_duration(seconds)}. {imported}. To use it:\n"
            f"  . {shlex.quote(str(activate))}",
            details={
                **details,
                "python": str(done.python),
                "lock": str(target.path / LOCK),
                "activate": str(activate),
                "imported": list(modules),
            },
        )


def _identify(plan: EnvironmentPlan) -> object:
    return plan.python, sorted(release.pin for release in plan.releases.values())


def _without_commands(finding: Finding, target: TargetDirectory) -> Finding:
    """Drop the commands that name the environment, which is gone."""
    gone = str(target.path)
    fixes = (replace(f, command=None) if gone in (f.command or "") else f for f in finding.fixes)
    return replace(finding, fixes=tuple(fixes))
