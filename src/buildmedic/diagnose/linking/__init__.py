"""Will this link work, and if not, whose fault is it?"""

from buildmedic.diagnose.linking.command import link

__all__ = ["link"]
