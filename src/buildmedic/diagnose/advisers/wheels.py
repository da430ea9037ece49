"""A package that normally comes as a wheel is being compiled, so no wheel fits."""

from buildmedic.model import Facts, Finding


def with_wheel_advice(finding: Finding, facts: Facts) -> Finding:
    return finding
