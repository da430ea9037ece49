"""Turn a fix's steps into changes to one build, the least intrusive first."""

import itertools
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from buildmedic.findings.plan import installing
from buildmedic.findings.plan.context import BuildContext, Change
from buildmedic.findings.plan.flags import append_flag
from buildmedic.findings.plan.job_limits import limit_jobs
from buildmedic.findings.plan.rendering import render_plan
from buildmedic.findings.plan.validate import validate_step
from buildmedic.model import Finding, Fix, Step
from buildmedic.tools.front_ends import FRONT_ENDS
from buildmedic.tools.front_ends.base import NotApplicable
from buildmedic.tools.shell import Assignment

RETRY_PAUSE_SECONDS = 2

# Variables that CMake reads only when it makes a new cache, and the entries that they become.
_CMAKE_ENTRIES = {
    "CMAKE_POLICY_VERSION_MINIMUM": "CMAKE_POLICY_VERSION_MINIMUM",
    "CUDAARCHS": "CMAKE_CUDA_ARCHITECTURES",
}
_COMPILERS = ("CC", "CXX", "FC", "CUDACXX", "CUDAHOSTCXX", "NVCC_CCBIN")
_CONFIGURE_COMMANDS = {
    "cmake": ("cmake", "-B", "build"),
    "meson": ("meson", "setup", "--reconfigure", "build"),
    "bazel": ("bazel", "build", "//..."),
    "configure": ("./configure",),
}
# A change of these flags discards stale objects by itself, which needs no consent.
_REBUILDING_FLAGS = ("-fPIC", "-fcommon")


def plan_changes(
    steps: Sequence[Step], context: BuildContext, finding: Finding | None = None
) -> Iterator[Change]:
    """Yield each way to apply the steps. Raises `NotApplicable` when there is no other."""
    for step in steps if context.is_local else ():
        validate_step(step, context.untrusted)
    rest = [step for step in steps if step.action != "rebuild"]
    if rest and all(step.value in _REBUILDING_FLAGS for step in rest):
        steps = rest
    for route in _list_routes(steps):
        change = Change(context, finding)
        for step in steps:
            _apply_step(change, step, route)
        installing.plan_python_steps(change, steps)
        if change.plan != context.plan or change.rebuilds or change.retries:
            if not installing.supplies_import(change, steps):
                _finish(change)
            yield change


def plan_fix(fix: Fix, context: BuildContext, finding: Finding | None = None) -> Fix:
    """Return the fix with the command, diff and mode of its first plan.

    Raises `NotApplicable` if the situation rules the fix out.
    """
    change = next(plan_changes(fix.steps, context, finding), None)
    if change is None:
        raise NotApplicable
    return describe_fix(fix, change)


def describe_fix(fix: Fix, change: Change) -> Fix:
    context, diff = change.context, ""
    if change.operations:
        from buildmedic.findings.plan.operation_text import render_diff

        diff = render_diff(change.operations)
    return replace(
        fix,
        summary=change.summary or fix.summary,
        command=render_plan(change.plan, context.situation, context.cwd) or None,
        diff=diff,
        mode="consent" if change.needs_consent else "automatic",
    )


def _list_routes(steps: Sequence[Step]) -> Iterator[int]:
    """Route 0 uses the builder's own means. Later ones use wrappers, or fewer jobs still."""
    if any(step.action == "limit-jobs" for step in steps):
        return itertools.count()
    wrappable = any(s.action == "append-flag" or s.name in ("cmake", "meson") for s in steps)
    return iter(range(2 if wrappable else 1))


def _apply_step(change: Change, step: Step, route: int) -> None:
    context, before = change.context, change.plan
    name, value = step.name, step.value
    match step.action:
        case "set":
            _set_variable(change, name, value)
        case "unset":
            change.plan = change.plan.assign(Assignment(name, None))
        case "prepend-path":
            if context.find_directory(value) is False:
                raise NotApplicable(f"{value} is not a directory")
            if change.plan.get(name).split(os.pathsep)[0] != value:
                change.plan = change.plan.assign(Assignment(name, value, "prepend"))
        case "append-flag":
            append_flag(change, name, value, wrap=route == 1)
        case "add-argument" if not step.is_installer_option:
            _add_argument(change, name, value, route)
        case "limit-jobs":
            limit_jobs(change, value, route)
        case "provide" if name != "module":
            installing.install_system_package(change, name, value)
        case "make-directory" if not context.find_directory(value):
            from buildmedic.findings.plan.operations import MakeDirectory

            change.add(MakeDirectory(value), consent=True)
        case "link-library":
            _link_library(change, name, Path(value))
        case "init-submodules":
            change.add(*context.plan_submodules())
        case "rebuild":
            change.needs_consent = True
            context.plan_stale_files(change)
        case "retry" if change.plan == context.plan and not change.rebuilds:
            from buildmedic.findings.plan.operations import Pause

            change.add(Pause(RETRY_PAUSE_SECONDS))
            change.retries = True
    change.needs_consent |= step.consent
    if "ARCH" in name + value and _drops_gpu_code(step, before.get(name), " ".join(before.argv)):
        change.needs_consent = True


def _drops_gpu_code(step: Step, old: str, command: str) -> bool:
    """A list that replaces an unknown one may drop an architecture that the product had."""
    from buildmedic.tools.gpu_targets import drops_architectures, is_architecture_variable

    if step.action == "add-argument":
        return drops_architectures("CMAKE_ARGS", command, step.value)
    if step.action == "append-flag":
        return False
    if is_architecture_variable(step.name) and not old:
        return True
    return drops_architectures(step.name, old, step.value)


def _finish(change: Change) -> None:
    """Add what any change needs in order to take effect."""
    context = change.context
    change.rebuilds |= context.last_passed
    if context.builds_python:
        installing.reach_build(change)
    change.plan = context.plan_wrappers(change.plan)
    if context.is_local:
        from buildmedic.findings.plan.stale_products import plan_cleanup

        plan_cleanup(change)
    elif change.rebuilds and change.plan.line.tool == "make":
        change.plan = change.plan.add_arguments("-B")


def _set_variable(change: Change, name: str, value: str) -> None:
    context, old = change.context, change.plan.get(name)
    # A value that shares a word with the user's own was worked out from it, and replaces it.
    if name.endswith("FLAGS") and value.startswith("-") and not {*value.split()} & {*old.split()}:
        for flag in value.split():
            append_flag(change, name, flag, wrap=False)
        return
    if name in _COMPILERS and context.find_program(value, change.plan) is False:
        raise NotApplicable(f"{value} is not installed")
    if name.endswith("TIMEOUT") and old.isdigit() and value.isdigit() and int(old) >= int(value):
        return
    change.plan = change.plan.assign(Assignment(name, value))
    if name in _CMAKE_ENTRIES:
        change.plan = change.plan.add_cmake_entry(_CMAKE_ENTRIES[name], value)
    if name == "TMPDIR" and not context.find_directory(value):
        from buildmedic.findings.plan.operations import MakeDirectory

        change.add(MakeDirectory(value))


def _link_library(change: Change, name: str, library: Path) -> None:
    from buildmedic.findings.plan.operations import MakeLink
    from buildmedic.host.state import locate_links

    directory = locate_links(library.parent, change.plan.env)
    if (link := MakeLink(directory / name, library)) not in change.plan.operations:
        change.add(link)
    has_cmake = change.context.uses("cmake") or change.context.read("CMakeLists.txt")
    for variable in ("LIBRARY_PATH", "CMAKE_LIBRARY_PATH") if has_cmake else ("LIBRARY_PATH",):
        if str(directory) not in change.plan.get(variable).split(os.pathsep):
            change.plan = change.plan.assign(Assignment(variable, str(directory), "prepend"))


def _add_argument(change: Change, tool: str, argument: str, route: int) -> None:
    context = change.context
    if not context.is_local and change.plan.line.tool not in (tool, *FRONT_ENDS):
        change.plan = change.plan._replace(argv=_CONFIGURE_COMMANDS.get(tool, (tool,)))
    line = change.plan.line
    configures = line.tool in ("cmake", "meson") and not line.has("--build")
    standard = re.fullmatch(r"-D(?:CMAKE_CXX_STANDARD=|cpp_std=c\+\+)(\d\d)", argument)
    # The option cannot be passed, or the project's own setting overrode it.
    if standard and (route or not (configures or context.builds_python)):
        append_flag(change, "CXXFLAGS", f"-std=gnu++{standard[1]}", wrap=route == 1)
    elif tool == "cmake":
        _add_cmake_argument(change, argument, route)
    elif tool == line.tool:
        change.plan = change.plan.add_arguments(argument)
    elif tool == "meson" and line.tool in FRONT_ENDS and FRONT_ENDS[line.tool].config_option:
        change.plan = change.plan.add_arguments(f"-Csetup-args={argument}")
    else:
        raise NotApplicable(f"{argument} cannot be passed to {tool} through this command")


def _add_cmake_argument(change: Change, argument: str, route: int) -> None:
    context, plan, line = change.context, change.plan, change.plan.line
    defined = re.fullmatch(r"-D(\w+)(?::\w+)?=(.*)", argument)
    variable = defined and {entry: name for name, entry in _CMAKE_ENTRIES.items()}.get(defined[1])
    if defined:
        plan = plan.add_cmake_entry(defined[1], defined[2])
    if line.tool == "cmake" and not line.has("--build"):
        plan = plan.add_arguments(argument)
    # A -D of the user's own would hide the variable.
    elif defined and variable and defined[1] not in plan.get("CMAKE_ARGS") + context.script:
        plan = plan.assign(Assignment(variable, defined[2]))
    elif line.tool not in ("cmake", "make", "ninja"):
        if not route and (context.builds_python or "CMAKE_ARGS" in context.script):
            plan = plan.append_word("CMAKE_ARGS", argument)
        else:
            plan = plan.wrap("cmake", argument)
    change.plan = plan
