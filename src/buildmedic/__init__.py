"""Find why a native package fails to build or import, and what fixes it.

Each command is a function here that returns a `Report` and prints nothing. They are imported on
first use, so that explaining a log does not pay for the readers of binaries.
"""

from importlib import import_module

# Nothing slow is imported here, not even `typing`: Ctrl-C cannot be caught until this has run.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from buildmedic.diagnose.doctor import doctor as doctor
    from buildmedic.diagnose.explain import explain as explain
    from buildmedic.diagnose.importing.command import imports as imports
    from buildmedic.diagnose.inspection import inspect as inspect
    from buildmedic.diagnose.linking import link as link
    from buildmedic.diagnose.problems import problems as problems
    from buildmedic.history.adding import history_add as history_add
    from buildmedic.history.recording import history_record as history_record
    from buildmedic.history.showing import history_show as history_show
    from buildmedic.model import (
        BuildmedicError,
        Evidence,
        Finding,
        Fix,
        InputError,
        Report,
        UsageError,
    )
    from buildmedic.model.saved import load_report as load_report
    from buildmedic.pipeline.command import build as build
    from buildmedic.repair.running import run as run

__version__ = "0.1.0"

_COMMANDS = {
    "build": "buildmedic.pipeline.command",
    "explain": "buildmedic.diagnose.explain",
    "doctor": "buildmedic.diagnose.doctor",
    "history_add": "buildmedic.history.adding",
    "history_record": "buildmedic.history.recording",
    "history_show": "buildmedic.history.showing",
    "imports": "buildmedic.diagnose.importing.command",
    "inspect": "buildmedic.diagnose.inspection",
    "link": "buildmedic.diagnose.linking",
    "load_report": "buildmedic.model.saved",
    "problems": "buildmedic.diagnose.problems",
    "run": "buildmedic.repair.running",
}

__all__ = [
    "BuildmedicError",
    "Evidence",
    "Finding",
    "Fix",
    "InputError",
    "Report",
    "UsageError",
]
__all__ += list(_COMMANDS)


def __getattr__(name: str) -> object:
    if name in __all__:
        return getattr(import_module(_COMMANDS.get(name, "buildmedic.model")), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
