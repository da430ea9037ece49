"""The one place that starts processes."""

from buildmedic.process.capture import Completed, capture

__all__ = ["Completed", "capture"]
