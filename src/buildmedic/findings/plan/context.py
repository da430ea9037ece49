"""What the planner knows about a failed build, and the change that it is putting together."""

from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from buildmedic.findings.plan.build_plan import Plan, split_assignments
from buildmedic.model import Finding, Situation
from buildmedic.tools.front_ends import FRONT_ENDS, choose_front_end
from buildmedic.tools.front_ends.base import FrontEnd
from buildmedic.tools.shell import split_chain

if TYPE_CHECKING:
    from buildmedic.findings.plan.operations import InstallPythonPackages, Operation


class BuildContext:
    """A build that is known only by its situation. `LocalBuild` overrides what it can find out."""

    is_local = False
    cwd: Path | None = None
    script = ""
    """The text of the user's script, if the command is one."""
    makefile: str | None = None
    """The text of the makefile, if it is known. Empty if there is none."""
    untrusted: Collection[str] = ()
    """The values that came from the log."""
    has_passed = False
    """An attempt exited with 0. Its wheels are still in the cache, even if it was undone."""
    last_passed = False
    has_leftovers = False
    """Such an attempt could not be undone, so what it installed is still there."""
    user_prefixes: Path | None = None
    """Where missing packages go in place of the system, if the user has allowed that."""

    def __init__(self, situation: Situation, plan: Plan | None = None) -> None:
        self.situation = situation
        self.plan = _plan_from_text(situation.retry) if plan is None else plan
        self.line = self.plan.line

    def uses(self, tool: str) -> bool:
        return tool in (self.line.tool, self.situation.builder, self.situation.installer)

    @cached_property
    def builds_python(self) -> bool:
        known = self.situation.front_end or self.situation.uses_torch
        return bool(known) or self.line.tool in FRONT_ENDS or any(map(self.uses, _PYTHON_TOOLS))

    def get_front_end(self, plan: Plan) -> FrontEnd:
        """Return the build's front end, or else the one for the installer that is in use."""
        name = plan.line.tool if plan.line.tool in FRONT_ENDS else self.situation.front_end
        front_end = choose_front_end(name, self.uses)
        return front_end(plan.line, plan.variables, self.situation, self.read)

    def is_isolated(self, plan: Plan) -> bool | None:
        """The one answer to whether the build runs in an environment of its own."""
        stated = self.get_front_end(plan).isolated
        return self.situation.isolated if stated is None else stated

    def names_package(self) -> bool:
        """Whether the command names the failing package, which is then not a mere dependency."""
        package = self.situation.package.lower().replace("_", "-")
        words = " ".join(self.line.arguments).lower().replace("_", "-")
        return bool(package and package in words) or self.line.has(".")

    def uses_system_python(self) -> bool | None:
        return None

    def read(self, name: str) -> str | None:
        return None

    def find_program(self, name: str, plan: Plan) -> bool | None:
        return None

    def find_directory(self, name: str) -> bool | None:
        return None

    def list_installed(self) -> dict[str, str] | None:
        """Return the target environment's versions by canonical name, if it is known."""
        return None

    def get_python_cflags(self) -> str:
        """Return the flags that setuptools drops when CFLAGS is set."""
        return "-O3 -DNDEBUG" if self.situation.os != "windows" else ""

    def get_logged_optimisation(self) -> str:
        levels = [flag for flag in self.situation.flags.split() if flag.startswith("-O")]
        return "".join(levels[-1:])

    def get_configured_constraints(self, variable: str) -> str:
        """Return the files in pip's configuration that setting this variable would hide."""
        return ""

    def count_running_jobs(self, plan: Plan) -> int | None:
        return None

    def plan_python_install(
        self, change: "Change", words: Sequence[str]
    ) -> "InstallPythonPackages":
        from buildmedic.findings.plan.operations import InstallPythonPackages

        pip = self.get_front_end(change.plan).pip
        return InstallPythonPackages(tuple(pip("install", *words)), (), ())

    def plan_submodules(self) -> list["Operation"]:
        from buildmedic.findings.plan.operations import FetchSubmodules

        return [FetchSubmodules(("git", "submodule", "update", "--init", "--recursive"))]

    def plan_stale_files(self, change: "Change") -> None:
        change.rebuilds = True

    def plan_wrappers(self, plan: Plan) -> Plan:
        return plan


_PYTHON_TOOLS = ("pip", "uv", "setuptools")


def _plan_from_text(command: str) -> Plan:
    if not command:
        return Plan(())
    chain = split_chain(command)
    if not chain or len(chain) > 1:
        return Plan(("sh", "-c", command))
    assignments, argv = split_assignments(chain[0])
    return Plan(("env", *chain[0]) if assignments else tuple(argv))


class Change:
    """One way to apply a fix: the plan to try next, and what it needs."""

    def __init__(self, context: BuildContext, finding: Finding | None = None) -> None:
        self.context, self.finding, self.plan = context, finding, context.plan
        self.summary = ""
        """Replaces the fix's own, which describes another way."""
        self.rebuilds = False
        """Whatever was compiled before must be compiled again."""
        self.retries = False
        """Running the same command again is the whole change."""
        self.needs_consent = False
        self.installs = False
        self.blocked = ""
        """Why buildmedic cannot execute the plan, although the user can."""

    @property
    def operations(self) -> tuple["Operation", ...]:
        """Those that this change adds."""
        return self.plan.operations[len(self.context.plan.operations) :]

    @property
    def installs_system_wide(self) -> bool:
        from buildmedic.findings.plan.operations import InstallSystemPackages

        return any(isinstance(each, InstallSystemPackages) for each in self.operations)

    def add(self, *operations: "Operation", consent: bool = False) -> None:
        from buildmedic.findings.plan.operations import INSTALLS

        self.plan = self.plan.add_operations(*operations)
        self.needs_consent |= consent
        self.installs |= any(isinstance(operation, INSTALLS) for operation in operations)

    def assume_command(self, *argv: str) -> None:
        """Use this usual command where a log does not show the user's own."""
        if not self.plan.argv:
            self.plan = self.plan._replace(argv=argv)
