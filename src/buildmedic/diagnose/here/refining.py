"""Choose the probe that can speak to each finding, and gather what they say."""

import contextlib
import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace

from buildmedic.diagnose.here import (
    cuda,
    cuda_archs,
    files,
    linking,
    packages,
    python,
    resources,
    submodules,
)
from buildmedic.diagnose.here.machine import Machine
from buildmedic.diagnose.here.outcomes import Outcome, applied, for_this_distribution, said_in
from buildmedic.host.interpreters import StrPath
from buildmedic.model import Finding, Report

Probe = Callable[[Finding, Machine], Outcome | None]

_MOST_EXAMINED = 8

_BY_KIND: dict[str, Callable[[str, Finding, Machine], Outcome | None]] = {
    "header": files.header,
    "library": files.link_library,
    "runtime-library": files.shared_library,
    "program": files.program,
    "pkg-config": packages.pkg_config,
    "cmake-package": packages.cmake_package,
    "module": python.module,
}
# Problems that are about one missing thing: its kind, and the value that names it.
_NEEDS = {
    "header-missing": ("header", "header"),
    "link-library-missing": ("library", "library"),
    "shared-library-missing": ("runtime-library", "library"),
    "program-missing": ("program", "program"),
    "pkg-config-package-missing": ("pkg-config", "name"),
    "cmake-package-missing": ("cmake-package", "name"),
    "module-missing": ("module", "module"),
    "build-dependency-missing": ("module", "module"),
}
# More exact problems (cuDNN's header, pg_config) still show the tool's own words.
_NEEDS_IN_WORDS = (
    ("header", r"fatal error: ([\w./+-]+): No such file|fatal error: '([\w./+-]+)' file not found"),
    ("library", r"(?:cannot find|unable to find library|library not found for) -l([\w.:+-]*\w)"),
    ("runtime-library", r"([\w.+-]+\.so[.\d]*): cannot open shared object file"),
    ("cmake-package", r'configuration file provided by "([\w.+-]+)"|Could NOT find ([\w.+-]+)'),
    ("module", r"No module named '?([\w.]+)"),
)
_BY_PROBLEM: dict[str, Probe] = {
    "python-headers-missing": python.python_headers,
    "compiler-missing": python.compiler,
    "submodule-missing": submodules.missing,
    "out-of-memory": resources.out_of_memory,
    "bazel-server-died": resources.memory_noted,
    "disk-full": resources.disk_full,
    "cuda-toolkit-missing": cuda.toolkit_missing,
    "cuda-home-wrong": cuda.toolkit_missing,
    "cuda-host-compiler-unsupported": cuda.host_compiler,
    "cuda-host-compiler-missing": cuda.host_compiler,
    "cuda-libstdcxx-clash": cuda.host_compiler,
    "cuda-compiler-test-failed": cuda.compiler_test,
    "cuda-driver-missing": cuda.driver,
    "cuda-ptx-too-new": cuda.driver,
    "torch-arch-list-empty": cuda_archs.code_missing,
    "cuda-torch-mismatch": cuda.torch_mismatch,
    "cuda-driver-too-old": cuda.driver,
    "cuda-driver-stub": cuda.driver,
    "cuda-arch-unsupported": cuda_archs.unsupported,
    "gpu-code-missing": cuda_archs.code_missing,
    "cuda-skipped": cuda.compiler_test,
}
# Errors that code from the wrong commit of a submodule can cause.
_MISMATCHES = ("compile-error", "undefined-reference", "duplicate-library", "duplicate-symbol")
_IMPORT_ERROR = re.compile(r"\b(?:ImportError|ModuleNotFoundError)\b")


def refine(
    report: Report,
    *,
    cwd: StrPath | None = None,
    env: Mapping[str, str] | None = None,
    python: StrPath | None = None,
) -> Report:
    """The report with each finding checked against a build in `cwd` with `env` and `python`.

    A finding that was examined has `values["here"]`: confirmed, narrowed, contradicted or noted.
    """
    if sys.platform != "linux":
        return _with_gap(report, "This machine was not examined: that is done on Linux only.")
    if report.facts.get("os", "linux") != "linux":
        return _with_gap(
            report, f"The log is from {report.facts['os']}, so this machine says nothing of it."
        )
    with contextlib.closing(Machine(cwd, env, python, report.facts)) as machine:
        if python is not None:
            assert machine.python  # A wrong --python is refused even if no finding needs it.
        examined = [
            refined(for_this_distribution(finding, report.facts, machine.facts), machine)
            for finding in report.findings[:_MOST_EXAMINED]
        ]
    said = [
        {"problem": f.problem, "subject": f.subject, "outcome": f.values.get("here")}
        for f in examined
    ]
    report = replace(
        report,
        findings=(*examined, *report.findings[_MOST_EXAMINED:]),
        details={**report.details, "here": said},
    )
    for name in ("arch", "distro"):
        logged, own = report.facts.get(name), machine.facts.get(name)
        if logged and own and logged != own:
            gap = (
                f"The log is from {logged}, and this machine is {own}: it may not be the same one."
            )
            return _with_gap(report, gap)
    if examined and "here" not in examined[0].values:
        return _with_gap(
            report, "Nothing on this machine confirms or contradicts the first finding."
        )
    return report


def _with_gap(report: Report, gap: str) -> Report:
    return replace(report, gaps=(*report.gaps, gap))


def refined(finding: Finding, machine: Machine) -> Finding:
    if outcome := _examine(finding, machine):
        finding = applied(finding, outcome)
    if (target := _failed_import(finding)) and not any(
        "buildmedic imports" in (fix.command or "") for fix in finding.fixes
    ):
        finding = replace(finding, fixes=(*finding.fixes, python.imports_fix(target, machine)))
    return finding


def _examine(finding: Finding, machine: Machine) -> Outcome | None:
    if probe := _BY_PROBLEM.get(finding.problem):
        return probe(finding, machine)
    kind, name = _stated_need(finding)
    # The project's own copy is the one that it was written for, whatever else is installed.
    vendorable = kind in ("", "header", "library", "cmake-package")
    if vendorable and (outcome := submodules.unfilled(finding, machine)):
        return outcome
    if (kind, name) == ("program", "nvcc"):
        return cuda.toolkit_missing(finding, machine)
    if kind:
        outcome = _BY_KIND[kind](name, finding, machine)
        packaged = any(step.action == "provide" for fix in finding.fixes for step in fix.steps)
        if kind == "header" and not packaged and (not outcome or outcome.verdict == "confirmed"):
            return submodules.unfilled(finding, machine, always=True) or outcome
        return outcome
    outcome = linking.examine(finding, machine)
    if finding.problem in _MISMATCHES:
        outcome = outcome or submodules.moved(finding, machine)
    return outcome or _implied_need(finding, machine)


def _stated_need(finding: Finding) -> tuple[str, str]:
    kind, key = _NEEDS.get(finding.problem, ("", ""))
    if kind and (name := finding.values.get(key)):
        return kind, name
    for kind, pattern in _NEEDS_IN_WORDS:
        if match := re.search(pattern, said_in(finding).partition("\n")[0]):
            return kind, match[match.lastindex or 0]
    return "", ""


def _implied_need(finding: Finding, machine: Machine) -> Outcome | None:
    """What a fix would install may be here already. That it is on the path proves nothing."""
    for step in (step for fix in finding.fixes for step in fix.steps if step.action == "provide"):
        outcome = (
            _BY_KIND[step.name](step.value, finding, machine) if step.name in _BY_KIND else None
        )
        if outcome and outcome.verdict in ("narrowed", "confirmed"):
            return outcome
    return None


def _failed_import(finding: Finding) -> str | None:
    """MODULE or MODULE:NAME, for a finding that is an import's failure."""
    said = said_in(finding)
    if not _IMPORT_ERROR.search(said) or finding.problem == "build-dependency-missing":
        return None
    module = finding.values.get("module", "")
    if not module and (path := re.search(r"-packages/([\w/]+)\.(?:[\w-]+\.)?so\b", said)):
        module = path[1].replace("/", ".")
    if not all(part.isidentifier() for part in module.split(".")):
        return "MODULE"
    name = finding.values.get("name", "")
    return f"{module}:{name}" if name.isidentifier() else module
