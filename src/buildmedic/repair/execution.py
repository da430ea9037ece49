"""Perform the operations of a plan, and undo them if its attempt does not help."""

import contextlib
import os
import re
import shlex
import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from buildmedic.findings.plan import operations as op
from buildmedic.findings.plan.build_tree import OBJECTS, read_clock
from buildmedic.findings.plan.context import Change
from buildmedic.findings.plan.local_build import LocalBuild
from buildmedic.findings.plan.stale_files import find_free_name, require_dead_holder
from buildmedic.formats.files import write_atomically
from buildmedic.host import cmake_cache
from buildmedic.host.conda_prefix import unregister_prefix
from buildmedic.host.distributions import read_installed_versions
from buildmedic.host.files import read_text_file
from buildmedic.host.snapshot import copy_project
from buildmedic.repair.attempt import Attempt, Runner
from buildmedic.repair.journal import Journal
from buildmedic.repair.saved_environment import SavedEnvironment
from buildmedic.tools.front_ends.base import NotApplicable
from buildmedic.tools.package_managers import PACKAGE_MANAGERS

# These would send a package somewhere other than the target environment.
_REDIRECT_INSTALLS = ("PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "PIP_USER", "PIP_PYTHON")
_OUTPUT = re.compile(r" -o +((?:[\w.+/-]*/)?[\w+-]+(?:\.[\w.-]*\b(?:o|so)|\.s?o)?)(?!\S)")
_LOG_BYTES = 4 << 20
_NOT_FOUND = r"No such file|No rule to make|cannot find|cannot open|missing and no known rule"


class Execution:
    """The operations of one change. End it with `commit` or `undo`."""

    def __init__(self, runner: Runner, build: LocalBuild, change: Change) -> None:
        self._runner, self._build, self._change = runner, build, change
        self._journal = Journal(runner.journal_tree)
        self._undo_steps: list[Callable[[], object]] = []
        self._environment = SavedEnvironment()
        self._permanent = False
        self._started = read_clock()

    def perform(self) -> None:
        """Raises `NotApplicable` or OSError if an operation fails."""
        if self._runner.piped_input and self._runner.piped_input.lost:
            raise NotApplicable(
                "the command's standard input could not be kept for another attempt"
            )
        if self._build.builds_python and self._build.interpreter:
            self._environment.save(self._build.interpreter)
        for operation in self._change.operations:
            self._perform(operation)
        with contextlib.suppress(OSError):  # The tree may be read-only.
            self._journal.expect_outputs(self._list_outputs())

    def _list_outputs(self) -> list[Path]:
        """Return the files of the tree that the last attempt's compilers were told to write."""
        names = dict.fromkeys(_OUTPUT.findall(read_text_file(self._build.log, _LOG_BYTES)))
        paths = (Path(os.path.realpath(self._build.directory / name)) for name in names)
        return [path for path in paths if path.is_relative_to(self._runner.journal_tree)]

    def restore_needed(self, attempt: Attempt) -> bool:
        """Put back what the attempt missed and could not make. Returns whether there was any."""
        texts = (each.text for finding in attempt.report.findings for each in finding.evidence)
        missed = " ".join(text for text in texts if re.search(_NOT_FOUND, text))
        names = set(re.findall(r"[\w.+-]*\w", missed)) if not attempt.succeeded else set()
        needed = [path for path in self._journal.list_absent_products() if path.name in names]
        self._journal.restore(needed)
        self._build.tree.needed.update(needed)
        return bool(needed)

    def commit(self) -> int:
        """Keep the change, and return how many objects were compiled again.

        The plan is left naming only the files that the build proved it can make.
        """
        kept = {*self._journal.list_absent_products(), *self._build.tree.needed}
        self._journal.commit()
        self._environment.discard()
        operations, count = list(self._build.plan.operations), 0
        for each in self._change.operations:
            if isinstance(each, op.DiscardProducts):
                each = op.DiscardProducts(*(tuple(p for p in ps if p not in kept) for ps in each))
                count += sum(path.suffix in OBJECTS for path in each.paths)
            operations.append(each)
        self._change.plan = self._change.plan._replace(operations=tuple(operations))
        return count

    def undo(self) -> bool:
        """Return whether everything could be undone."""
        if any(isinstance(each, op.DiscardProducts) for each in self._change.operations):
            self._discard_new_products()
        complete = self._journal.roll_back()
        complete &= self._environment.restore()
        for step in reversed(self._undo_steps):
            with contextlib.suppress(OSError):
                step()
        return complete and not self._permanent

    def _discard_new_products(self) -> None:
        """They hold the undone flags. They go beside the run's logs, rather than being deleted."""
        directory = self._runner.directory / f"discarded-{len(self._runner.attempts)}"
        for number, path in enumerate(self._build.tree.find_products_since(self._started)):
            with contextlib.suppress(OSError):
                directory.mkdir(exist_ok=True)
                shutil.move(path, directory / f"{number}-{path.name}")

    def _perform(self, operation: op.Operation) -> None:
        journal, cwd = self._journal, self._build.directory
        match operation:
            case op.InstallSystemPackages():
                self._install_system_packages(operation)
            case op.InstallPythonPackages():
                self._install_python_packages(operation)
            case op.InstallCondaPrefix():
                self._install_conda_prefix(operation)
            case op.FetchSubmodules(argv):
                self._permanent = True
                self._run(argv, {**self._change.plan.env, "GIT_TERMINAL_PROMPT": "0"})
            case op.MakeDirectory(path):
                (cwd / path).mkdir(parents=True)
                self._undo_steps.append((cwd / path).rmdir)
            case op.MakeLink(link, target):
                link.parent.mkdir(parents=True, exist_ok=True)
                with contextlib.suppress(FileExistsError):
                    link.symlink_to(target)
            case op.EditSettings(settings, old, new):
                file = settings[0].file
                if self._build.read(file) != old or new is None:
                    raise NotApplicable(f"{file} has changed since the fix was planned")
                journal.write(cwd / file, new.encode())
            case op.SetAside(path, aside, is_lock):
                if is_lock:
                    require_dead_holder(path)  # again, as asking for consent takes time
                journal.rename(path, aside)
            case op.RenewCMakeCache():
                self._renew_cmake_cache(operation)
            case op.UpdateCMakeCache(cache, values):
                journal.write(cache, cmake_cache.edit_entries(cache, dict(values)), "cache")
            case op.DiscardProducts(paths):
                journal.set_aside(paths)
            case op.PatchSources():
                self._patch_sources(operation)
            case op.Pause(seconds):
                time.sleep(seconds)
            case op.AppendToCMakeCache():
                raise AssertionError("only a plan made from a log has this operation")

    def _patch_sources(self, patch: op.PatchSources) -> None:
        source, copy, tree = patch.source, patch.copy, self._build.tree
        if source != copy:
            copy_project(source, copy)
            directories = tree.directories
            # From now on, stale products are those in the copy.
            tree.directories = [*(each for each in directories if each != source), copy.resolve()]
            self._undo_steps.append(lambda: setattr(tree, "directories", directories))
        for name, old, new in patch.files:
            if not (copy / name).is_file():
                continue  # It is the output of an earlier build, which the copy leaves out.
            if (copy / name).read_bytes() != old:
                raise NotApplicable(f"{name} has changed since the patch was made")
            if source == copy:
                self._journal.write(copy / name, new)
            else:
                write_atomically(copy / name, new)

    def _run(self, argv: Sequence[str], env: Mapping[str, str]) -> None:
        if failure := self._runner.run_operation(argv, env):
            raise NotApplicable(f"{shlex.join(argv)} failed: {failure}")

    def _install_system_packages(self, install: op.InstallSystemPackages) -> None:
        manager = PACKAGE_MANAGERS[install.platform]
        env = {**self._runner.settings.env, "DEBIAN_FRONTEND": "noninteractive"}
        argv = [*install.program, *manager.unattended, *install.names]
        self._permanent = True
        try:
            self._run(argv, env)
        except NotApplicable as failure:
            if not (manager.stale_lists and re.search(manager.stale_lists, str(failure))):
                raise
            self._run([install.program[0], "update"], env)
            self._run(argv, env)

    def _install_conda_prefix(self, install: op.InstallCondaPrefix) -> None:
        """One that is complete is used as it is, since earlier builds may load its libraries."""
        mark = install.prefix / ".complete"
        if not mark.exists():
            shutil.rmtree(install.prefix, ignore_errors=True)
            self._undo_steps.append(lambda: shutil.rmtree(install.prefix))
            try:
                self._run(install.argv, self._runner.settings.env)
            finally:
                unregister_prefix(install.prefix, self._runner.settings.env)
            mark.touch()

    def _install_python_packages(self, install: op.InstallPythonPackages) -> None:
        env = {k: v for k, v in self._runner.settings.env.items() if k not in _REDIRECT_INSTALLS}
        if python := self._build.interpreter:
            before = read_installed_versions(python)

            def undo() -> None:
                changed = {
                    name for name, _ in read_installed_versions(python).items() - before.items()
                }
                if replaced := [f"{n}=={before[n]}" for n in sorted(changed & before.keys())]:
                    self._runner.run_operation([*install.install, "--no-deps", *replaced], env)
                if added := sorted(changed - before.keys()):
                    self._runner.run_operation([*install.uninstall, *added], env)

            self._undo_steps.append(undo)
        else:
            self._permanent = True
        for argv in install.commands:
            self._run(argv, env)

    def _renew_cmake_cache(self, renewal: op.RenewCMakeCache) -> None:
        cache, aside, configure = renewal
        options = cmake_cache.extract_options(cache)
        shutil.copy2(cache, aside)
        self._undo_steps.append(aside.unlink)
        self._journal.write(cache, os.fsencode(options), "cache")
        for probe in cmake_cache.list_compiler_probes(cache):
            self._journal.rename(probe, find_free_name(probe))
        if configure:
            self._run(configure, self._change.plan.env)
