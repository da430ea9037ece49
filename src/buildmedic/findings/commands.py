"""Adapt a command that a user runs by hand to their shell and front end.

Such commands are written once, for a POSIX shell and for pip.
"""

import itertools
import re
from collections.abc import Sequence

from buildmedic.findings.plan.build_plan import split_assignments
from buildmedic.findings.plan.context import BuildContext
from buildmedic.model import Situation
from buildmedic.tools.front_ends import choose_front_end
from buildmedic.tools.front_ends.base import FrontEnd
from buildmedic.tools.shell import get_shell, get_shell_name, split_chain

_REQUIREMENT = r"[A-Za-z][\w.-]*(?:\[[\w,.-]+\])?[\w<>=!~,.*+ ]*"
# An environment's own tools are not a project's dependencies.
_INSTALLER_TOOLS = ("pip", "setuptools", "wheel")


def adapt_command(command: str, situation: Situation) -> str | None:
    """Return the command for this situation, or None if it needs a POSIX shell and has none."""
    is_posix = get_shell_name(situation) == "posix"
    front_end = choose_front_end(situation.front_end, lambda name: name == situation.installer)
    uses_pip = front_end.takes_pip_commands
    if is_posix and (uses_pip or "pip " not in command):
        return command
    chain = split_chain(command)
    if chain is None:
        return command if is_posix else None
    shell, context = get_shell(situation), BuildContext(situation)
    statements: list[str] = []
    for words in chain:
        assignments, argv = split_assignments(words[1:] if words[0] == "export" else words)
        commands = [tuple(argv)]
        if argv[:1] == ["pip"] and not uses_pip:
            commands = _translate_pip(argv[1:], context.get_front_end(context.plan))
        statements += map(shell.join, commands[:-1])
        statements += shell.run_with(assignments, shell.join(commands[-1]))
    return shell.chain(statements)


def _translate_pip(arguments: Sequence[str], front_end: FrontEnd) -> list[tuple[str, ...]]:
    """A plain install becomes a pin, since a project's next sync would undo it."""
    wanted = [
        word
        for before, word in itertools.pairwise(arguments)
        if word not in ("-U", "--upgrade") and "--only-binary" not in (before, word)
    ]
    is_plain = all(re.fullmatch(_REQUIREMENT, w) and w not in _INSTALLER_TOOLS for w in wanted)
    if arguments[0] == "install" and is_plain and (pin := front_end.pin(wanted)):
        return pin
    return front_end.pip(*arguments)
