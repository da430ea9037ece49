"""Plan the steps that install a package or go through the front end.

The name of a package to install is a cell of our own tables, never a word of the log.
"""

import re
from collections.abc import Iterable, Sequence

from buildmedic.findings.plan.context import Change
from buildmedic.model import Step
from buildmedic.tools.front_ends.base import (
    NO_CACHE,
    NO_DEPS,
    NO_ISOLATION,
    REINSTALL,
    Constraint,
    Edit,
    FrontEnd,
    Install,
    NotApplicable,
    ReplaceCommand,
    split_requirement,
)
from buildmedic.tools.settings_file import Setting, add_setting
from buildmedic.tools.shell import TEMPORARY_FILE, Assignment

_SPECIFIER = r"(?: ?,?(?:[<>]=?|[=!~]=) ?[\w.*+]+)"
_BACKEND = ("setuptools", "wheel")
# From this release, setuptools builds a wheel without the wheel package.
_WHEEL_BUILT_IN = "setuptools>=70.1"


def install_system_package(change: Change, kind: str, name: str) -> None:
    from buildmedic.findings.plan.operations import InstallSystemPackages
    from buildmedic.findings.providers import find_conda_packages, find_system_package
    from buildmedic.tools.package_managers import PACKAGE_MANAGERS

    context = change.context
    if kind == "program" and context.last_passed and context.find_program(name, change.plan):
        raise NotApplicable  # It was offered in case it is missing.
    if context.user_prefixes:
        from buildmedic.findings.plan.user_packages import install_for_user

        if install_for_user(change, kind, name, context.user_prefixes):
            return
    package = find_system_package(kind, name, context.situation)
    if not package:
        raise NotApplicable("our tables hold no package name for this system")
    manager = PACKAGE_MANAGERS[package.platform]
    programs = (p for p in manager.programs if context.find_program(p, change.plan) is not False)
    program = next(programs, None)
    words = (program or manager.programs[0], *manager.install)
    if context.is_local:
        words += manager.assume_yes
        if not package.checked or package.platform == "conda":
            change.blocked = "our tables hold no checked package name for this system"
        elif not program:
            change.blocked = "no package manager that we know is on PATH"
        elif package.for_python and not context.uses_system_python():
            raise NotApplicable("this Python is not the system's, so no system package fits it")
    if manager.needs_root and context.situation.root is False:
        words = ("sudo", *words)
        change.blocked = f"it needs root; run this yourself: {' '.join([*words, *package.names])}"
        if not context.user_prefixes and find_conda_packages(kind, name):
            change.blocked = f"without --allow-user-install, {change.blocked}"
    operations, names = change.plan.operations, package.names
    last = change.operations[-1] if change.operations else None
    if isinstance(last, InstallSystemPackages) and last.program == words:
        change.plan = change.plan._replace(operations=operations[:-1])
        names = tuple(dict.fromkeys((*last.names, *names)))
    change.add(InstallSystemPackages(package.platform, words, names), consent=True)


def plan_python_steps(change: Change, steps: Sequence[Step]) -> None:
    """Plan the steps for Python packages together, since a front end may serve them in one edit."""
    options = [step.value for step in steps if step.is_installer_option]
    wanted = [_get_requirement(step, change) for step in steps if _installs_python(step)]
    constraints = [step.value for step in steps if step.action == "constrain-build"]
    if not (options or wanted or constraints):
        return
    context = change.context
    if options:
        change.assume_command(*context.get_front_end(change.plan).assumed_command)
    isolated = context.is_isolated(change.plan)
    # A pasted log may not show that its build was isolated, as most builds are.
    assume_isolated = not context.is_local or _front_end(change).always_isolates
    for requirement in constraints:
        if not re.fullmatch(rf"[A-Za-z][\w.-]*{_SPECIFIER}+", requirement):
            raise NotApplicable("its constraint is not a name with a version")
        if isolated or (isolated is None and assume_isolated):
            _apply_edits(change, _front_end(change).constrain(requirement))
        else:
            wanted.append(_check_requirement(requirement, change))
    in_build = bool(change.plan.argv) and not supplies_import(change, steps)
    failed_in_isolation = isolated and context.situation.isolated and in_build
    if (NO_ISOLATION in options and isolated is not False) or (wanted and failed_in_isolation):
        _supply(change, wanted)
    elif wanted:
        _apply_edits(change, [Install(tuple(wanted))])
    for option in options:
        if option != NO_ISOLATION:
            _apply_edits(change, _front_end(change).pass_option(option))
        elif isolated is False and not context.is_local:
            change.retries = True


def supplies_import(change: Change, steps: Sequence[Step]) -> bool:
    """Return whether the steps only install what a finished product needs in order to import."""
    return bool(change.finding and change.finding.at_import) and all(map(_installs_python, steps))


def reach_build(change: Change) -> None:
    """Add what the front end needs to run again, to pass on variables and to compile afresh."""
    context = change.context
    _apply_edits(change, _front_end(change).repeat())
    for assignment in change.plan.assignments if change.plan.argv else ():
        _apply_edits(change, _front_end(change).pass_variable(assignment.name))
    if not (change.rebuilds or context.has_passed) or not change.plan.argv:
        return
    options = [NO_CACHE]
    if (context.last_passed or context.has_leftovers or not context.is_local) and _front_end(
        change
    ).installs:
        options.append(REINSTALL)
        # Reinstalling every dependency could replace torch. That is for when one is at fault.
        if change.plan.line.has("install") and context.names_package():
            options.append(NO_DEPS)
    for option in options:
        try:
            _apply_edits(change, _front_end(change).pass_option(option))
        except NotApplicable:
            if option == REINSTALL and context.is_local and _front_end(change).direct:
                raise NotApplicable(
                    "this command would not build an installed package again"
                ) from None


def _front_end(change: Change) -> FrontEnd:
    return change.context.get_front_end(change.plan)


def _installs_python(step: Step) -> bool:
    return step.action == "install-python" or (step.action, step.name) == ("provide", "module")


def _get_requirement(step: Step, change: Change) -> str:
    if step.action == "install-python":
        return _check_requirement(step.value, change)
    from buildmedic.catalog.tables.python_modules import find_distribution

    if name := find_distribution(step.value):
        return name
    raise NotApplicable("our tables do not say which package provides it")


def _check_requirement(requirement: str, change: Change) -> str:
    if change.context.is_local:
        from packaging.utils import canonicalize_name

        from buildmedic.catalog.tables.python_modules import known_distributions

        named = re.fullmatch(rf"([A-Za-z][\w.-]*){_SPECIFIER}*", requirement)
        known = map(canonicalize_name, known_distributions())
        if not named or canonicalize_name(named[1]) not in known:
            change.blocked = "that package is not in our tables"
    return requirement


def _supply(change: Change, requirements: list[str]) -> None:
    """Give an isolated build what it does not declare."""
    from buildmedic.catalog.tables.python_modules import find_distribution

    context = change.context
    missing = change.finding.missing if change.finding else None
    if missing and missing.kind == "module" and (name := find_distribution(missing.name)):
        requirements = [name, *(each for each in requirements if each.lower() != name.lower())]
    # Make and Ninja only ever run below a backend, so they do not say which one it is.
    own_backend = context.situation.builder in ("cmake", "meson", "cargo")
    backend: tuple[str, ...] = () if own_backend or not requirements else _BACKEND
    named = [split_requirement(each)[0] for each in requirements]
    backend = tuple(tool for tool in backend if tool not in named)
    needed = [each for each in requirements if each not in _BACKEND] or requirements
    backend += tuple(each for each in requirements if each not in needed)
    constraints = change.plan.constraints
    _apply_edits(change, _front_end(change).supply(needed, backend))
    if (
        constraints
        and constraints == change.plan.constraints
        and context.is_isolated(change.plan) is False
    ):
        _move_constraints(change)


def _move_constraints(change: Change) -> None:
    """Without isolation the environment itself must meet them, and pip refuses their file."""
    plan = change.plan
    kept = tuple(each for each in plan.assignments if TEMPORARY_FILE not in (each.text or ""))
    change.plan = plan._replace(assignments=kept, constraints=())
    _install(change, Install(plan.constraints))
    if change.plan.get("PIP_BUILD_CONSTRAINT"):
        change.plan = change.plan.assign(Assignment("PIP_BUILD_CONSTRAINT", None))


def _apply_edits(change: Change, edits: Iterable[Edit]) -> None:
    settings = []
    for edit in edits:
        match edit:
            case ReplaceCommand(argv, installs):
                change.needs_consent |= installs
                change.installs |= installs
                change.plan = change.plan._replace(argv=argv)
            case Assignment():
                change.plan = change.plan.assign(edit)
            case Constraint():
                _constrain(change, edit)
            case Install():
                _install(change, edit)
            case Setting():
                settings.append(edit)
    if settings:
        _edit_settings(change, settings)


def _constrain(change: Change, constraint: Constraint) -> None:
    plan = change.plan
    if constraint.requirement in plan.constraints:
        return
    for name in constraint.variables:
        default = "" if plan.get(name) else change.context.get_configured_constraints(name)
        plan = plan.append_word(name, TEMPORARY_FILE, default)
    change.plan = plan._replace(constraints=(*plan.constraints, constraint.requirement))


def _install(change: Change, install: Install) -> None:
    installed = change.context.list_installed() or {}
    lacking = [each for each in install.requirements if not _is_met(each, installed)]
    if "setuptools" not in " ".join(lacking) and _is_met(_WHEEL_BUILT_IN, installed):
        lacking = [each for each in lacking if each != "wheel" or install.requirements == (each,)]
    if lacking:
        operation = change.context.plan_python_install(change, [*install.options, *lacking])
        change.add(operation, consent=True)


def _is_met(requirement: str, installed: dict[str, str]) -> bool:
    if not installed:
        return False
    from packaging.requirements import Requirement
    from packaging.utils import canonicalize_name

    try:
        parsed = Requirement(requirement)
        version = installed.get(canonicalize_name(parsed.name))
        return version is not None and parsed.specifier.contains(version, prereleases=True)
    except ValueError:  # a path, or a version that follows no standard
        return False


def _edit_settings(change: Change, settings: list[Setting]) -> None:
    from buildmedic.findings.plan.operations import EditSettings

    context, file = change.context, settings[0].file
    old = new = context.read(file)
    if old is not None:
        settings = [_match_installed(setting, change) for setting in settings]
        try:
            for setting in settings:
                new = add_setting(new or "", setting)
        except ValueError as error:
            raise NotApplicable(f"{file} cannot be edited: {error}") from None
        if not old or new == old:
            raise NotApplicable("" if old else f"there is no {file} in this directory")
    elif context.is_local:
        raise NotApplicable(f"{file} is not UTF-8 text")
    first = settings[0]
    change.summary = f"Set {first.lines[1]} under {first.lines[0]} in {file}"
    if len(settings) > 1:
        change.summary += f", and add {', '.join(setting.key for setting in settings[1:])}"
    change.add(EditSettings(tuple(settings), old, new), consent=True)


def _match_installed(setting: Setting, change: Change) -> Setting:
    """An extension must be built against the release that it will run with, as with torch."""
    if not isinstance(setting.value, list) or "extra-build-dependencies" not in setting.table:
        return setting
    installed = change.context.list_installed() or {}
    versions = ((name, installed.get(name.lower(), "")) for name in setting.value)
    pins = [
        f"{name}=={version.partition('+')[0]}" if version else name for name, version in versions
    ]
    return setting._replace(value=pins)
