"""The check that ends a build: is everything that was meant to be built there, and does it load?"""

import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from buildmedic.checks.product.products import (
    CheckSettings,
    ProductCheck,
    PythonProduct,
    merge_checks,
)

_SHARE_OF_TIME = 0.25


def check_product(
    packages: Sequence[PythonProduct],
    settings: CheckSettings,
    *,
    binaries: Sequence[Path] = (),
    neighbours: Sequence[Path] = (),
    directory: Path | None = None,
) -> ProductCheck:
    """Check Python packages, which imports them, and other binaries, which are only read.

    `discovery` finds all three arguments. `neighbours` are the other compiled files of the same
    tree, which may supply a library or a symbol. `directory` has the sources of `binaries`.
    Every finding is a warning.
    """
    started, parts = time.monotonic(), []
    if packages:
        from buildmedic.checks.product.left_out import check_left_out, list_turned_off
        from buildmedic.checks.product.loading import check_loading

        parts += [check_left_out(package, settings) for package in packages]
        parts.append(check_loading(packages, settings))
        turned_off = (name for each in packages for name in list_turned_off(each, settings))
        settings = replace(settings, optional=(*settings.optional, *turned_off))
        if not any(part.findings for part in parts):
            parts += [check_contents(each, settings) for each in packages if each.origin == "built"]
    if not any(part.findings for part in parts):
        has_doubts, place = any(part.unchecked for part in parts), directory if binaries else None
        parts.append(
            check_sources_used(packages, settings, place, neighbours, has_doubts=has_doubts)
        )
    # A package may load a plain library only when it is first used.
    for package in (each for each in packages if each.origin == "built" and each.packages):
        modules = {file.name for file in package.modules.values()}
        binaries = [*binaries, *(file for file in package.binaries if file.name not in modules)]
        neighbours = [*neighbours, *package.binaries]
    if binaries:
        from buildmedic.checks.product.native_files import check_native_files

        parts.append(check_native_files(binaries, neighbours, settings))
    result = merge_checks(parts)
    kept = (each for each in result.findings if each.problem not in settings.catalog.ignored)
    findings = tuple(replace(each, severity="warning") for each in kept)
    return replace(result, findings=findings, seconds=time.monotonic() - started)


def check_contents(package: PythonProduct, settings: CheckSettings) -> ProductCheck:
    """Check a package that was built here, and imports, for the faults that an import hides."""
    from buildmedic.checks.product.references import check_references
    from buildmedic.checks.product.source_tree import check_source_tree

    return merge_checks([check_references(package, settings), check_source_tree(package, settings)])


def check_sources_used(
    packages: Sequence[PythonProduct],
    settings: CheckSettings,
    directory: Path | None = None,
    in_tree: Sequence[Path] = (),
    *,
    has_doubts: bool = False,
) -> ProductCheck:
    """Say what each directory of sources has that did not reach the product, or did so stale.

    If nothing else is in doubt and no test runs, say what only a test could settle.
    """
    from buildmedic.checks.product.open_questions import list_open_questions
    from buildmedic.checks.product.reused_inputs import list_kept_generated, list_reused_inputs
    from buildmedic.checks.product.stale_inputs import list_stale_inputs
    from buildmedic.checks.product.unbuilt_sources import SourceAccount
    from buildmedic.sources.intent import read_intent
    from buildmedic.sources.tree import SourceTree

    built = [each for each in packages if each.origin == "built"]
    binaries = [*in_tree, *(file for each in built for file in each.binaries)]
    deadline = time.monotonic() + (settings.seconds or float("inf")) * _SHARE_OF_TIME
    reasons: list[str] = []
    questions: list[Iterable[str]] = []
    for source in filter(None, dict.fromkeys([*(each.source for each in built), directory])):
        own = [each for each in built if each.source == source]
        tree, account = SourceTree(source), SourceAccount(own, binaries, settings)
        intent = read_intent(tree, deadline if own else 0)
        reasons += islice(account.list_absent(tree, intent.modules), 2)
        directories = [each for package in own for each in package.directories]
        reasons += islice(list_stale_inputs(source, binaries, directories, settings), 1)
        questions += (list_open_questions(each, intent, account, settings) for each in own)
        if own and intent.is_complete:
            questions += [
                list_reused_inputs(tree, binaries, settings),
                list_kept_generated(tree, settings),
            ]
    # An installer has deleted the sources of these. One without packages only holds declarations.
    for package in (each for each in built if not each.source):
        account = SourceAccount([package], package.binaries, settings)
        seen = package.declarations.intent if package.declarations else None
        absent = account.list_absent_modules(seen.modules if seen else ())
        reasons += (f"in {package.label}, {reason}" for reason in islice(absent, 2))
        if package.packages or package.modules:
            questions.append(list_open_questions(package, seen, account, settings))
    if not (settings.is_tested or has_doubts or reasons):
        reasons += (reason for each in questions for reason in islice(each, 1))
    return ProductCheck(unchecked=tuple(reasons))
