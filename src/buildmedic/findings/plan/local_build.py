"""A build that ran on this machine, whose files and environment the planner can read."""

import contextlib
import copy
import os
import re
from collections.abc import Collection, Sequence
from functools import cached_property, partial
from pathlib import Path

from buildmedic.findings.plan.build_plan import Plan
from buildmedic.findings.plan.build_tree import BuildTree
from buildmedic.findings.plan.context import BuildContext, Change
from buildmedic.findings.plan.job_limits import JOB_OPTION, list_stated_counts
from buildmedic.findings.plan.operations import FetchSubmodules, InstallPythonPackages, Operation
from buildmedic.findings.plan.stale_files import plan_stale_files
from buildmedic.findings.plan.wrappers import add_wrappers
from buildmedic.host.distributions import find_pip_command, read_installed_versions
from buildmedic.host.files import read_text_file
from buildmedic.host.interpreters import Interpreter
from buildmedic.host.submodules import make_update_commands, read_submodules
from buildmedic.host.watcher import ResourceUsage
from buildmedic.model import Situation
from buildmedic.process import capture
from buildmedic.process.programs import which
from buildmedic.tools.front_ends import FRONT_ENDS
from buildmedic.tools.front_ends.base import NO_ISOLATION, NotApplicable

_LONGEST_SCRIPT = 256 << 10
_LOG_BYTES = 1 << 20
_OPTIMISATION = r"(?<= )(?:-O[123sz]?|-DNDEBUG)(?= )"


class LocalBuild(BuildContext):
    is_local = True

    def __init__(
        self,
        situation: Situation,
        plan: Plan,
        *,
        cwd: Path,
        state: Path,
        tree: BuildTree,
        interpreter: Interpreter | None,
        log: Path,
        usage: ResourceUsage,
        tools: Collection[str],
    ) -> None:
        """`tools` are those that the log and the watched processes show."""
        situation = situation._replace(cwd=str(cwd))
        super().__init__(situation, plan)
        self.cwd = self.directory = cwd
        self.state, self.tree, self.interpreter = state, tree, interpreter
        self.log, self.usage, self.tools = log, usage, tools
        self.script, self.makefile = self._read_script(), self._read_makefile()
        if self.get_front_end(plan).is_target_pip:
            self.situation = situation._replace(pip_version=self._installed.get("pip", ""))
        if interpreter:
            self.situation = self.situation._replace(python=interpreter.short_version)

    def with_plan(self, plan: Plan) -> "LocalBuild":
        changed = copy.copy(self)
        changed.plan, changed.line = plan, plan.line
        return changed

    def _read_script(self) -> str:
        if self.line.tool not in ("", "python", "configure"):
            return ""
        texts = [" ".join(self.plan.argv)]
        for word in re.split(r"[\s;&|()]+", texts[0])[:50]:
            texts.append(read_text_file(self.directory / word, _LONGEST_SCRIPT))
        return "\n".join(text for text in texts if "\0" not in text)

    def _read_makefile(self) -> str:
        line, directory = self.line, self.directory
        names = ["GNUmakefile", "makefile", "Makefile"]
        if line.tool == "make":
            directory /= line.option("-C", "--directory") or ""
            names = list(filter(None, [line.option("-f", "--file")])) or names
        elif line.tool:
            return ""
        text = next(filter(None, (read_text_file(directory / name) for name in names)), "")
        return "" if "CMAKE generated file" in text[:200] else text

    def uses(self, tool: str) -> bool:
        patterns = (e.script_command for e in FRONT_ENDS.values() if e.own_installer == tool)
        if any(pattern and re.search(pattern, self.script) for pattern in patterns):
            return True
        if tool == "setuptools" and "setup.py" in self.script:
            return True
        return super().uses(tool) or tool in self.tools

    def is_isolated(self, plan: Plan) -> bool | None:
        return False if NO_ISOLATION in self.script else super().is_isolated(plan)

    def names_package(self) -> bool:
        return bool(self.tree.directories) or super().names_package()

    def read(self, name: str) -> str | None:
        """An absent file is empty. A settings file must be UTF-8, and is written back exactly."""
        try:
            return (self.directory / name).read_bytes().decode()
        except OSError:
            return ""
        except UnicodeDecodeError:
            return None

    def find_program(self, name: str, plan: Plan) -> bool:
        return bool(which(name, plan.env, self.directory))

    def find_directory(self, name: str) -> bool:
        return os.path.isdir(self.directory / name)

    def uses_system_python(self) -> bool:
        return bool(self.interpreter and self.interpreter.base_prefix == "/usr")

    @cached_property
    def _installed(self) -> dict[str, str]:
        return read_installed_versions(self.interpreter) if self.interpreter else {}

    def list_installed(self) -> dict[str, str]:
        return self._installed

    def get_python_cflags(self) -> str:
        if not self.interpreter:
            return super().get_python_cflags()
        return " ".join(self.interpreter.config.get("CFLAGS", "").split())

    def get_logged_optimisation(self) -> str:
        """Only these fixed words can be taken from the log."""
        if self.line.tool == "make":
            return ""
        shown = re.findall(_OPTIMISATION, read_text_file(self.log, _LOG_BYTES))
        levels = [flag for flag in shown if flag.startswith("-O")]
        return " ".join([*levels[-1:], *{"-DNDEBUG"}.intersection(shown)])

    def get_configured_constraints(self, variable: str) -> str:
        if not (variable.startswith("PIP_") and self.interpreter):
            return ""
        argv = [self.interpreter.executable, "-I", "-m", "pip", "config", "list"]
        key = variable.removeprefix("PIP_").lower().replace("_", "-")
        listed = capture(argv, env=self.plan.env).stdout
        values = re.findall(rf"(?m)^(?:global|install)\.{key}='(.*)'$", listed)
        return " ".join(values[-1].replace("\\n", " ").split()) if values else ""

    def count_running_jobs(self, plan: Plan) -> int:
        usage = self.usage
        if plan.jobs:
            return plan.jobs
        if stated := list_stated_counts(plan, self.script):
            return max(*stated, usage.jobs_asked, usage.most_compiles if max(stated) == 1 else 0)
        words = (*self.line.arguments, *plan.get("MAKEFLAGS").split())
        parallel = any(re.fullmatch(JOB_OPTION, word) for word in words)
        if self.line.tool == "make" and not parallel and usage.most_compiles <= 1:
            return 1
        # With no count given, builders start about one job a processor, and Ninja two more.
        default = usage.cpus + 2 if self.uses("ninja") else usage.cpus
        return max(usage.jobs_asked, usage.most_compiles, default, 2)

    def plan_python_install(self, change: Change, words: Sequence[str]) -> InstallPythonPackages:
        front_end, python = self.get_front_end(change.plan), self.interpreter
        if front_end.owns_environment and front_end.direct:
            pip = front_end.pip
            setup, install, uninstall = pip()[:-1], pip("install")[-1], pip("uninstall", "-y")[-1]
            return InstallPythonPackages((*setup, (*install, *words)), uninstall, install)
        if not python:
            raise NotApplicable("the build's Python was not found")
        if not python.is_virtual:
            where = python.executable
            change.blocked = f"{where} is not in a virtual environment, so nothing is put there"
        uv, has_pip = front_end.outside_installer, "pip" in self._installed
        find = partial(find_pip_command, python.executable, has_pip, change.plan.env, uv=uv)
        install, uninstall = find("install") or (), find("uninstall", "-y") or ()
        if not install:
            raise NotApplicable(f"{python.executable} has no pip, and there is no uv on PATH")
        return InstallPythonPackages(((*install, *words),), uninstall, install)

    def plan_submodules(self) -> list[Operation]:
        """Only the empty ones: updating one at another commit would move the user's work."""
        env = self.plan.env
        found = [each for top in self.tree.directories for each in read_submodules(top, env)]
        if empty := [each for each in found if each.state == "empty"]:
            return [
                FetchSubmodules(tuple(argv)) for argv in make_update_commands(empty, self.directory)
            ]
        if moved := [each.name for each in found if each.state == "moved"]:
            raise NotApplicable(
                f"{moved[0]} is checked out at another commit; only you can move it"
            )
        raise NotApplicable("git lists no empty submodule here")

    def plan_stale_files(self, change: Change) -> None:
        plan_stale_files(change, self.directory, self.tree.directories)

    def plan_wrappers(self, plan: Plan) -> Plan:
        if plan.wrapped == self.plan.wrapped:
            return plan
        if self.situation.os == "windows":
            raise NotApplicable("its wrapper scripts need a POSIX shell")
        with contextlib.suppress(OSError):
            has_cache = self.uses("cmake") or self.uses("ninja")
            return add_wrappers(plan, self.directory, self.state, launcher=has_cache)
        raise NotApplicable(f"its wrapper scripts cannot be written in {self.state}")
