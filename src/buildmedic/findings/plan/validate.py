"""Validate a step before `--fix` puts any of it in a command.

The catalog's patterns are meant to be narrow, but a team's rule file may not be, and a build can
print anything. make and shell scripts expand flags and paths without quoting them.
"""

import os
import re
from collections.abc import Collection

from buildmedic.model import Step
from buildmedic.tools.front_ends.base import NotApplicable

_VARIABLE = r"[A-Za-z_]\w*"
_SHELL_SYNTAX = r"[$`\\\"'|&<>(){}*?!#\x00-\x1f]|;(?![\d.]+[af]?\b)"
# Options that make a compiler or linker load or run something.
_RUNS_CODE = r"(?:^|[ ,=])(?:@|-B|--?(?:f(?:pass-)?plugin|specs|wrapper|plugin|load))"
_TURNS_OFF = (
    r"(?i)(?:^|-D|_)(?:(?:USE|WITH|ENABLE|BUILD|FORCE)_(?!.*(?:ISOLATION|WERROR|JOBS))\w+"
    r"(?::\w+)?=(?:0|OFF|NO|FALSE)"
    r"|(?:NO|DISABLE|SKIP|WITHOUT)_(?!.*(?:ISOLATION|CACHE|WERROR|CHECK|DEPRECATED|WARN|FLOAT128))"
    r"\w+(?::\w+)?=(?:1|ON|YES|TRUE)"
    r"|(?:CPU_ONLY|(?:ONLY|FORCE)_CPU|PURE_PYTHON)=(?:1|ON|YES|TRUE))$"
    r"|^--(?:without|disable)-(?!werror)"
)
# A compiler names these in its own advice, and they only choose a dialect or a warning.
_HARMLESS = r"-std=(?:c|gnu)(?:\+\+)?\d\w|-Wno-[\w=+-]+"
_REACH_A_COMMAND = ("set", "unset", "prepend-path", "append-flag", "add-argument")
_NAME_A_PROGRAM = r"CC|CXX|FC|LD|AR|SHELL|LD_PRELOAD|BASH_ENV|\w*(?:CXX|CCBIN|PATH)"


def validate_step(step: Step, untrusted: Collection[str]) -> None:
    """Raise `NotApplicable` for an unsafe step. `untrusted` holds the values from the log."""
    if step.action == "make-directory" and not re.fullmatch(r"\w+(?:/\w+)*", step.value):
        raise NotApplicable("it names no directory of the project")
    if step.action == "link-library":
        is_from_log = any(os.path.isabs(each) and each in step.value for each in untrusted)
        if is_from_log or not re.fullmatch(r"lib[\w+-]+\.so", step.name):
            raise NotApplicable("it names no library of this machine")
    if step.action not in _REACH_A_COMMAND:
        return
    if step.action != "add-argument" and not re.fullmatch(_VARIABLE, step.name):
        raise NotApplicable("it names no valid variable")
    # A directory may well have an apostrophe in its name, which cannot start another command.
    text = step.value.replace("'", "") if step.action == "prepend-path" else step.value
    if re.search(_SHELL_SYNTAX, text):
        raise NotApplicable("its value holds shell syntax")
    if step.action in ("append-flag", "add-argument"):
        is_msvc_option = step.name in ("CL", "_CL_") and step.value.startswith("/")
        if not (step.value.startswith("-") or is_msvc_option or step.name == "make"):
            raise NotApplicable("its value is not an option")
        if re.search(_RUNS_CODE, step.value):
            raise NotApplicable("that option would run other code")
    if re.search(_TURNS_OFF, f"{step.name}={step.value}" if step.action == "set" else step.value):
        raise NotApplicable("it turns a feature off, which is not a repair")
    for value in (value for value in untrusted if value and value in step.value):
        option = (
            value.startswith("-") and step.value == value and not re.fullmatch(_HARMLESS, value)
        )
        place = os.path.isabs(value) and step.value.startswith(value)
        program = step.value == value and re.fullmatch(_NAME_A_PROGRAM, step.name)
        if option or place or program or re.search(r"\s-", value):
            raise NotApplicable("its value comes from the build's output, which is not trusted")
