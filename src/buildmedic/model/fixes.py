"""A fix as typed steps, which the planner turns into a plan to print or execute."""

from dataclasses import dataclass, field
from typing import Literal

Action = Literal[
    "set",  # variable `name` becomes `value`
    "unset",  # variable `name` is removed
    "prepend-path",  # directory `value` goes in front of the search path `name`
    "append-flag",  # flag `value` goes after those in `name` (CFLAGS, LDFLAGS, ...)
    "add-argument",  # `value` is passed to the tool `name` (pip, cmake, bazel, ...)
    "limit-jobs",  # at most `value` parallel jobs, whichever builder runs
    "constrain-build",  # the isolated build environment must satisfy requirement `value`
    "provide",  # install what provides `value`, of kind `name` (header, program, ...)
    "install-python",  # install requirement `value` into the target environment
    "link-library",  # the linker finds the versioned library `value` under the file name `name`
    "make-directory",  # `value`, below the working directory
    "init-submodules",
    "rebuild",  # discard the stale state that an earlier build left
    "retry",
]

ADVICE_KINDS = ("newer-release", "wheel", "older-python", "port")

# automatic: touches only the retried command. consent: installs, deletes or changes the product.
Mode = Literal["automatic", "consent", "manual"]
PatchTarget = Literal["", "copy", "in-place"]


@dataclass(frozen=True, slots=True)
class Step:
    """One change to a build."""

    action: Action
    name: str = ""
    value: str = ""
    consent: bool = field(default=False, compare=False, repr=False, metadata={"unsaved": True})
    """It changes the product. The planner also asks before installs, edits and lost GPU code."""

    @property
    def is_installer_option(self) -> bool:
        """Steps spell an installer's option as pip does, and each front end translates it."""
        return (self.action, self.name) == ("add-argument", "pip")


@dataclass(frozen=True, slots=True)
class Fix:
    """Advice, with the steps that apply it if it has any."""

    summary: str
    command: str | None = None
    steps: tuple[Step, ...] = ()
    mode: Mode = "manual"
    confirmed: bool = False
    """It was tried on this machine, and it worked."""
    kind: str = ""
    """For advice that has no steps: one of `ADVICE_KINDS`, or empty."""
    diff: str = ""
    """The edit that the fix makes to a settings file, as a unified diff."""
    patches: PatchTarget = field(default="", compare=False, repr=False, metadata={"unsaved": True})
    """What its command would patch: a copy of the sources, or the user's own files."""


def runs_command(command: str | None, name: str) -> bool:
    """Return whether a shell command runs one of buildmedic's own, such as `env create`."""
    return f" buildmedic {name} " in f" {command} "
