"""Diagnose, apply one fix, run again and judge, until the build works or nothing is left to try."""

import contextlib
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace

from packaging.utils import canonicalize_name

from buildmedic.findings.plan.build_plan import Plan
from buildmedic.findings.plan.context import Change
from buildmedic.findings.plan.installing import reach_build
from buildmedic.findings.plan.local_build import LocalBuild
from buildmedic.findings.plan.operation_text import describe_change
from buildmedic.findings.plan.operations import (
    DiscardProducts,
    Origin,
    PatchSources,
    UpdateCMakeCache,
)
from buildmedic.findings.plan.planner import describe_fix, plan_changes
from buildmedic.model import Fix
from buildmedic.model.debug import debug, suppress_errors
from buildmedic.repair.attempt import Attempt, Runner
from buildmedic.repair.candidates import Candidate, Permission, Repair, SkippedFix
from buildmedic.repair.execution import Execution
from buildmedic.repair.judge import judge_change, list_faults, list_targets
from buildmedic.repair.verification import run_and_verify
from buildmedic.tools.front_ends import FRONT_ENDS
from buildmedic.tools.front_ends.base import NotApplicable


def repair(runner: Runner, plan: Plan) -> Repair:
    return _Loop(runner, plan).run()


class _Loop:
    def __init__(self, runner: Runner, plan: Plan) -> None:
        self.runner, self.settings = runner, runner.settings
        self.result = Repair([])
        self.tried: list[object] = []
        self.rejected: list[Fix] = []
        self._start(plan)

    def _start(self, plan: Plan) -> None:
        """Make the first attempt, with every change that can be seen without building."""
        runner, result = self.runner, self.result
        prepared: list[Candidate] = []
        origins = runner.list_projects(plan) if plan.line.tool in FRONT_ENDS else []
        if origins and not self.settings.dry_run:
            build = runner.describe_start(plan)
            prepared = self._prepare(build, origins)
        if prepared:
            whole = _combine(prepared, build)
            self.settings.console.say(f"before the first attempt: {whole.text}")
            execution = Execution(runner, build, whole.change)
            try:
                runner.write_constraints(whole.change.plan)
                execution.perform()
            except (NotApplicable, OSError) as reason:
                self._skip(whole.fix, whole.fix, str(reason))
                execution.undo()
            else:
                execution.commit()
                plan, result.prepared = whole.change.plan, True
        result.kept.append(run_and_verify(runner, plan))
        for candidate in prepared if result.prepared else ():
            candidate.effect = "fixed" if result.kept[0].succeeded else "advanced"
            result.candidates.append(candidate)

    def _prepare(self, build: LocalBuild, origins: Sequence[Origin]) -> list[Candidate]:
        if sys.platform != "linux":
            return []
        from buildmedic.repair.preparation import Preparation

        def accept(candidate: Candidate) -> bool:
            if candidate.fix in self.rejected:
                return False
            return self.settings.dry_run or self._is_permitted(candidate.fix, candidate)

        preparation = Preparation(self.runner, build, accept, lambda f, why: self._skip(f, f, why))
        for origin in origins:
            with suppress_errors(__name__, f"examining {origin.directory}"):
                preparation.examine(origin)
        return preparation.candidates

    def _prepare_dependency(self, attempt: Attempt, build: LocalBuild) -> list[Candidate]:
        """Return the changes for the dependency that failed, or else for the last one unpacked."""
        faults, known = list_faults(attempt), self.runner.dependencies
        patched = {
            each.source for each in attempt.plan.operations if isinstance(each, PatchSources)
        }
        if not (faults and known):
            return []
        named = known.get(canonicalize_name(faults[0].package.partition(" ")[0]))
        origin = named or [*known.values()][-1]
        return [] if origin.directory in patched else self._prepare(build, [origin])

    def run(self) -> Repair:
        result = self.result
        while not (result.kept[-1].succeeded or result.stop_reason or self.runner.received):
            self._advance(result.kept[-1])
        return result

    def _advance(self, attempt: Attempt) -> None:
        """Try changes for this attempt's faults until one is kept."""
        result, limit = self.result, self.settings.max_attempts
        build = self.runner.describe_build(attempt)
        for fix, candidate in self._list_candidates(attempt, build):
            if self.settings.dry_run:
                if all(other.fix.steps != fix.steps for other in result.candidates):
                    candidate.note = _describe_lacking(self._list_lacking(candidate.change))
                    result.candidates.append(candidate)
            elif len(self.runner.attempts) >= limit:
                result.stop_reason = f"it stopped at {limit} attempts (--max-attempts)"
                return
            elif self._is_permitted(fix, candidate) and self._try(fix, candidate, build):
                return
            if self.runner.received:
                return
        tried = any(not candidate.kept for candidate in result.candidates[-1:])
        result.stop_reason = (
            "every fix that applies was tried" if tried else "no fix can be applied"
        )
        offered = [fix.steps for finding in list_targets(attempt) for fix in finding.fixes]
        for skipped in reversed(result.skipped):
            if skipped.lacking and (skipped.fix.steps in offered or skipped.fix.kind == "port"):
                result.stop_reason = f"a fix needs {' and '.join(skipped.lacking)}"
        targets = [fix.patches for each in list_faults(attempt)[:1] for fix in each.fixes[:1]]
        if "copy" in targets and not self.settings.allow_patch:
            result.stop_reason = "a fix needs --allow-patch"
        elif "in-place" in targets:
            result.stop_reason = "this command cannot build a copy, so it needs port --apply"

    def _list_candidates(
        self, attempt: Attempt, build: LocalBuild
    ) -> Iterator[tuple[Fix, Candidate]]:
        """A dependency's changes come first if one of them is for the fault that was seen."""
        prepared, faults = self._prepare_dependency(attempt, build), list_faults(attempt)
        if not prepared:
            yield from self._list_planned(attempt, build)
            return
        whole = replace(_combine(prepared, build), finding=faults[0])
        is_first = len(prepared) > 1 or any(f.kind == "port" for f in faults[0].fixes)
        is_first |= prepared[0].finding.problem == faults[0].problem
        if not is_first:
            yield from self._list_planned(attempt, build)
        if self._is_new(whole.change):
            yield whole.fix, whole
        yield from self._list_planned(attempt, build)

    def _list_planned(self, attempt: Attempt, build: LocalBuild) -> Iterator[tuple[Fix, Candidate]]:
        for finding in list_targets(attempt):
            for fix in (fix for fix in finding.fixes if fix.steps):
                try:
                    for change in plan_changes(fix.steps, build, finding):
                        if fix in self.rejected:
                            break
                        if change.blocked:
                            raise NotApplicable(change.blocked)
                        if self._is_new(change):
                            text = describe_change(build.plan, change.plan, build.cwd)
                            yield fix, Candidate(finding, describe_fix(fix, change), change, text)
                except NotApplicable as reason:
                    self._skip(fix, fix, str(reason))

    def _is_new(self, change: Change) -> bool:
        """An operation is done at most once, whatever else has changed since."""
        plan, cleanup = change.plan, (DiscardProducts, UpdateCMakeCache)
        operations = [each for each in change.operations if not isinstance(each, cleanup)]
        key: object = (plan._replace(operations=()), operations, change.rebuilds)
        if operations and plan.assignments == change.context.plan.assignments:
            key = operations
        if key in self.tried:
            return False
        self.tried.append(key)
        return True

    def _skip(
        self, fix: Fix, shown: Fix, reason: str, lacking: tuple[Permission, ...] = ()
    ) -> None:
        debug(__name__, "skipped %r: %s", fix.summary, reason or "it changes nothing")
        if reason and fix not in self.rejected:
            self.rejected.append(fix)
            self.result.skipped.append(SkippedFix(shown, reason, lacking))

    def _list_lacking(self, change: Change) -> tuple[Permission, ...]:
        lacking: list[Permission] = []
        if change.needs_consent and not self.settings.yes:
            lacking.append("--yes")
        is_allowed = self.settings.allow_user_install and not change.installs_system_wide
        if change.installs and not (self.settings.allow_install or is_allowed):
            lacking.append("--allow-install")
        return tuple(lacking)

    def _is_permitted(self, fix: Fix, candidate: Candidate) -> bool:
        lacking, ask = self._list_lacking(candidate.change), self.settings.console.ask
        if lacking == ("--yes",) and ask:
            about = f"{candidate.finding.summary}. {candidate.fix.summary}."
            if ask(f"{about}\n{candidate.fix.diff}Apply: {candidate.text}?"):
                return True
            self._skip(fix, candidate.fix, "you declined it")
        elif lacking:
            self._skip(fix, candidate.fix, _describe_lacking(lacking), lacking)
        return not lacking

    def _try(self, fix: Fix, candidate: Candidate, build: LocalBuild) -> bool:
        runner, result, change = self.runner, self.result, candidate.change
        say, number = self.settings.console.say, len(runner.attempts) + 1
        say(f"{candidate.finding.summary}; attempt {number} tries: {candidate.text}")
        execution = Execution(runner, build, change)
        try:
            runner.write_constraints(change.plan)  # On a full disk, the fix is skipped.
            execution.perform()
        except (NotApplicable, OSError) as reason:
            self._skip(fix, candidate.fix, str(reason))
            execution.undo()
            return False
        try:
            attempt = run_and_verify(runner, change.plan)
            if not runner.received and execution.restore_needed(attempt):
                if attempt.ended.status == 0 and build.builds_python:  # It would not build again.
                    again = Change(runner.describe_build(attempt))
                    with contextlib.suppress(NotApplicable):
                        reach_build(again)
                        change.plan = again.plan
                attempt = run_and_verify(runner, change.plan)
            if not runner.received:
                candidate.effect, candidate.note = judge_change(
                    candidate.finding, fix, result.kept, attempt
                )
        finally:
            undone = candidate.kept or execution.undo()
        if runner.received:
            return False
        if candidate.kept:
            result.compiled_again = max(result.compiled_again, execution.commit())
            result.kept.append(attempt._replace(plan=change.plan))
        else:
            if candidate.effect == "worse":
                self.rejected.append(fix)
            candidate.note += "; undone" if undone else "; what it installed or fetched stays"
            say(f"{candidate.effect}: {candidate.note}")
            build.has_passed |= attempt.ended.status == 0
            build.has_leftovers |= attempt.ended.status == 0 and not undone
            runner.has_leftovers = build.has_leftovers
        result.candidates.append(candidate)
        return candidate.kept


def _combine(candidates: Sequence[Candidate], build: LocalBuild) -> Candidate:
    """Return one candidate for changes that were each planned after the last, and permitted."""
    change = Change(build)
    change.plan = candidates[-1].change.plan
    fix = Fix("; ".join(each.fix.summary for each in candidates))
    return Candidate(
        candidates[0].finding, fix, change, ", ".join(each.text for each in candidates)
    )


def _describe_lacking(lacking: tuple[Permission, ...]) -> str:
    return f"it needs {' and '.join(lacking)}" if lacking else ""
