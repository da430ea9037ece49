"""Improve a failed build's first fix from its sources, the index and the other Pythons here.

The repair loop does none of this. It installs only what an attempt has shown to be missing.
"""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

from packaging.utils import canonicalize_name

from buildmedic.checks.logs.advisers.old_pins import offers_environment
from buildmedic.findings.plan.local_build import LocalBuild
from buildmedic.host.machine import Machine
from buildmedic.host.package_index import PackageIndex
from buildmedic.host.source_survey import SourceSurvey, survey_sources
from buildmedic.model import Finding
from buildmedic.repair.lookahead.further_needs import add_further_needs, only_supplies
from buildmedic.repair.lookahead.other_releases import (
    InstallCommand,
    name_later_release,
    name_older_python,
)
from buildmedic.repair.lookahead.own_environment import offer_own_environment
from buildmedic.repair.lookahead.removed_c_api import find_removed_use

_INDEX_OPTIONS = (
    *("-i", "--index-url", "--extra-index-url", "--index", "--default-index", "--index-strategy"),
    *("-f", "--find-links", "--trusted-host", "--allow-insecure-host", "--proxy"),
    *("--cert", "--client-cert", "--config-file", "--exclude-newer"),
)
_INDEX_SWITCHES = (
    "--no-index",
    "--offline",
    "--native-tls",
    "--system-certs",
    "--no-config",
    "--isolated",
)


def look_ahead(finding: Finding, build: LocalBuild, unpacked: Sequence[SourceSurvey]) -> Finding:
    python = build.interpreter
    if not python:
        return finding
    sources = _find_sources(finding, build, unpacked)
    machine = Machine(build.directory, build.plan.variables, python.executable, build.situation)
    with contextlib.closing(machine):
        install, listed = _parse_install(build), sources.pythons if sources else ()

        def make_exact(found: Finding) -> Finding:
            if not install:
                return found
            return name_older_python(name_later_release(found, install), install, listed, machine)

        if install and not install.names_packages:
            from buildmedic.repair.lookahead.fitting_python import name_fitting_python

            finding = name_fitting_python(finding, install, python.short_version)
            if finding.fixes and offers_environment(finding.fixes[0]):
                return finding
        finding = offer_own_environment(make_exact(finding), build)
        if not sources:
            return finding
        if only_supplies(finding) and (behind := find_removed_use(sources, machine)):
            behind = make_exact(replace(behind, package=finding.package))
            return add_further_needs(finding, sources, machine, behind)
        return add_further_needs(finding, sources, machine)


def _find_sources(
    finding: Finding, build: LocalBuild, unpacked: Sequence[SourceSurvey]
) -> SourceSurvey | None:
    name = canonicalize_name(finding.package.partition(" ")[0])
    if named := [each for each in unpacked if canonicalize_name(each.name) == name]:
        return named[-1]
    own = build.tree.directories if build.situation.audience != "user" else []
    local = next(filter(None, map(survey_sources, reversed(own))), None)
    return local or (unpacked[-1] if unpacked and not name else None)


def _parse_install(build: LocalBuild) -> InstallCommand | None:
    front_end, words = build.get_front_end(build.plan), build.line.argv[build.line.start :]
    verb = front_end.install_verb
    at = next((at for at in range(len(words)) if words[at : at + len(verb)] == verb), None)
    if not (front_end.direct and verb) or at is None or not build.interpreter:
        return None
    arguments = words[at + len(verb) :]
    options = []
    for word, following in zip(arguments, (*arguments[1:], ""), strict=False):
        if word in _INDEX_OPTIONS:
            options += [word, following]
        elif (
            word.partition("=")[0] in (*_INDEX_OPTIONS, *_INDEX_SWITCHES)
            or word[:2] in _INDEX_OPTIONS
        ):
            options.append(word)
    index = PackageIndex(
        type(front_end),
        words[:at],
        tuple(options),
        build.plan.variables,
        build.directory,
        build.interpreter.executable,
    )
    return InstallCommand(front_end, index, arguments)
