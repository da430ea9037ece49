"""An exception that a module's own code raised, after everything had loaded."""

import re
from dataclasses import replace

from buildmedic.checks.binaries.binary_findings import make_evidence
from buildmedic.checks.imports.rebuild_advice import (
    base,
    format_error,
    format_pip_command,
    format_python_command,
    make_import_finding,
    make_rebuild_fix,
    quote_source,
)
from buildmedic.checks.imports.traced_import import TracedImport
from buildmedic.host.import_trace import ImportStep, RaisedError
from buildmedic.model import Finding, Fix, Situation, Step
from buildmedic.model.fixes import runs_command

_NUMPY_ABI = re.compile(
    r"compiled using NumPy 1|_ARRAY_API not found|numpy\.\w+ (?:size changed|has the wrong size)"
    r"|compiled against (?:ABI|API|NumPy C-API) version|multiarray failed to import"
)
_NEEDS_NEWER = re.compile(r"compiled against (?:API|NumPy C-API) version")


def check_numpy_abi(
    traced: TracedImport, error: RaisedError, load: ImportStep | None
) -> Finding | None:
    """Detect a NumPy ABI mismatch, whose reason NumPy prints on standard error."""
    if not any(_NUMPY_ABI.search(earlier.message) for earlier in error.chain):
        return None
    printed = [line.strip() for line in traced.trace.process.stderr.splitlines()]
    reason = next((line for line in printed if _NUMPY_ABI.search(line)), "")
    numpy = traced.distribution("numpy")
    if numpy is None and traced.trace.load_of("numpy") is None:
        return None
    installed = f"NumPy {numpy.version}" if numpy else "the installed NumPy"
    culprit, top = (base(load.path), load.top) if load else ("A compiled module", traced.trace.top)
    newer = bool(_NEEDS_NEWER.search(f"{reason} {error.message}"))
    pin = None
    if newer:
        pin = Fix("Upgrade NumPy", format_pip_command(traced, "install", "-U", "numpy"))
    elif numpy and not numpy.version.startswith("1."):
        command = format_pip_command(traced, "install", "numpy<2")
        steps = (Step("install-python", value="numpy<2"),)
        pin = Fix("Go back to NumPy 1", command, steps, "consent")
    again = make_rebuild_fix(
        traced, top, f"Upgrade {top}, or rebuild it against {installed}", as_is=True, isolated=False
    )
    fixes = [pin, again] if newer else [again, pin]
    owner = traced.distribution(top)
    if not newer and owner and owner.from_index and owner.is_portable_binary:
        # A published release for NumPy 1 seldom compiles against NumPy 2.
        upgrade = format_pip_command(traced, "install", "--upgrade", owner.name)
        fixes = [Fix(f"Upgrade {top} to a release that was built for {installed}", upgrade), pin]
    return make_import_finding(
        "numpy-abi-mismatch",
        f"{culprit} was built against {'a newer' if newer else 'another'} NumPy than {installed}",
        [
            format_error(error),
            reason,
            f"raised by {load.path}" if load else quote_source(error.place),
        ],
        fixes,
        why="NumPy's binary interface changed in 2.0, and a module also needs a NumPy as new as the"
        " one that it was built for.",
        subject=top,
    )


def match_catalog(traced: TracedImport, error: RaisedError, where: str) -> Finding | None:
    """Return the catalog's finding for this exact message, if it has a specific one."""
    from buildmedic.checks.logs.analysis import analyze_failure  # slow to import

    log = f'Traceback (most recent call last):\n  File "<string>", line 1, in <module>\n{error}\n'
    python, system = traced.python.short_version, traced.system.name
    situation = Situation(python=python, os=system, shell="posix", traced=True)
    for known in analyze_failure(log, traced.catalog, situation).findings[:1]:
        problem = traced.catalog[known.problem]
        # The user is already running this command.
        fixes = tuple(f for f in known.fixes if not runs_command(f.command, "imports"))
        # A wrapper that finds no library says so in its own words, which the catalog knows.
        is_exact = known.missing and known.missing.kind == "runtime-library"
        if fixes and (is_exact or not (problem.general or problem.topic == "generic")):
            evidence = make_evidence([format_error(error), where])
            return replace(known, evidence=evidence, fixes=fixes, trail=(), location=None)
    return None


def diagnose_exception(
    traced: TracedImport, error: RaisedError, load: ImportStep | None
) -> Finding:
    where = f"raised by the init function of {load.path}" if load else quote_source(error.place)
    if known := match_catalog(traced, error, where):
        return known
    failed = (step for step in reversed(traced.trace.loads) if step.error and step.module)
    inner = next((s for s in failed if s.error and s.error.number == error.number), None)
    module = inner.module if inner else traced.trace.module
    command = format_python_command(traced, "-c", f"import {traced.trace.module}")
    return make_import_finding(
        "python-exception",
        f"Importing {module} raises {format_error(error)}",
        [format_error(error), where],
        [Fix("Read the whole traceback", command)],
        why="The module was found, and the error comes from its own code.",
        subject=format_error(error),
    )
