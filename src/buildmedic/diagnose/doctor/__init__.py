"""Can this machine build this? Answered by small real builds, before the long one."""

from buildmedic.diagnose.doctor.checkup import doctor

__all__ = ["doctor"]
