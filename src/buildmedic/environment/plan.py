"""`buildmedic env plan`: which Python, releases and toolchain fit these requirements?"""

import importlib.util
import os
import shlex
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from datetime import date
from pathlib import Path

from buildmedic.checks.planning.planner import Planner
from buildmedic.checks.planning.records import Bounds, Overrides
from buildmedic.checks.planning.solving import Solver
from buildmedic.environment.plan_report import make_report
from buildmedic.host.requirements.reading import read_requirements
from buildmedic.host.resolver import Resolver, find_uv
from buildmedic.model import Report, StrPath, UsageError
from buildmedic.model.scrubbing import scrub_record
from buildmedic.model.secret_search import remember_secrets


def env_plan(
    source: StrPath | None = None,
    *,
    python: str | None = None,
    before: date | str | None = None,
    pin: Iterable[str] = (),
    without: Iterable[str] = (),
    env: Mapping[str, str] | None = None,
) -> Report:
    """Say which Python, added pins, date bound and toolchain fit some requirements, and why.

    `source` is a requirements file, environment.yml, pyproject.toml, setup.py, or a directory; by
    default the current one. `python`, such as "3.8", and `before`, such as "2021-06-30", replace
    the plan's own choices. Each requirement in `pin` replaces the list's own, and the names in
    `without` are left out. The index is consulted and source releases are downloaded and read.
    Nothing is installed, and no package's code is run. `details["plan"]` has the plan.
    """
    env = dict(os.environ if env is None else env)
    bounds = parse_bounds(python, before)
    overrides = make_overrides("plan", source, bounds, pin, without)
    with open_planner(source, env, overrides) as (planner, _):
        plan = planner.plan(bounds)
    words = ["buildmedic", "env", "create", *overrides.command[3:]]
    command = shlex.join([*words, "--prefix", f"venv-{plan.python}"])
    report = make_report("env plan", plan)
    if plan.python:
        details = {**report.details, "command": command}
        report = replace(report, headline=f"To create it:\n  {command}", details=details)
    return scrub_record(report)


def parse_bounds(python: str | None, before: date | str | None) -> Bounds:
    try:
        day = date.fromisoformat(before) if isinstance(before, str) else before
    except ValueError:
        raise UsageError(f"--before takes a date such as 2021-06-30, not {before!r}") from None
    return Bounds(".".join((python or "").split(".")[:2]), day)


def make_overrides(
    verb: str,
    source: StrPath | None,
    bounds: Bounds,
    pin: Iterable[str],
    without: Iterable[str],
    *options: str,
) -> Overrides:
    pins, left_out = tuple(pin), tuple(without)
    words = ["buildmedic", "env", verb, *([os.fspath(source)] if source else []), *options]
    words += ["--python", bounds.python] if bounds.python else []
    words += ["--before", str(bounds.before)] if bounds.before else []
    words += [*(f"--pin={each}" for each in pins), *(f"--without={each}" for each in left_out)]
    return Overrides(pins, left_out, tuple(words))


@contextmanager
def open_planner(
    source: StrPath | None, env: Mapping[str, str], overrides: Overrides
) -> Iterator[tuple[Planner, Solver]]:
    """The sources that the planner fetches last until the block ends."""
    remember_secrets(env)
    if sys.platform != "linux":
        raise UsageError("environments can be planned and created only on Linux")
    uv = find_uv(env)
    if not uv or not importlib.util.find_spec("yaml"):
        raise UsageError("this needs the extra `env`; in a clone: uv tool install '.[env]'")
    wanted = read_requirements(Path(source or os.curdir), env)
    with tempfile.TemporaryDirectory(prefix="buildmedic-") as scratch:
        solver = Solver(Resolver(uv, env, wanted.index_options), Path(scratch), wanted.only_binary)
        yield Planner(wanted, solver, env, overrides), solver
