"""A failed link, examined through its inputs when they are on this machine."""

from buildmedic.diagnose.here.machine import Machine
from buildmedic.diagnose.here.outcomes import Outcome
from buildmedic.model import Finding


def examine(finding: Finding, machine: Machine) -> Outcome | None:
    return None
