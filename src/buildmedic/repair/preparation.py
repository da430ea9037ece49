"""Find the changes that `doctor` and `port` can see without building.

A CUDA build shows one fault for each minute of compiling, so these are all made at once: for a
project before its first attempt, and for a dependency once the installer has unpacked it.
"""

import contextlib
import re
from collections.abc import Callable

from buildmedic.checks.preflight import build_requirements, cuda_toolchain, project_sources
from buildmedic.checks.preflight.check import BuildTarget
from buildmedic.checks.preflight.project_needs import check_submodules
from buildmedic.checks.sources.scan import SourceScan, scan_sources
from buildmedic.findings.plan.local_build import LocalBuild
from buildmedic.findings.plan.operation_text import describe_change
from buildmedic.findings.plan.operations import DiscardProducts, Origin
from buildmedic.findings.plan.planner import describe_fix, plan_changes
from buildmedic.host.files import read_text_file
from buildmedic.host.project import read_project
from buildmedic.model import Finding, Fix
from buildmedic.model.parts import Parts
from buildmedic.repair.attempt import Runner
from buildmedic.repair.candidates import Candidate
from buildmedic.repair.patching import describe_patch, list_patches, open_machine
from buildmedic.tools.front_ends.base import NotApplicable
from buildmedic.tools.gpu_targets import TORCH_LIST

# In the order of their fixes: the toolkit decides what the later checks find.
_STAGES = (
    ("build-dependency-missing", "submodule-missing"),
    ("cuda-home-wrong", "cuda-toolkit-missing", "cuda-torch-mismatch"),
    ("cuda-host-compiler-unsupported", "cuda-arch-unsupported", "torch-arch-list-empty"),
    ("gpu-extension-left-out", "cuda-toolkit-incomplete"),
)
_CHOOSES_ARCHITECTURES = re.compile(
    rf"""-gencode|--generate-code|-arch[= ]|{TORCH_LIST}["']\]\s*=[^=]|default\(\s*.{TORCH_LIST}"""
)


class _Parts(Parts):
    module: str


class Preparation:
    """`accept` asks for a change's permissions, and `skip` records why a fix cannot be made."""

    def __init__(
        self,
        runner: Runner,
        build: LocalBuild,
        accept: Callable[[Candidate], bool],
        skip: Callable[[Fix, str], None],
    ) -> None:
        self._runner, self._accept, self._skip = runner, accept, skip
        self.build = build
        """With every accepted change in its plan."""
        self.candidates: list[Candidate] = []

    def examine(self, origin: Origin) -> None:
        """Raises `InputError` for a build file that cannot be read."""
        script = read_text_file(origin.directory / "setup.py")
        project = read_project(origin.directory)
        uses_torch = "cpp_extension" in script or bool(project.needing("module", "torch"))
        uses_torch |= bool(project.needing("cmake-package", "Torch"))
        if not (uses_torch or self._runner.settings.allow_patch):
            with contextlib.closing(open_machine(origin, self.build)) as machine:
                target = BuildTarget(machine, project, False, self._runner.settings.catalog)
                checks = check_submodules(project, target) if not origin.package else ()
                for finding in (each for check in checks for each in check.findings):
                    if finding.severity == "error":
                        self._apply(finding)
            return
        scan, findings = self._look(origin)
        for stage in _STAGES:
            for finding in findings:
                if finding.problem in stage and self._is_needed(finding, scan, script):
                    self._apply(finding)
            home, toolkit = self.build.plan.get("CUDA_HOME"), scan.installed.toolkit
            is_new = home != scan.installed.machine.env.get("CUDA_HOME", "")
            if is_new and (not toolkit or str(toolkit.home) != home):
                scan, findings = self._look(origin)
        if scan.editable and self._runner.settings.allow_patch:
            self._patch(origin, scan, findings)

    def _look(self, origin: Origin) -> tuple[SourceScan, list[Finding]]:
        settings, project = self._runner.settings, read_project(origin.directory)
        with contextlib.closing(open_machine(origin, self.build)) as machine:
            if self.build.is_isolated(self.build.plan) is False:
                machine.env["UV_NO_BUILD_ISOLATION"] = "1"
            scan = scan_sources(origin.directory, machine, regenerate=settings.allow_patch)
            target = BuildTarget(machine, project, False, settings.catalog, scan)
            checks = [
                *build_requirements.check_build_requirements(project, target),
                *(() if origin.package else check_submodules(project, target)),
                *project_sources.check_sources(target),
            ]
            # With a torch of its own, the build may need another toolkit than the installed one.
            own_torch = "torch" in build_requirements.list_fetched(project, target)
            has_torch = machine.torch and machine.torch.cuda
            findings = [finding for check in checks for finding in check.findings]
            if has_torch and (
                scan.has_torch_cuda_code or project.needing("cmake-package", "Torch")
            ):
                checks = list(cuda_toolchain.check_toolchain(target))
                found = (finding for check in checks for finding in check.findings)
                # Every torch guesses the toolkit's directory in the same way.
                findings += [f for f in found if not own_torch or f.problem == "cuda-home-wrong"]
        return scan, [each for each in findings if each.problem not in settings.catalog.ignored]

    def _is_needed(self, finding: Finding, scan: SourceScan, script: str) -> bool:
        machine, plan = scan.installed.machine, self.build.plan
        has_own_list = bool(_CHOOSES_ARCHITECTURES.search(script))
        match finding.problem:
            case "build-dependency-missing":
                return _Parts(finding.values).module == "torch" and bool(machine.torch)
            case "submodule-missing":
                return finding.severity == "error"
            case "torch-arch-list-empty":
                is_wanted = "gpu-extension-left-out" not in self._runner.settings.catalog.ignored
                return scan.has_cuda and not has_own_list and (is_wanted or not scan.cuda_switch)
            case "gpu-extension-left-out":
                # Without a list, the switch would only turn a passing build into a failing one.
                return has_own_list or bool(plan.get(TORCH_LIST))
        return True

    def _apply(self, finding: Finding) -> None:
        build = self.build
        for fix in (fix for fix in finding.fixes[:1] if fix.steps):
            try:
                change = next(plan_changes(fix.steps, build, finding), None)
                if change and change.blocked:
                    raise NotApplicable(change.blocked)
            except NotApplicable as reason:
                self._skip(fix, str(reason))
                return
            if change:
                # Nothing has failed yet, and Ninja compiles again whatever a change affects.
                kept = (o for o in change.plan.operations if not isinstance(o, DiscardProducts))
                earlier = build.plan.operations
                added = tuple(each for each in kept if each not in earlier)
                change.plan = change.plan._replace(operations=(*earlier, *added))
                text = describe_change(build.plan, change.plan, build.cwd)
                self._add(Candidate(finding, describe_fix(fix, change), change, text))

    def _patch(self, origin: Origin, scan: SourceScan, findings: list[Finding]) -> None:
        ignored = self._runner.settings.catalog.ignored
        if "gpu-extension-left-out" in ignored:
            ignored |= {"setup-needs-visible-gpu"}
        scan.blockers = [each for each in scan.blockers if each.problem not in ignored]
        try:
            is_patched = any(map(self._add, list_patches(self._runner, self.build, origin, scan)))
        except NotApplicable as reason:
            self._skip(Fix(describe_patch(scan.editable), kind="port"), str(reason))
            return
        # A downloaded wheel would have none of the edits.
        for finding in findings if is_patched else ():
            if finding.problem == "setup-downloads-wheel":
                self._apply(finding)

    def _add(self, candidate: Candidate) -> bool:
        if accepted := self._accept(candidate):
            self.candidates.append(candidate)
            self.build = self.build.with_plan(candidate.change.plan)
        return accepted
