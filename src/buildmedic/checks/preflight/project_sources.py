"""Check what the project's sources show: old code, a switch, and the CUDA libraries' headers."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from buildmedic.checks.machine.path_steps import find_first_file, make_unversioned_steps
from buildmedic.checks.preflight.build_requirements import list_fetched
from buildmedic.checks.preflight.check import BuildTarget, Check
from buildmedic.checks.sources.blocker import Blocker
from buildmedic.checks.sources.blocker_findings import report_blockers
from buildmedic.checks.sources.scan import SourceScan
from buildmedic.findings.fix_templates import make_fix
from buildmedic.formats.quantities import format_count, format_list
from buildmedic.host import compilers
from buildmedic.host.file_search import list_library_directories
from buildmedic.model import Finding, Fix, Step
from buildmedic.sources.headers import follow_includes
from buildmedic.tools.gpu_targets import TORCH_LIST

# A toolkit may be installed without these, and torch's own headers include some.
_LIBRARY_HEADER = re.compile(r"cu(?:blas|sparse|solver|rand|fft)\w*\.h|nvrtc\.h")
_LINKED = re.compile(r"""(?:["']|\s)-l(\w+)|["'](\w+)["']""")
_LIBRARY = re.compile(r"cu(?:blas(?:Lt)?|sparse|solver|rand|fft)|nvrtc")
_ALWAYS_INCLUDED_BY_TORCH = ("cublas_v2.h", "cusparse.h")


def check_sources(target: BuildTarget) -> Iterator[Check]:
    scan = target.sources
    if not scan or not scan.file_count:
        return
    blockers = [_weigh(blocker, target) for blocker in scan.blockers]
    findings = [*report_blockers(scan, blockers, diffs=False), *_check_switches(scan, target)]
    detail = f"{format_count(scan.file_count, 'file')} read"
    if blockers:
        detail += f", {format_count(len(blockers), 'place')} to port"
    yield Check("sources", detail, tuple(findings))
    yield from _check_library_headers(scan, target)
    yield from _check_linked_libraries(scan, target)


def _weigh(blocker: Blocker, target: BuildTarget) -> Blocker:
    """Only a certain failure is an error, and an isolated build may fetch another release."""
    library = blocker.library.partition(" ")[0].lower()
    fetched = list_fetched(target.project, target) if target.project else ()
    is_fetched = library and any(library in name for name in fetched)
    if blocker.impact == "build" and (is_fetched or blocker.inferred):
        return replace(blocker, impact="optional")
    return blocker


def _check_switches(scan: SourceScan, target: BuildTarget) -> Iterator[Finding]:
    if switch := scan.cuda_switch:
        values = {"package": scan.tree.root.name, "condition": "torch.cuda.is_available()"}
        setting = make_fix(f"Set {switch.name}={switch.value}", [Step("set", *switch[:2])])
        if switch.name == TORCH_LIST:
            setting = Fix(f"Set {TORCH_LIST} to the GPUs that will run it")
        yield target.report(
            "gpu-extension-left-out",
            "warning",
            f"{switch.place} reads {switch.name}, which is not set",
            values,
            summary=f"No GPU is visible, so the CUDA code is built only if {switch.name} is set",
            fixes=[setting],
        )
    if switch := scan.build_switch:
        summary = f"Set {switch.name}={switch.value}, to build these sources"
        fix = make_fix(summary, [Step("set", switch.name, switch.value)], consent=True)
        seen = f"{switch.place} reads {switch.name}, which is not set"
        yield target.report("setup-downloads-wheel", "warning", seen, fixes=[fix])


def _check_library_headers(scan: SourceScan, target: BuildTarget) -> Iterator[Check]:
    machine, toolkit = target.machine, scan.installed.toolkit
    torch = scan.installed.libraries.get("torch")
    uses_cuda = scan.has_cuda or scan.has_torch_cuda_code
    if not (uses_cuda and toolkit and toolkit.has_runtime and torch and machine.torch):
        return
    if all(os.path.isfile(toolkit.include / name) for name in _ALWAYS_INCLUDED_BY_TORCH):
        return
    searched = compilers.read_include_path(machine.compiler("c++"), machine.env, machine.cwd)
    searched += [toolkit.include, *map(Path, torch.headers.roots)]
    wanted = filter(_LIBRARY_HEADER.fullmatch, follow_includes(scan.headers, [torch.headers]))
    lacking = sorted(
        header
        for header in wanted
        if not find_first_file(searched, header) and not scan.tree.find_header(header, "")
    )
    if not lacking:
        return
    offered = sorted(machine.torch.folder.parent.glob("nvidia/*/include"))
    if not machine.torch.cuda or machine.torch.cuda[0] != toolkit.version[0]:
        offered = []
    holders = [d for d in offered if any(os.path.isfile(d / header) for header in lacking)]
    fix = Fix(f"Install the development packages of CUDA {toolkit.release}'s libraries")
    if holders:
        steps = [Step("prepend-path", "CPATH", str(directory)) for directory in holders]
        fix = make_fix("Use the headers that came with torch, in NVIDIA's pip packages", steps)
    seen = f"the sources include {format_list(lacking, 4)}, directly or through torch's headers"
    summary = f"{toolkit.title} has no {format_list(lacking, 3)}"
    values = {"part": lacking[0]}
    finding = target.report(
        "cuda-toolkit-incomplete", "warning", seen, values, summary=summary, fixes=[fix]
    )
    yield Check("CUDA libraries", f"no {format_list(lacking, 4)}", (finding,))


def _check_linked_libraries(scan: SourceScan, target: BuildTarget) -> Iterator[Check]:
    """Only a library that the toolkit lacks and NVIDIA's pip packages have is reported."""
    machine, toolkit, torch = target.machine, scan.installed.toolkit, target.machine.torch
    if not (toolkit and torch and torch.cuda and torch.cuda[0] == toolkit.version[0]):
        return
    named = {flag or string for flag, string in _LINKED.findall(scan.tree.build_text)}
    if target.project and target.project.needing("cmake-package", "Torch"):
        named.add("nvrtc")  # TorchConfig.cmake links with it.
    if not (names := sorted(filter(_LIBRARY.fullmatch, named))):
        return
    searched = compilers.read_link_path(machine.compiler("c++"), machine.env, machine.cwd)
    searched += list_library_directories(toolkit.home)
    lacking = [f"lib{name}.so" for name in names if not find_first_file(searched, f"lib{name}.so")]
    copies = (sorted(torch.folder.parent.glob(f"nvidia/*/lib/{name}.*")) for name in lacking)
    if offered := [each[0] for each in copies if each]:
        summary = "Link with the libraries that came with torch, in NVIDIA's pip packages"
        finding = target.report(
            "cuda-toolkit-incomplete",
            "warning",
            f"the build scripts link with {format_list(names)}",
            {"part": lacking[0]},
            summary=f"{toolkit.title} has no {format_list(lacking, 3)}",
            fixes=[make_fix(summary, make_unversioned_steps(offered), machine.situation)],
        )
        yield Check("CUDA libraries", f"no {format_list(lacking, 4)}", (finding,))
