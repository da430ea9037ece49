"""Fit a finding's fixes to the reader's situation: add, veto, reorder and reword them.

Rules state what cures a problem. Only this module knows what sudo, a Jetson or an earlier try
changes about that. The fixes that it adds are in catalog/situations.toml.
"""

import re
from dataclasses import replace

from buildmedic.catalog.templates import conditions_hold
from buildmedic.findings.fix_templates import MOST_FIXES, fill_fixes
from buildmedic.model import Finding, Fix, Situation
from buildmedic.tools.front_ends import FRONT_ENDS
from buildmedic.tools.front_ends.base import FrontEnd

# The systems that have each program, and for a package manager its distribution.
_PROGRAMS = {
    **dict.fromkeys(("apt", "apt-get", "apt-file", "apt-cache", "dpkg"), ("linux", "debian")),
    **dict.fromkeys(("dnf", "yum"), ("linux", "fedora")),
    "apk": ("linux", "alpine"),
    **dict.fromkeys(("ldd", "ldconfig", "patchelf", "update-alternatives"), ("linux", "")),
    **dict.fromkeys(("brew", "xcode-select", "xcrun", "otool", "codesign"), ("macos", "")),
    **dict.fromkeys(("winget", "dumpbin", "setx"), ("windows", "")),
}
_STATEMENT = r"(?:^|&& |; )(?:sudo )?"
_SYSTEM_INSTALL = rf"{_STATEMENT}(?:apt-get|dnf|apk) (?:install|add) "
_PIP = r"(^|&& |; )(?:python -m )?pip(?= )"


def select_fixes(finding: Finding, situation: Situation) -> Finding:
    finding = _add_special_fixes(finding, situation)
    fixes = [fix for fix in finding.fixes if not _is_for_another_system(fix, situation)]
    if tried := [fix for fix in fixes if _was_tried(fix, situation)]:
        fixes = [fix for fix in fixes if fix not in tried]
        note = f"The log shows that `{tried[0].command}` was tried already."
        finding = replace(finding, why=f"{finding.why} {note}".strip())
    return replace(finding, fixes=tuple(fixes[:MOST_FIXES]))


def reword_fixes(finding: Finding, situation: Situation) -> Finding:
    return replace(finding, fixes=tuple(_reword(fix, situation) for fix in finding.fixes))


def _add_special_fixes(finding: Finding, situation: Situation) -> Finding:
    unusual = (situation.sudo, situation.board, situation.embedded_python, situation.dockerfile)
    if not (any(unusual) or situation.conda or situation.gpu_vendor == "amd"):
        return finding
    from buildmedic.catalog.situations import list_special_fixes

    known = {**situation.to_facts(), **finding.values}
    for special in reversed(list_special_fixes()):
        if finding.problem not in special.problems or not conditions_hold(special.fix.when, known):
            continue
        new, old = fill_fixes([special.fix], finding.values, situation), finding.fixes
        places = {"only": new, "first": (*new, *old), "second": (*old[:1], *new, *old[1:])}
        finding = replace(finding, fixes=places[special.place] if new else old)
    return finding


def _is_for_another_system(fix: Fix, situation: Situation) -> bool:
    for program in re.findall(rf"{_STATEMENT}([\w-]+)", fix.command or ""):
        system, distro = _PROGRAMS.get(program, (situation.os, ""))
        if situation.os not in ("", system) or (distro and situation.distro not in ("", distro)):
            return True
    return False


def _was_tried(fix: Fix, situation: Situation) -> bool:
    repeats = any(step.action in ("retry", "rebuild") for step in fix.steps)
    if repeats or not (situation.tried and fix.command):
        return False
    from buildmedic.tools.command_actions import list_actions

    actions = list_actions(fix.command)
    return bool(actions) and actions <= set(situation.tried.split())


def _reword(fix: Fix, situation: Situation) -> Fix:
    # The next install from that file would undo a release that was changed by hand.
    front_end = FRONT_ENDS.get(situation.front_end, FrontEnd)
    redone = situation.settings_file if front_end.lists_requirements else ""
    if fix.kind in ("newer-release", "wheel") and (file := situation.pinned_in or redone):
        fix = replace(fix, summary=f"{fix.summary} (it is named in {file}, so change that too)")
    if not fix.command:
        return fix
    if situation.embedded_python:
        python = rf".\{situation.embedded_python}\python.exe -m pip"
        return replace(fix, command=re.sub(_PIP, lambda found: found[1] + python, fix.command))
    adds_module = any((step.action, step.name) == ("provide", "module") for step in fix.steps)
    if adds_module and re.fullmatch(r"pip install [\w.-]+", fix.command):
        # The pip on PATH may belong to another Python than the one that lacks the module.
        return replace(fix, command=f"python -m {fix.command}")
    if situation.dockerfile and re.match(_SYSTEM_INSTALL, fix.command):
        command = fix.command.removeprefix("sudo ")
        command = re.sub(r"^(apt-get|dnf) install (?!-y)", r"\1 install -y ", command)
        update = "apt-get update && " if command.startswith("apt-get") else ""
        summary = f"{fix.summary}, in a RUN line of the Dockerfile before the one that fails"
        return replace(fix, summary=summary, command=update + command)
    return fix
