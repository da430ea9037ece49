"""What buildmedic knows: problems with their wordings and fixes, and the look-up tables."""

from buildmedic.catalog.loading import Catalog, builtin, load
from buildmedic.catalog.problem import FixTemplate, Problem, Role, Wording

__all__ = ["Catalog", "FixTemplate", "Problem", "Role", "Wording", "builtin", "load"]
