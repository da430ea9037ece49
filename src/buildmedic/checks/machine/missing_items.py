"""Work out which item a finding says is missing, and search for it."""

import re
from collections.abc import Callable, Iterator

from buildmedic.checks.machine import missing_files, missing_packages, python_setup
from buildmedic.checks.machine.outcome import FailureContext, MachineOutcome, quote_log
from buildmedic.host.machine import Machine
from buildmedic.model import Finding
from buildmedic.model.parts import Parts

_CHECKS: dict[str, Callable[[str, FailureContext, Machine], MachineOutcome | None]] = {
    "header": missing_files.locate_header,
    "library": missing_files.locate_link_library,
    "runtime-library": missing_files.locate_shared_library,
    "program": missing_files.locate_program,
    "pkg-config": missing_packages.check_pkg_config,
    "cmake-package": missing_packages.check_cmake_package,
    "cmake-file": missing_packages.check_cmake_file,
}
# For problems that have no `missing` in the catalog because they cover several kinds of file.
_TOOL_MESSAGES = (
    ("header", r"fatal error: ([\w./+-]+): No such file|fatal error: '([\w./+-]+)' file not found"),
    ("library", r"(?:cannot find|unable to find library|library not found for) -l([\w.:+-]*\w)"),
    ("runtime-library", r"([\w.+-]+\.so[.\d]*): cannot open shared object file"),
    ("cmake-package", r'configuration file provided by "([\w.+-]+)"|Could NOT find ([\w.+-]+)'),
    ("module", r"No module named '?([\w.]+)"),
)
_CMAKE_FILE = re.compile(r"Could not find \S+ using the following (?:names|files): ([\w./+-]+)")
# A file of that name elsewhere belongs to another system or compiler, and would do harm.
_NEVER_SEARCHED = ("header-of-other-system", "cxx-headers-missing")
_MAY_NAME_A_HEADER = (
    *("configure-library-missing", "cmake-package-missing", "source-file-missing"),
    *("cudnn-files-missing", "nccl-missing", "tensorrt-missing"),
)
# These name something without saying what kind of thing it is.
_POSSIBLE_KINDS = {
    "configure-library-missing": ("library", "program", "pkg-config"),
    "pkg-config-package-missing": ("cmake-package",),  # Meson tries both.
    "cmake-package-missing": ("pkg-config",),
    "dependency-version-wrong": ("pkg-config", "cmake-package"),
}


class _Parts(Parts):
    library: str
    name: str
    file: str


def find_missing_item(finding: Finding) -> tuple[str, str]:
    """Return the item's kind and name, or two empty strings if no single item is missing."""
    if cmake_file := _CMAKE_FILE.search(quote_log(finding)):
        return "cmake-file", cmake_file[1]
    if finding.missing:
        return finding.missing
    first_line = quote_log(finding).partition("\n")[0]
    for kind, pattern in _TOOL_MESSAGES:
        if finding.problem not in _NEVER_SEARCHED and (match := re.search(pattern, first_line)):
            return kind, match[match.lastindex or 0]
    return "", ""


def check_item(kind: str, name: str, finding: Finding, machine: Machine) -> MachineOutcome | None:
    if kind == "module":
        return python_setup.check_module(name, finding, machine)
    check = _CHECKS.get(kind)
    return check(name, FailureContext.from_finding(finding), machine) if check else None


def check_likely_items(finding: Finding, machine: Machine) -> MachineOutcome | None:
    """Search for items that the finding may mean. Report one only if it is off its search path."""
    for kind, name in dict.fromkeys(_guess_items(finding)):
        outcome = check_item(kind, name, finding, machine)
        if outcome and outcome.verdict == "narrowed" and any(fix.steps for fix in outcome.fixes):
            return outcome
    return None


def _guess_items(finding: Finding) -> Iterator[tuple[str, str]]:
    parts = _Parts(finding.values)
    if finding.problem == "indirect-library-missing":  # ld reads LD_LIBRARY_PATH for these.
        yield "runtime-library", parts.library
    for name in (parts.name, parts.file):
        if finding.problem in _MAY_NAME_A_HEADER and name.endswith((".h", ".hpp")):
            yield "header", name
    if name := parts.name:
        if finding.problem == "configure-library-missing":  # Its library comes along with it.
            yield "header", f"{name.lower().removeprefix('lib')}.h"
        for kind in _POSSIBLE_KINDS.get(finding.problem, ()):
            spellings = [name, name.lower(), name.lower().removeprefix("lib")]
            yield from ((kind, spelling) for spelling in spellings)
    for fix in finding.fixes:
        yield from ((step.name, step.value) for step in fix.steps if step.action == "provide")
