"""One attempt: run the build under watch, diagnose it, and check what it made."""

import io
import os
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from buildmedic.catalog import Catalog
from buildmedic.checks.runs.measurements import (
    WatchedRun,
    apply_measurements,
    describe_stall,
    report_silent_run,
)
from buildmedic.findings.plan.build_plan import Plan, apply_assignments
from buildmedic.findings.plan.build_tree import BuildTree
from buildmedic.findings.plan.context import BuildContext
from buildmedic.findings.plan.operations import Origin, PatchSources
from buildmedic.formats.text import decode
from buildmedic.host import state
from buildmedic.host.files import read_text_file
from buildmedic.host.interpreters import Interpreter, resolve_python
from buildmedic.host.system import read_machine_situation
from buildmedic.host.watcher import ResourceUsage, Stall, Watcher
from buildmedic.model import BuildmedicError, InputError, Report, Situation
from buildmedic.model.debug import debug, debug_exception
from buildmedic.model.gaps import Gap, GapKind
from buildmedic.process.replayed_input import ReplayedInput
from buildmedic.process.streaming import StreamResult, stream
from buildmedic.process.tree import ProcessTree
from buildmedic.repair.console import Console
from buildmedic.repair.log_writer import LogWriter
from buildmedic.repair.progress import ProgressReader
from buildmedic.repair.sdist_watcher import SdistWatcher
from buildmedic.repair.target import find_target_python, has_build_file, list_build_directories
from buildmedic.tools.front_ends import FRONT_ENDS
from buildmedic.tools.front_ends.base import FrontEnd, ReplaceCommand
from buildmedic.tools.shell import Assignment

if TYPE_CHECKING:
    from buildmedic.checks.product.products import ProductCheck
    from buildmedic.findings.plan.local_build import LocalBuild
    from buildmedic.host.declared_extensions import Declarations

_PIP_CONFIGURATION = {"pip/pip.conf": "[install]\nverbose = 1\n[wheel]\nverbose = 1\n"}


@dataclass(frozen=True, slots=True)
class RunSettings:
    cwd: Path
    env: Mapping[str, str] = field(repr=False)
    catalog: Catalog
    console: Console = field(default_factory=Console)
    quiet: bool = False
    log: Path | None = None
    timeout: float | None = None
    stall_after: float = 60
    check: str | None = None
    expect: tuple[str, ...] = ()
    python: str | None = None
    fix: bool = False
    yes: bool = False
    allow_install: bool = False
    allow_user_install: bool = False
    allow_patch: bool = False
    dry_run: bool = False
    max_attempts: int = 12
    situation: Situation = field(default_factory=Situation)
    """What the caller knows better than the log or the machine."""
    verify: bool = False
    """Check the product of a command that passes. `build` does that in a step of its own."""
    owns_directory: bool = False
    """`cwd` is a copy that the caller made, so a patch may edit it."""


class Attempt(NamedTuple):
    number: int
    plan: Plan
    ended: StreamResult
    usage: ResourceUsage
    log: Path
    report: Report
    status: int
    """The command's exit code, or 1 if it passed and its product failed a check."""
    sdists: SdistWatcher
    untrusted: frozenset[str] = frozenset()
    """The values that the log supplied, as opposed to those found on this machine."""
    product: "ProductCheck | None" = None

    @property
    def succeeded(self) -> bool:
        return self.status == 0 and self.report.verdict != "suspect"


class Runner:
    def __init__(self, settings: RunSettings, plan: Plan) -> None:
        self.settings, self.command = settings, plan.argv
        self.dependencies: dict[str, Origin] = {}
        """Copies of the sources that the installer unpacked, by canonical name."""
        self.state = state.find_state_directory({**os.environ, **settings.env})
        self.directory = state.make_run_directory(self.state)
        self.attempts: list[Attempt] = []
        self.received: int | None = None
        """The signal that interrupted a command."""
        self.open_line = False
        self._input_at = _find_input_position() if settings.console.foreground else None
        self.piped_input: ReplayedInput | None = None
        self._pythons: dict[int, str | None] = {}
        directories = list_build_directories(plan.line, settings.cwd)
        self.journal_tree = next(iter(directories), settings.cwd)
        self._recover(self.journal_tree)
        self.tree = BuildTree(directories)
        self.has_leftovers = False

    def _recover(self, tree: Path) -> None:
        from buildmedic.host.build_files import UNDO_DIRECTORY

        if (tree / UNDO_DIRECTORY).is_dir():
            from buildmedic.repair.journal import Journal

            if Journal.recover(tree):
                self.settings.console.say(f"undid the changes of an interrupted repair in {tree}")

    def attempt(self, plan: Plan) -> Attempt:
        settings, number = self.settings, len(self.attempts) + 1
        # The chosen file holds the latest attempt. Findings point into a copy that stays.
        paths = [settings.log] if settings.log else []
        if settings.fix or not settings.log or not _is_plain_file(settings.log):
            paths.insert(0, self.directory / f"attempt-{number}.log")
        log = LogWriter(paths, must_open=settings.log if number == 1 else None)
        if self._input_at is not None:
            os.lseek(0, self._input_at, os.SEEK_SET)
        if self.piped_input:
            self.piped_input.rewind()
        env = plan.make_environment(self.write_constraints(plan))
        may_copy = settings.fix and FRONT_ENDS.get(plan.line.tool, FrontEnd).takes_directory
        sdists = SdistWatcher(self._keep_dependency if may_copy else None)
        ended, usage = self.execute(*self._show_build_output(plan, env), log, sdists)
        unknown = Report("run", "unknown")
        attempt = Attempt(number, plan, ended, usage, log.path, unknown, ended.status, sdists)
        if not self.received:
            attempt = self._diagnose(attempt, log, env)
        debug(__name__, "attempt %d: %s", number, attempt.report.verdict)
        self.attempts.append(attempt)
        return attempt

    def list_projects(self, plan: Plan) -> list[Origin]:
        """Return the user's directories that the command builds, less those already patched."""
        patches = [each for each in plan.operations if isinstance(each, PatchSources)]
        patched = {path.resolve() for each in patches for path in (each.source, each.copy)}
        directories = (each for each in self.tree.directories if each not in patched)
        # A make in the home directory is no reason to read all of that.
        return [Origin(each) for each in directories if has_build_file(each)]

    def owns(self, origin: Origin) -> bool:
        return self.settings.owns_directory and origin.directory == self.settings.cwd

    def _keep_dependency(self, directory: Path, declared: "Declarations") -> None:
        from packaging.utils import canonicalize_name

        from buildmedic.host.snapshot import copy_project

        known = (*self.tree.directories, self.directory.resolve())
        if directory == self.settings.cwd or any(map(directory.is_relative_to, known)):
            return
        name = canonicalize_name(declared.name or directory.name)
        is_wanted = self.settings.allow_patch or "cpp_extension" in declared.setup_py
        if is_wanted and name not in self.dependencies and re.fullmatch(r"\w[\w.-]*", name):
            copy_project(directory, copy := self.directory / "sources" / name)
            self.dependencies[name] = Origin(copy.resolve(), name)

    def execute(
        self,
        argv: Sequence[str],
        env: Mapping[str, str],
        log: LogWriter,
        sdists: SdistWatcher | None = None,
    ) -> tuple[StreamResult, ResourceUsage]:
        settings, console = self.settings, self.settings.console
        watcher = Watcher(settings.cwd, env, settings.stall_after)
        reader = ProgressReader()
        last: list[Stall] = []
        report_at = settings.stall_after

        def record(output: bytes) -> None:
            log.write(output)
            watcher.heard(output)
            reader.feed(output)

        def watch(tree: ProcessTree) -> bool:
            nonlocal report_at
            watcher.sample(tree)
            if sdists:
                sdists.sample(watcher.processes)
            if console.progress:
                console.progress(reader.read())
            if watcher.silence < settings.stall_after:
                report_at = settings.stall_after
            elif watcher.silence >= report_at:
                report_at *= 2
                stall = watcher.stall()
                console.say(describe_stall(stall))
                # Nothing will ever release a dead holder's lock.
                if settings.fix and stall.lock and not stall.lock.holder:
                    last.append(stall)
                    return False
            return True

        try:
            ended = stream(
                argv,
                cwd=settings.cwd,
                env=env,
                record=record,
                watch=watch,
                at_timeout=lambda: last.append(watcher.stall()),
                stdout=None if settings.quiet else console.stdout,
                stderr=None if settings.quiet else console.stderr,
                share_input=console.foreground,
                timeout=settings.timeout,
            )
        finally:
            log.close()
            if console.progress:
                console.progress(None)
        self.received = self.received or ended.received
        self.open_line = ended.open_line
        return ended, watcher.finish(ended.largest_process, last[-1] if last else None)

    def run_operation(self, argv: Sequence[str], env: Mapping[str, str]) -> str:
        """Run a command that prepares the build. Return "" on success, else its last errors."""
        if self.received:
            return "it was interrupted"
        number = len(list(self.directory.glob("operation-*.log"))) + 1
        log = LogWriter([self.directory / f"operation-{number}.log"])
        ended, _ = self.execute(argv, env, log)
        if not ended.status:
            return ""
        text = decode(output) if (output := log.recover_output()) else read_text_file(log.path)
        lines = [line.strip() for line in text.splitlines() if line.strip()]
        errors = [line for line in lines if re.match(r"(?i)E:|error|fatal", line)]
        return " ".join((errors or lines)[-2:]) or f"exit code {ended.status}"

    def describe_start(self, plan: Plan) -> "LocalBuild":
        """Describe a build that has not been attempted yet."""
        from buildmedic.findings.plan.local_build import LocalBuild

        situation = self._describe_situation(plan)
        return LocalBuild(
            situation,
            plan,
            cwd=self.settings.cwd,
            state=self.state,
            tree=self.tree,
            interpreter=self._find_interpreter(0, plan, situation),
            log=self.directory / "attempt-1.log",
            usage=ResourceUsage(),
            tools=(),
        )

    def describe_build(self, attempt: Attempt) -> "LocalBuild":
        from buildmedic.findings.plan.local_build import LocalBuild

        trails = {tool for finding in attempt.report.findings for tool in finding.trail}
        build = LocalBuild(
            attempt.report.situation,
            attempt.plan,
            cwd=self.settings.cwd,
            state=self.state,
            tree=self.tree,
            interpreter=self.find_interpreter(attempt),
            log=attempt.log,
            usage=attempt.usage,
            tools=trails | attempt.usage.builders,
        )
        build.untrusted, build.last_passed = attempt.untrusted, attempt.ended.status == 0
        settings, lacks_root = self.settings, build.situation.root is False
        if lacks_root if settings.allow_install else settings.allow_user_install:
            build.user_prefixes = self.state / "packages"
        build.has_passed = any(each.ended.status == 0 for each in self.attempts)
        build.has_leftovers = self.has_leftovers
        return build

    def find_python(self, attempt: Attempt) -> str | None:
        """Return the interpreter that the command builds for, or None for the shell's default."""
        return self._find_python(attempt.number, attempt.plan, attempt.report.situation)

    def _find_python(self, number: int, plan: Plan, situation: Situation) -> str | None:
        if number not in self._pythons:
            cwd = self.settings.cwd
            front_end = BuildContext(situation, plan).get_front_end(plan)
            front_end.read = lambda name: read_text_file(cwd / name)
            found = self.settings.python or find_target_python(front_end, cwd, plan.env)
            self._pythons[number] = found
        return self._pythons[number]

    def find_interpreter(self, attempt: Attempt) -> Interpreter | None:
        return self._find_interpreter(attempt.number, attempt.plan, attempt.report.situation)

    def _find_interpreter(
        self, number: int, plan: Plan, situation: Situation
    ) -> Interpreter | None:
        python = self._find_python(number, plan, situation)
        front_end = BuildContext(situation, plan).get_front_end(plan)
        if not python and front_end.direct and front_end.owns_environment:
            return None
        try:
            return resolve_python(python, env=plan.env, cwd=self.settings.cwd)
        except BuildmedicError:
            return None

    def explain(self, log: LogWriter, status: int, plan: Plan) -> Report:
        from buildmedic.checks.logs.analysis import analyze

        situation = self._describe_situation(plan)
        source = io.BytesIO(output) if (output := log.recover_output()) else log.path
        try:
            with_cwd = situation._replace(cwd=str(self.settings.cwd))
            report = analyze([source], self.settings.catalog, with_cwd, status)
        except InputError:  # a command may print nothing, or no text
            report = report_silent_run(status, situation)
        if log.error:
            gap = Gap(GapKind.INCOMPLETE, f"The log {log.error}.")
            report = replace(report, gaps=(*report.gaps, gap))
        return report

    def refine(self, attempt: Attempt, report: Report, env: Mapping[str, str]) -> Report:
        if not report.findings:
            return report
        from buildmedic.checks.machine import refine

        return refine(
            report,
            cwd=self.settings.cwd,
            env=attempt.plan._replace(base_env=env, assignments=()).variables,
            python=self.find_python(attempt._replace(report=report)),
            catalog=self.settings.catalog,
        )

    def _describe_situation(self, plan: Plan) -> Situation:
        situation = read_machine_situation(plan.env)._replace(retry=shlex.join(plan.argv))
        front_end = BuildContext(situation, plan).get_front_end(plan)
        if front_end.direct:
            situation = front_end.describe(situation)
        return situation.merge(self.settings.situation)

    def _diagnose(self, attempt: Attempt, log: LogWriter, env: Mapping[str, str]) -> Attempt:
        report = Report("run", "failed" if attempt.status else "passed")
        untrusted: frozenset[str] = frozenset()
        try:
            report = self.explain(log, attempt.status, attempt.plan)
            untrusted = list_logged_values(report)
            report = self.refine(attempt, report, env)
        except Exception as error:  # the build's own result must reach the user all the same
            report = note_incomplete(report, error)
        watched = WatchedRun(
            attempt.plan.argv, self.settings.cwd, env, attempt.ended, attempt.usage
        )
        report = apply_measurements(report, watched)
        if attempt.status == 0 and report.verdict != "suspect":
            report = replace(report, verdict="passed")
        return attempt._replace(report=report, untrusted=untrusted)

    def write_constraints(self, plan: Plan) -> str:
        if not plan.constraints:
            return ""
        text = "".join(f"{requirement}\n" for requirement in plan.constraints)
        file = state.store_files(self.state, "constraints", {"build.txt": text}) / "build.txt"
        # The variables that name it are split at spaces, and a URL has none.
        return file.as_uri() if re.search(r"\s", str(file)) else str(file)

    def _show_build_output(
        self, plan: Plan, env: Mapping[str, str]
    ) -> tuple[Sequence[str], Mapping[str, str]]:
        """pip and uv hide the output of a build that passes, and with it any skipped extension."""
        argv, tool = plan.argv, plan.line.tool
        front_end = BuildContext(Situation(), plan).get_front_end(plan)
        for edit in front_end.show_output() if front_end.direct else ():
            if isinstance(edit, ReplaceCommand):
                argv = edit.argv
            elif isinstance(edit, Assignment):
                env = apply_assignments(env, [edit])
        if not tool:  # A script may run uv, which would wrap a compiler's message at any space.
            env = {"UV_NO_WRAP": "1", **env}
        if sys.platform != "linux" or tool == "bazel" or not front_end.hides_pip:
            return argv, env
        # PIP_VERBOSE would also change what `pip list` prints in a script. A configuration file
        # can name the commands, and one more in this search path hides none of the user's.
        try:
            ours = state.store_files(self.state, "configuration", _PIP_CONFIGURATION)
        except OSError:
            return argv, env
        return argv, {
            **env,
            "XDG_CONFIG_DIRS": f"{ours}:{env.get('XDG_CONFIG_DIRS') or '/etc/xdg'}",
        }


def note_incomplete(report: Report, error: Exception) -> Report:
    debug_exception(__name__, "the diagnosis failed", error)
    text = f"The diagnosis is incomplete ({type(error).__name__}: {error})."
    return replace(report, gaps=(*report.gaps, Gap(GapKind.INCOMPLETE, text)))


def list_logged_values(report: Report) -> frozenset[str]:
    return frozenset(
        value
        for finding in (*report.findings, *report.folded)
        for value in finding.values.values()
        if any(value in evidence.text for evidence in finding.evidence)
    )


def _is_plain_file(path: Path) -> bool:
    return path.is_file() or not path.exists()


def _find_input_position() -> int | None:
    """Input from a file can be given to every attempt; a pipe's cannot."""
    try:
        return None if os.isatty(0) else os.lseek(0, 0, os.SEEK_CUR)
    except OSError:
        return None
