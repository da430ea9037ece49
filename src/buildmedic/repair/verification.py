"""Check the product of a command that exited with 0."""

import contextlib
import os
import re
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from buildmedic.checks.product.products import CheckSettings, ProductCheck, merge_checks
from buildmedic.checks.runs.measurements import report_failed_check
from buildmedic.findings.plan.build_plan import Plan
from buildmedic.model import Finding
from buildmedic.model.debug import suppress_errors
from buildmedic.repair.attempt import Attempt, Runner, list_logged_values, note_incomplete
from buildmedic.repair.log_writer import LogWriter
from buildmedic.repair.target import has_build_file

if TYPE_CHECKING:
    from buildmedic.repair.run_products import RunProducts

# The check may add 5 s or 5%, whichever is more. Finding the products takes part of that.
_IMPORT_SECONDS, _IMPORT_SHARE = 4.0, 0.04
_MOST_SLOWDOWN = 4
_SILENCES_ERRORS = re.compile(
    r"-Wno-(?:error=)?(?:implicit-function-declaration|int-conversion|incompatible-[a-z-]*types)"
    r"|-fpermissive"
)
_ABOUT_SKIPS = ("extension-left-out", "gpu-extension-left-out", "extension-needs-build-tool")


def run_and_verify(runner: Runner, plan: Plan) -> Attempt:
    attempt = runner.attempt(plan)
    if attempt.status == 0 and not runner.received:
        attempt = runner.attempts[-1] = _verify_product(runner, attempt)
    if attempt.report.findings and not (attempt.succeeded or runner.received):
        from buildmedic.repair.patching import offer_patch

        with suppress_errors(__name__, "reading the sources"):
            attempt = runner.attempts[-1] = offer_patch(runner, attempt)
    return attempt


def _verify_product(runner: Runner, attempt: Attempt) -> Attempt:
    settings, products = runner.settings, None
    if not (settings.verify or settings.check or settings.expect):
        return attempt._replace(product=ProductCheck(unchecked=("the check is turned off",)))
    result = ProductCheck()
    with contextlib.ExitStack() as cleanup:
        started, scratch = time.monotonic(), str(runner.directory)
        try:
            scratch = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="buildmedic-"))
            if settings.verify or settings.expect:
                from buildmedic.repair.run_products import RunProducts

                products = RunProducts(runner, attempt, Path(scratch))
                if settings.verify:
                    result = _check_products(runner, attempt, products)
        except Exception as error:  # the build's own result must reach the user all the same
            attempt = attempt._replace(report=note_incomplete(attempt.report, error))
            result = ProductCheck(unchecked=(f"the check failed: {error}",))
        seconds = time.monotonic() - started
        attempt, failures = _run_check_command(runner, attempt)
        failures += _import_expected(runner, attempt, products, Path(scratch))
    own = (*filter(None, [settings.check]), *settings.expect)
    result = replace(result, checked=(*result.checked, *own), seconds=seconds)
    if not (settings.verify or settings.check):  # An expected module may not be the product.
        result = replace(result, unchecked=("the check is turned off",))
    elif not (result.checked or result.unchecked or result.findings):
        result = replace(result, unchecked=("no new package, library or program was found",))
    report = attempt.report
    if failures:
        known = {each.identity for each in failures}
        # What was left out says why the user's own check failed, and how to fix it.
        causes = tuple(f for f in result.findings if f.identity not in known)
        report = replace(report, verdict="failed", findings=(*report.findings, *failures, *causes))
        result = replace(result, findings=(*failures, *causes))
        return attempt._replace(report=report, status=1, product=result)
    if result.findings:
        findings = _merge_findings(attempt, result.findings)
        report = replace(report, verdict="suspect", findings=findings)
    elif report.verdict == "suspect":
        result = replace(result, findings=report.findings)
    return attempt._replace(report=report, product=result)


def _merge_findings(attempt: Attempt, found: tuple[Finding, ...]) -> tuple[Finding, ...]:
    """A skip that the log shows comes first if the log also holds the error behind it."""
    logged = attempt.report.findings
    if attempt.report.verdict != "suspect":
        return (*found, *logged)
    if not any(each.cause for each in logged) and _has_steps(found[0]):
        return (*found, *logged)
    return (*logged, *(f for f in found if f.problem not in _ABOUT_SKIPS or _has_steps(f)))


def _has_steps(finding: Finding) -> bool:
    return any(fix.steps for fix in finding.fixes)


def _check_products(runner: Runner, attempt: Attempt, products: "RunProducts") -> ProductCheck:
    from buildmedic.checks.product.check import check_product
    from buildmedic.checks.product.failed_targets import check_failed_targets

    # On a busy machine the same work takes longer, as the build itself did.
    load = os.getloadavg()[0] if sys.platform != "win32" else 0
    slowdown = min(max(load / (os.cpu_count() or 1), 1), _MOST_SLOWDOWN)
    settings = CheckSettings(
        runner.settings.env,
        runner.settings.catalog,
        attempt.plan.env,
        tuple(part for word in attempt.plan.argv for part in (word, *word.split("=")[1:])),
        attempt.report.situation,
        max(_IMPORT_SECONDS * slowdown, _IMPORT_SHARE * attempt.ended.seconds),
        tuple(each.log for each in runner.attempts),
        host_libraries=products.host_libraries,
        started=runner.tree.started,
        is_tested=bool(runner.settings.check),
    )
    result = check_product(
        products.packages,
        settings,
        binaries=products.binaries,
        neighbours=products.neighbours,
        directory=next(filter(has_build_file, runner.tree.directories), None),
    )
    if not result.findings and attempt.report.verdict != "suspect":
        result = merge_checks([result, check_failed_targets(runner.settings.cwd, settings)])
    unchecked = ProductCheck(unchecked=tuple(products.unchecked))
    result = merge_checks([result, unchecked, _check_silenced_errors(runner, attempt)])
    if result.status == "checked" and not settings.is_tested:
        return replace(result, unchecked=tuple(products.list_untested())[:1])
    return result


def _check_silenced_errors(runner: Runner, attempt: Attempt) -> ProductCheck:
    """Code that compiles only because a repair made an error a warning may load, and then crash."""
    if attempt.number == 1:
        return ProductCheck()
    from buildmedic.checks.product.native_files import find_truncated_pointer

    found = find_truncated_pointer(attempt.log)
    if found and found.problem not in runner.settings.catalog.ignored:
        return ProductCheck((found,))
    from buildmedic.findings.plan.operation_text import describe_change

    change = describe_change(runner.attempts[0].plan, attempt.plan, runner.settings.cwd)
    if (flag := _SILENCES_ERRORS.search(change)) and not runner.settings.check:
        reason = f"{flag[0]} lets through code that can crash when it runs; test it with --check"
        return ProductCheck(unchecked=(reason,))
    return ProductCheck()


def _run_check_command(runner: Runner, attempt: Attempt) -> tuple[Attempt, list[Finding]]:
    """The user's own checks run in their environment, where the product will have to work."""
    settings = runner.settings
    if not settings.check:
        return attempt, []
    log = LogWriter([runner.directory / f"check-{attempt.number}.log"])
    shell = ["cmd", "/c"] if sys.platform == "win32" else ["/bin/sh", "-c"]
    ended, _ = runner.execute([*shell, settings.check], settings.env, log)
    if not ended.status:
        return attempt, []
    output = runner.explain(log, ended.status, attempt.plan)
    attempt = attempt._replace(untrusted=attempt.untrusted | list_logged_values(output))
    output = runner.refine(attempt, output, attempt.plan.env)
    return attempt, list(report_failed_check(settings.check, ended.status, output))


def _import_expected(
    runner: Runner, attempt: Attempt, products: "RunProducts | None", scratch: Path
) -> list[Finding]:
    """Import each from where the command put it. A checkout neither hides nor replaces it."""
    settings = runner.settings
    found: list[Finding] = []
    for target in () if runner.received else settings.expect:
        from buildmedic.diagnose.imports import imports

        top = re.split(r"[.:]", target)[0]
        interpreter = runner.find_interpreter(attempt)
        python = interpreter.executable if interpreter else runner.find_python(attempt)
        cwd = settings.cwd
        for package in products.packages if products else ():
            if top in {name.partition(".")[0] for name in (*package.packages, *package.modules)}:
                python, cwd = package.python.executable, package.root or scratch
                break
        else:
            cwd = scratch if products and products.installs else cwd
        imported = imports(target, python=python, cwd=cwd, env=settings.env)
        if imported.exit_status:
            found += imported.findings
    return found
