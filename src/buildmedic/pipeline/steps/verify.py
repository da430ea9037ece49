"""Install the final wheel away from the source, and import everything compiled in it."""

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

from buildmedic.host.files import remove
from buildmedic.model import Finding, Report, Situation
from buildmedic.model.gaps import GapKind, drop_gaps
from buildmedic.pipeline.clean_install import install_wheel
from buildmedic.pipeline.executor import Executor, make_failure
from buildmedic.pipeline.installer import Environment, requirement_name
from buildmedic.pipeline.lane import BuildStep, Lane
from buildmedic.pipeline.outside_inputs import read_stamp
from buildmedic.pipeline.workspace import make_empty
from buildmedic.tools.shared_libraries import TORCH_LIBRARY

if TYPE_CHECKING:
    from buildmedic.binaries.wheel import Wheel
    from buildmedic.checks.product.products import CheckSettings, ProductCheck, PythonProduct

_DRIVER = "libcuda.so.1"
# The wheel may well be meant for another machine's GPU.
_ABOUT_THIS_GPU = ("gpu-code-missing", "cuda-driver-stub")


class _Saved(TypedDict):
    imported: list[str]
    borrowed: dict[str, str]
    not_checked: list[str]


def _inputs(lane: Lane) -> object:
    options = lane.options
    has_driver = read_stamp("/dev/nvidiactl") is not None
    expected = options.expect, options.expect_cuda, options.optional
    return lane.wheel_digest, lane.snapshot.digest, expected, has_driver, not options.test


def _perform(lane: Lane, executor: Executor) -> Report:
    from buildmedic.binaries.wheel import read_wheel
    from buildmedic.checks.product import built_wheel
    from buildmedic.checks.product.check import check_contents, check_sources_used
    from buildmedic.checks.product.left_out import check_left_out, list_turned_off
    from buildmedic.host.declared_extensions import read_declarations

    assert lane.wheel
    wheel = read_wheel(lane.wheel)
    modules = _list_compiled_modules(lane)
    executor.note(f"Compiled modules in {lane.wheel.name}: {', '.join(modules) or 'none'}")
    completeness = _check_completeness(lane, modules)
    executor.record(completeness)
    if errors := lane.select_findings(completeness.findings, "error"):
        # The fix is often a header or a toolkit, which the cache does not track.
        lane.cache.forget("build")
        raise make_failure(*errors)

    declarations = read_declarations(lane.project)
    lane.hide_tree()
    environment = lane.installer.create("clean-env", executor)
    borrowed = install_wheel(environment, lane, executor)
    installed, settings = _describe_installed(lane, wheel, environment)
    as_built = [replace(each, python=lane.python, declarations=declarations) for each in installed]
    unchecked = _require_sound((check_left_out(each, settings) for each in as_built), lane)
    turned_off = (name for each in as_built for name in list_turned_off(each, settings))
    settings = replace(settings, optional=(*settings.optional, *turned_off))
    packages = _choose_packages(wheel, modules)
    targets = list(dict.fromkeys([*packages, *modules, *lane.options.expect]))
    report = _import_targets(targets, environment, lane, executor)
    findings = [
        built_wheel.adapt_for_author(f, wheel.distribution, environment.directory)
        for f in report.findings
    ]
    findings = lane.select_findings(findings, "error", "warning")
    allowed = [f for f in findings if _is_allowed(f, lane)]
    if fatal := [f for f in findings if f not in allowed]:
        raise make_failure(*(replace(f, severity="error") for f in fatal), gaps=report.gaps)
    settings = replace(settings, env=lane.clean_env(environment), logs=(lane.results["build"].log,))
    unchecked += _require_sound((check_contents(each, settings) for each in installed), lane)
    unchecked += check_sources_used(installed, settings, has_doubts=bool(unchecked)).unchecked
    unchecked += _list_doubtful_libraries(installed, settings)
    remove(environment.directory)

    gaps = [*report.gaps, *_describe_untested_gpu_code(lane)]
    declares_torch = "torch" in map(requirement_name, wheel.requirements)
    if "torch" in borrowed and lane.needs_library(TORCH_LIBRARY):
        undeclared = "" if declares_torch else ", and does not list torch among its dependencies"
        gaps.append(f"The wheel was checked only with torch {borrowed['torch']}{undeclared}.")
    shown = [f for f in allowed if f.problem == "gpu-code-missing"]
    return Report(
        "build",
        "passed",
        (*lane.select_findings(completeness.findings, "warning"), *shown),
        gaps=tuple(gaps),
        details=_Saved(imported=targets, borrowed=borrowed, not_checked=unchecked),
    )


def _list_compiled_modules(lane: Lane) -> list[str]:
    from buildmedic.tools.extension_names import parse_module_name

    modules = []
    for binary in lane.binaries:
        directories, name = binary.file.split("/")[:-1], parse_module_name(binary.file)
        if not name or not set(name.init_functions) & set(binary.init_functions):
            continue
        is_package = os.path.basename(binary.file).startswith("__init__.")
        parts = directories if is_package else [*directories, name.module]
        for_this_python = name.python in ("", lane.python.short_version)
        if for_this_python and all(f"_{part}".isidentifier() for part in parts):
            modules.append(".".join(parts))
    return list(dict.fromkeys(modules))


def _choose_packages(wheel: "Wheel", modules: list[str]) -> list[str]:
    """Return the package named like the wheel. A pure wheel without one gives all public ones."""
    from buildmedic.checks.product.discovery import NOT_THE_PRODUCT

    names = (member.installed_name for member in wheel.members)
    found = (re.fullmatch(r"(\w+)(?:/__init__)?\.py", name) for name in names)
    tops = sorted({match[1] for match in found if match})
    own = [top for top in tops if top.lower() == re.sub(r"\W+", "_", wheel.distribution).lower()]
    if own or modules:
        return own
    return [top for top in tops if not NOT_THE_PRODUCT.fullmatch(top)]


def _check_completeness(lane: Lane, modules: list[str]) -> Report:
    from buildmedic.checks.product.completeness import BuiltWheel, check_completeness

    assert lane.wheel
    built = lane.results["build"]
    product = BuiltWheel(
        wheel=lane.wheel,
        modules=modules,
        binaries=[binary.file for binary in lane.binaries],
        gpu_targets=lane.gpu_targets,
        project=lane.project,
        log=built.log,
        from_log=built.report.folded,
        suspect=lane.suspect,
        env=lane.env,
    )
    return check_completeness(
        product, optional=lane.options.optional, cuda=lane.options.expect_cuda
    )


def _describe_installed(
    lane: Lane, wheel: "Wheel", environment: Environment
) -> "tuple[list[PythonProduct], CheckSettings]":
    """Return the arguments for the checks that `run` makes after an install."""
    from buildmedic.checks.product.discovery import find_installed
    from buildmedic.checks.product.products import CheckSettings
    from buildmedic.config import load_configured_catalog
    from buildmedic.host.interpreters import describe_python

    options = lane.options
    settings = CheckSettings(
        lane.env,
        load_configured_catalog(options.rules, options.ignore),
        lane.env,
        tuple(re.findall(r"[^\s=]+", " ".join(options.config_setting))),
        Situation(isolated=lane.isolated),
        optional=tuple(options.optional),
        is_tested=bool(options.test),
    )
    clean = describe_python(environment.python, env=lane.clean_env(environment))
    installed = find_installed(clean, None, named=[requirement_name(wheel.distribution)])
    source = lane.project.folder
    built = [replace(p, origin="built", source=source, source_copy=lane.tree) for p in installed]
    return built, settings


def _require_sound(checks: "Iterable[ProductCheck]", lane: Lane) -> list[str]:
    """Fail the step on a finding. Return what could not be checked."""
    from buildmedic.checks.product.products import merge_checks

    result = merge_checks(checks)
    if result.findings:
        lane.cache.forget("build")
        raise make_failure(*(replace(f, severity="error") for f in result.findings))
    return list(result.unchecked)


def _list_doubtful_libraries(
    installed: "list[PythonProduct]", settings: "CheckSettings"
) -> list[str]:
    """A library that is no module was not loaded. A dependency may supply what it lacks."""
    from buildmedic.checks.product.loading import describe_import
    from buildmedic.checks.product.native_files import check_native_files
    from buildmedic.host.quick_import import import_quickly

    reasons: list[str] = []
    for each in installed:
        libraries = [file for file in each.binaries if file not in each.modules.values()]
        result = check_native_files(libraries, each.binaries, settings)
        reasons += [*(finding.summary for finding in result.findings), *result.unchecked]
        # The loader takes one library of each name, so two of them can exclude each other.
        if len({file.name for file in libraries}) < len(libraries):
            together = describe_import(each, each.python.prefix, settings.env)
            for name, found in import_quickly(list(each.modules), together).items():
                if found.outcome != "imported":
                    reasons.append(f"{name} imports alone, but not after the other modules")
    return reasons


def _import_targets(
    targets: list[str], environment: Environment, lane: Lane, executor: Executor
) -> Report:
    from buildmedic.diagnose.imports import imports

    if not targets:
        return Report("build", "passed", gaps=("The wheel installs, but has no module to import.",))
    env, gaps = lane.clean_env(environment), []
    needs_driver = any(_DRIVER in binary.needed for binary in lane.binaries)
    if needs_driver and (stubs := _link_driver_stub(environment, env)):
        env["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, [env.get("LD_LIBRARY_PATH"), stubs]))
        gaps.append("There is no NVIDIA driver here, so the toolkit's stub was used instead.")

    def attempt(*first: str) -> Report:
        away, source = make_empty(environment.directory / "empty"), lane.project.folder
        python = environment.python
        report = imports(targets, python=python, cwd=away, env=env, first=first, source=source)
        executor.note(f"$ buildmedic imports {' '.join(targets)} --python {python}")
        executor.record(report)
        return report

    report = attempt()
    # torch's documentation tells users to import it before an extension.
    if report.exit_status and lane.needs_library(TORCH_LIBRARY):
        after_torch = attempt("torch")
        if not after_torch.exit_status:
            report = after_torch
            gaps.append("The compiled modules import only after `import torch`.")
    # GPU code is reported once, for the whole wheel.
    kept = drop_gaps(report.gaps, GapKind.GPU_CODE)
    return replace(report, gaps=(*kept, *gaps))


def _link_driver_stub(environment: Environment, env: dict[str, str]) -> str | None:
    """Return a directory with the toolkit's driver stub, if there is a stub and no driver."""
    from buildmedic.host.cuda_toolkits import find_toolkits
    from buildmedic.host.gpu import read_gpu_info

    toolkit = (
        None if read_gpu_info(env).driver else find_toolkits(env, environment.directory).winner
    )
    stub = toolkit and next(toolkit.home.glob("lib*/stubs/libcuda.so"), None)
    if not stub:
        return None
    directory = make_empty(environment.directory / "stubs")
    Path(directory, _DRIVER).symlink_to(stub)
    return str(directory)


def _is_allowed(finding: Finding, lane: Lane) -> bool:
    if finding.severity == "error":
        return False
    text = " ".join([finding.subject, finding.summary, *finding.values.values()])
    optional = any(re.search(rf"(?<![\w.]){re.escape(m)}\b", text) for m in lane.options.optional)
    return optional or finding.problem in _ABOUT_THIS_GPU


def _describe_untested_gpu_code(lane: Lane) -> list[str]:
    if not lane.gpu_targets:
        return []
    from buildmedic.host.gpu import read_gpu_info

    graphics = read_gpu_info(lane.env)
    has_gpu = graphics.gpus and not graphics.hidden
    if has_gpu and lane.options.test:
        return []
    reason = "no --test was given" if has_gpu else "there is no GPU here"
    return [f"GPU code ({', '.join(lane.gpu_targets)}) was checked but not run: {reason}."]


def _restore(lane: Lane, saved: _Saved) -> bool:
    lane.unchecked = saved.get("not_checked", ())
    return True


STEP = BuildStep("verify", _inputs, _perform, _restore)
