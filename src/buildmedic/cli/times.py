"""A length of time on the command line."""

import re

import click

from buildmedic.model import UsageError

_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600}


def as_seconds(context: click.Context, option: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    if not (found := re.fullmatch(r"(\d+(?:\.\d+)?|\.\d+)([smh]?)", text)):
        raise UsageError(f"{option.opts[0]} takes seconds, or a time such as 90s, 45m or 2h")
    return float(found[1]) * _UNITS[found[2]]
