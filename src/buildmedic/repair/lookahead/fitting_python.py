"""Ask the index which Python has wheels for all the pins of a requirements file."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.utils import canonicalize_name

from buildmedic.catalog.tables.old_requirements import list_python_dates
from buildmedic.checks.logs.advisers.old_pins import (
    blame_python,
    make_create_command,
    offers_environment,
)
from buildmedic.checks.planning.pin_survey import list_best, survey_pins
from buildmedic.findings.fix_templates import MOST_FIXES
from buildmedic.formats.quantities import format_list
from buildmedic.host.requirements.pip_files import PipReader
from buildmedic.host.requirements.records import RequirementList
from buildmedic.host.resolver import Resolver, find_uv
from buildmedic.model import BuildmedicError, Finding, Fix
from buildmedic.model.debug import debug
from buildmedic.model.parts import Parts
from buildmedic.repair.lookahead.other_releases import InstallCommand

_FROM_NEWER_DEPENDENCIES = ("numpy-abi-mismatch", "protobuf-python-mismatch", "api-removed")
_VARIABLES = {
    "--index-url": "PIP_INDEX_URL",
    "--extra-index-url": "PIP_EXTRA_INDEX_URL",
    "--find-links": "PIP_FIND_LINKS",
    "--no-index": "PIP_NO_INDEX",
}
# This delays the report of a build that has already failed.
_SECONDS = 20


class _Parts(Parts):
    name: str


def name_fitting_python(finding: Finding, install: InstallCommand, python: str) -> Finding:
    """The names come from the user's file. The log only says which of them failed."""
    files = list(_list_files(install.arguments))
    index, wanted, given = install.index, RequirementList(), RequirementList()
    uv = find_uv(index.env)
    if len(files) != 1 or not uv or not (index.cwd / files[0]).is_file():
        return finding
    failed = finding.package.partition(" ")[0] or _Parts(finding.values).name
    failed, is_import = canonicalize_name(failed), finding.problem in _FROM_NEWER_DEPENDENCIES
    try:
        if index.options:  # An option that only one installer has raises InputError.
            PipReader(given, {}, index.cwd).read_line(shlex.join(index.options), "", index.cwd)
        PipReader(wanted, index.env, index.cwd).read_file(index.cwd / files[0])
        pins = [entry for entry in wanted.entries if entry.has_ceiling]
        # Under a constraints file, pip calls a pin without a wheel a conflict.
        is_conflict = finding.problem == "dependency-conflict"
        if is_conflict:
            said = " ".join(evidence.text for evidence in finding.evidence)
            failed = next((e.name for e in pins if f" {e.requirement} " in said), "")
        if not pins or not (is_import or failed in {entry.name for entry in pins}):
            return finding
        known = [*given.index_options, *wanted.index_options]
        resolver = Resolver(uv, index.env, known, _SECONDS, index.cwd)
        surveys = survey_pins(resolver, pins, list(list_python_dates()), python)
    except BuildmedicError as error:
        debug(__name__, "no survey of the pins: %s", error)
        return finding
    best, here = list_best(surveys)[0], next((s for s in surveys if s.python == python), None)
    if not here:
        return finding
    lacking = [n for n in (*here.absent, *here.without_wheels) if n in best.releases]
    lacking = [name for name in lacking if name not in best.without_wheels]
    command = _format_variables(given.index_options, index.cwd)
    command += make_create_command(files[0], best.python if lacking else "old")
    others = [fix for fix in finding.fixes if not offers_environment(fix)]
    if failed in lacking and not best.absent:
        titles = format_list((best.releases[name].title for name in lacking), 5)
        summary = f"Keep the pins and use Python {best.python}, the newest with wheels of {titles}"
        fix = Fix(summary, command, kind="older-python")
        if failed in here.absent:
            rest = (each for each in others if each.kind != "older-python")
            if is_conflict:
                title = best.releases[failed].title
                summary = (
                    f"{title} has no file for Python {python}, which pip reports as a conflict"
                )
                return replace(finding, summary=summary, why="", caution="", fixes=(fix,))
            return replace(finding, fixes=(fix, *rest)[:MOST_FIXES])
        return blame_python(finding, best.releases[failed].title, python, fix)
    if is_conflict and not lacking:
        return finding
    if is_import:
        fix = Fix(
            "Keep the pins, in a new environment with the dependencies of their time", command
        )
        why = f"The pins in {files[0]} are older than what they leave open. {finding.why}"
        return replace(finding, why=why, fixes=(*others[:1], fix, *others[1:])[:MOST_FIXES])
    if lacking:  # A cure for this pin would only lead to the next failure.
        titles = format_list((best.releases[name].title for name in lacking), 3)
        summary = f"Keep the pins and use an older Python: {python} has no wheel of {titles}"
        return replace(finding, fixes=(Fix(summary, command), *others)[:MOST_FIXES])
    # Another release of the package would break the pin.
    repairs = [fix for fix in others if fix.steps][: MOST_FIXES - 1]
    fix = Fix(
        "Keep the pins, in an environment with the Python and build tools of their time", command
    )
    rest = (each for each in others if each not in repairs)
    return replace(finding, fixes=(*repairs, fix, *rest)[:MOST_FIXES])


def _list_files(arguments: Sequence[str]) -> Iterator[str]:
    for word, following in zip(arguments, (*arguments[1:], ""), strict=False):
        if found := re.fullmatch(r"(?:-r|--requirements?=?)(.*)", word):
            yield found[1] or following


def _format_variables(options: Sequence[str], cwd: Path) -> str:
    """Return the variables that give `env create` the command's own index options."""
    values: dict[str, list[str]] = {}
    for option, _, value in (each.partition("=") for each in options):
        if option in _VARIABLES:
            value = value.removeprefix(cwd.as_uri() + os.sep) if "%" not in value else value
            values.setdefault(_VARIABLES[option], []).append(value or "1")
    return "".join(f"{name}={shlex.quote(' '.join(each))} " for name, each in values.items())
