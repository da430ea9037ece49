"""What is in this library, archive or wheel, and will it load?"""

from buildmedic.diagnose.inspection.command import inspect

__all__ = ["inspect"]
