"""Choose, among a problem's fixes, those that fit this build, and fill in its values."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from buildmedic.catalog import FixTemplate
from buildmedic.catalog.templates import conditions_hold, fill
from buildmedic.model import Finding, Fix, Situation, Step
from buildmedic.model.debug import debug
from buildmedic.model.situation import UNKNOWN

MOST_FIXES = 3

# We build these from quoted parts, so they enter a command as they are.
_READY_COMMANDS = frozenset({"retry", "rerun", "pip"})
# How to find the package that has a file.
_FILE_SEARCH = {
    "": "apt-file search or dnf provides",
    "debian": "apt-file search",
    "fedora": "dnf provides",
    "alpine": "the contents search of pkgs.alpinelinux.org",
    "macos": "brew search",
    "windows": "vcpkg search or conda search",
}
_CONSENT_ACTIONS = ("provide", "install-python", "rebuild", "make-directory")


def make_fix(
    summary: str,
    steps: Sequence[Step] = (),
    situation: Situation = UNKNOWN,
    *,
    command: str | None = None,
    consent: bool = False,
    confirmed: bool = False,
) -> Fix:
    """Return a fix whose command the planner writes from `steps`, unless `command` is given.

    That is written for a POSIX shell and pip. `consent` marks steps that change the product.
    """
    if consent:
        steps = [replace(step, consent=True) for step in steps]
    fix = Fix(summary, steps=tuple(steps), confirmed=confirmed)
    fix = replan_fix(fix, situation)
    if command:
        from buildmedic.findings.commands import adapt_command

        return replace(fix, command=adapt_command(command, situation))
    return fix


def replan_fix(fix: Fix, situation: Situation) -> Fix:
    """Return the fix as planned for this situation. One that cannot be planned has no command."""
    from buildmedic.findings.plan.context import BuildContext
    from buildmedic.findings.plan.planner import plan_fix
    from buildmedic.tools.front_ends.base import NotApplicable

    if not fix.steps:
        return fix
    try:
        return plan_fix(fix, BuildContext(situation))
    except NotApplicable as reason:
        debug(__name__, "no plan for %r: %s", fix.summary, reason)
    consent = any(step.consent or step.action in _CONSENT_ACTIONS for step in fix.steps)
    return replace(fix, command=None, diff="", mode="consent" if consent else "automatic")


def adapt_fixes(finding: Finding, situation: Situation) -> Finding:
    """Write the commands of a finding, which are for a POSIX shell, for the situation's shell."""
    from buildmedic.findings.commands import adapt_command

    fixes = (
        replace(fix, command=adapt_command(fix.command, situation)) if fix.command else fix
        for fix in finding.fixes
    )
    return replace(finding, fixes=tuple(fixes))


def fill_fixes(
    templates: Iterable[FixTemplate], values: Mapping[str, str], situation: Situation
) -> tuple[Fix, ...]:
    # A value from a message must not pose as one of the commands that we build.
    own = {name: value for name, value in values.items() if name not in _READY_COMMANDS}
    known = {**situation.to_facts(), "pip": "pip", **own}
    known["file_search"] = _FILE_SEARCH.get(situation.distro or situation.os, _FILE_SEARCH[""])
    fixes: dict[object, Fix] = {}
    for template in templates:
        if len(fixes) < MOST_FIXES and (fix := _fill_template(template, known, situation)):
            # A front end may reach two fixes by the same edit.
            fixes.setdefault(fix.diff or fix, fix)
    return tuple(fixes.values())


def _fill_template(
    template: FixTemplate, known: Mapping[str, str], situation: Situation
) -> Fix | None:
    if not conditions_hold(template.when, known):
        return None
    steps = []
    for step in template.steps:
        name, value = fill([step.name], known), fill([step.value], known)
        if name is None or value is None:
            return None
        steps.append(Step(step.action, name, value))
        if step.action == "provide":
            from buildmedic.findings.providers import describe_provider

            if not (provider := describe_provider(name, value, situation)):
                return None
            known = {**known, "provider": provider}
    summary = fill(template.summary, known)
    if summary is None:
        return None
    command = fill(template.command, known, _quote_value)
    summary = " ".join(summary.split())
    fix = make_fix(summary, steps, situation, command=command, consent=template.consent)
    if steps and not fix.command and _lacks_the_setting(fix, situation):
        return None
    return replace(fix, kind=template.kind)


def _lacks_the_setting(fix: Fix, situation: Situation) -> bool:
    """Return whether the front end has no way to carry out the fix, even by hand."""
    from buildmedic.findings.plan.context import BuildContext
    from buildmedic.findings.plan.planner import plan_fix
    from buildmedic.tools.front_ends.base import NotApplicable, Unsupported

    try:
        plan_fix(fix, BuildContext(situation))
    except NotApplicable as reason:
        return isinstance(reason, Unsupported)
    return False


def _quote_value(name: str, value: str) -> str:
    return value if name in _READY_COMMANDS else shlex.quote(value)
