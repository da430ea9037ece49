"""Builds that left something out of their product."""

import re

from buildmedic.diagnose.advisers import Case

# The driver's library, and those that torch's and NVIDIA's own wheels install.
_NEVER_BUNDLED = re.compile(r"lib(?:cuda|nvidia-|torch|c10|cudart|cublas|cudnn|tensorflow_)")


def skipped(case: Case) -> Case:
    if case.messages and re.search(r"Cython (?:is )?not", case.messages[0]):
        return case.with_values(lacking="cython")
    # A diagnostic with a line number shows that there is a compiler, and that it ran.
    ran = re.search(r"\.(?:c|cc|cpp|h):\d+(?::\d+)?: (?:fatal )?error", case.nearby)
    return case.with_values(compiled="yes" if ran else None)


def unbundled(case: Case) -> Case:
    external = _NEVER_BUNDLED.match(case.values.get("library", ""))
    return case.with_values(external="yes" if external else None)
