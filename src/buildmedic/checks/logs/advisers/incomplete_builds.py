"""Builds that left something out of their product."""

import re

from buildmedic.catalog.tables.table_format import is_older_release, parse_version
from buildmedic.checks.logs.advisers import Case
from buildmedic.checks.logs.advisers.missing_programs import is_system_compiler
from buildmedic.model.parts import Parts
from buildmedic.tools.shared_libraries import is_never_bundled

_ABSENT_FILE = re.compile(r"(?:command '(?=[^']+' failed: No such)|or directory: ')([^']+)'")


class _Parts(Parts):
    release: str
    library: str


def advise_skipped_extension(case: Case) -> Case:
    if re.search(r"Cython (?:is )?not", case.message):
        return case.with_values(lacking="cython")
    absent = _ABSENT_FILE.search(case.message)
    if absent and is_system_compiler(absent[1]):
        case = case._replace(cause="compiler-missing")
        return case.with_values(cause=case.cause, behind=f"{absent[1]} is not installed")
    # A diagnostic with a line number shows that there is a compiler, and that it ran.
    ran = re.search(r"\.(?:c|cc|cpp|h):\d+(?::\d+)?: (?:fatal )?error", case.nearby)
    return case.with_values(compiled="yes" if ran else None)


def advise_old_setuptools(case: Case) -> Case:
    """Flag setuptools before 66.1: it uses pkgutil.ImpImporter, which Python 3.12 removed."""
    if not is_older_release(_Parts(case.values).release, "66.1"):
        return case
    python = parse_version(case.situation.python)
    if not python:
        return case.with_values(last_python="3.11")
    return case.with_values(unusable="yes" if python >= (3, 12) else None)


def advise_unbundled_library(case: Case) -> Case:
    external = is_never_bundled(_Parts(case.values).library)
    return case.with_values(external="yes" if external else None)
