"""Compare torch's CUDA release, C++ ABI and architectures with the toolkit, flags and GPUs."""

import re
from collections.abc import Iterator

from buildmedic.checks.machine import cuda_setup
from buildmedic.checks.machine.gpu_targets import find_doubtful, find_uncovered
from buildmedic.checks.machine.outcome import at_most_warning
from buildmedic.checks.preflight.build_requirements import list_fetched
from buildmedic.checks.preflight.check import BuildTarget, Check
from buildmedic.findings.fix_templates import make_fix
from buildmedic.host.cuda_toolkits import Toolkit
from buildmedic.host.distributions import TorchInstall
from buildmedic.model import Finding, Fix, Severity, Step
from buildmedic.tools.gpu_targets import TORCH_LIST, ArchEntry, parse_architecture

_ABI_FLAG = re.compile(r"\s*-D_GLIBCXX_USE_CXX11_ABI=([01])")


def check_torch(toolkit: Toolkit | None, target: BuildTarget) -> Iterator[Check]:
    torch = target.machine.torch
    if not torch:
        return
    if torch.cuda:
        build = f"CUDA {torch.cuda_release}"
    else:
        build = f"ROCm {torch.hip}" if torch.hip else "CPU only"
    abi = {True: "C++11 ABI", False: "old C++ ABI", None: ""}[torch.cxx11_abi]
    detail = ", ".join(filter(None, [torch.version, build, abi, " ".join(torch.targets)]))
    findings = list(_compare_with_gpus(torch, target))
    if _uses_torch(target):
        findings += [*_check_abi(torch, target), *_compare_with_toolkit(torch, toolkit, target)]
    yield Check("torch", detail, tuple(findings))


def _uses_torch(target: BuildTarget) -> bool:
    project = target.project
    if not project:
        return True
    named = project.needing("module", "torch") or project.needing("cmake-package", "Torch")
    return bool(named) or "torch" in list_fetched(project, target)


def _rate_mismatch(target: BuildTarget) -> Severity:
    """Return at most a warning if an isolated build may fetch another torch."""
    cuda_severity = target.rate_language("cuda")
    return at_most_warning(cuda_severity) if _fetches_torch(target) else cuda_severity


def _fetches_torch(target: BuildTarget) -> bool:
    return bool(target.project and "torch" in list_fetched(target.project, target))


def _compare_with_toolkit(
    torch: TorchInstall, toolkit: Toolkit | None, target: BuildTarget
) -> Iterator[Finding]:
    machine, cuda_severity = target.machine, _rate_mismatch(target)
    if not torch.cuda:
        if cuda_severity != "note" and not torch.hip:
            # With no project, --cuda may be about code that has nothing to do with torch.
            severity = cuda_severity if target.project else "warning"
            seen = f"{torch.folder}/version.py has no CUDA release"
            summary = f"torch {torch.version} is a CPU build, so it cannot build CUDA extensions"
            yield target.report("torch-cpu-only", severity, seen, summary=summary)
        return
    if not toolkit:
        return
    outcome = cuda_setup.check_torch_release(machine)
    if outcome and outcome.verdict == "confirmed":
        # torch refuses such a toolkit as soon as the script chooses its CUDA code.
        is_certain = target.rate_language("cuda") != "note" and not _fetches_torch(target)
        yield target.report_outcome(
            "cuda-torch-mismatch", "error" if is_certain else cuda_severity, outcome
        )
    if cuda_severity == "note":
        return
    named = machine.env.get("CUDA_HOME") or machine.env.get("CUDA_PATH")
    is_cmake = bool(target.project and target.project.needing("cmake-package", "Torch"))
    if (is_cmake or not named) and (nvcc := cuda_setup.find_launcher(toolkit, machine)):
        seen = f"{nvcc} only starts the nvcc in {toolkit.home}"
        summary = f"torch will use {nvcc.parents[1]} as the CUDA toolkit, and find no headers there"
        fixes = (cuda_setup.suggest_toolkit(toolkit, machine),)
        yield target.report("cuda-home-wrong", "warning", seen, summary=summary, fixes=fixes)
    if not machine.env.get(TORCH_LIST) and (not machine.gpu_info.gpus or machine.gpu_info.hidden):
        seen = f"{TORCH_LIST} is not set, and no GPU is visible"
        summary = "torch has no GPU to take the architectures from"
        yield target.report("torch-arch-list-empty", "warning", seen, summary=summary)


def _compare_with_gpus(torch: TorchInstall, target: BuildTarget) -> Iterator[Finding]:
    machine = target.machine
    entries = [
        ArchEntry(arch, machine_code=name.startswith("sm"), ptx=name.startswith("compute"))
        for name in torch.targets
        if (arch := parse_architecture(name))
    ]
    if entries and (lacking := find_uncovered(entries, machine.gpu_info.archs)):
        age = "a newer" if lacking[0] > max(entry.arch.number for entry in entries) else "an older"
        fix = Fix(f"Install a build of torch for {age} CUDA release, which has sm_{lacking[0]}")
        seen = f"torch has code for {' '.join(torch.targets)}"
        summary = f"torch {torch.version} has no code for this machine's GPU, sm_{lacking[0]}"
        yield target.report("gpu-code-missing", "warning", seen, summary=summary, fixes=(fix,))
    elif torch.cuda and (jetson := find_doubtful(entries, machine.gpu_info.archs, torch.cuda)):
        fix = Fix("Install NVIDIA's build of torch for this JetPack, or one for CUDA 13.2 or later")
        seen = f"torch has code for {' '.join(torch.targets)}, from CUDA {torch.cuda_release}"
        summary = f"torch {torch.version} has no code of its own for this Jetson, sm_{jetson[0]}"
        yield target.report("gpu-code-missing", "warning", seen, summary=summary, fixes=(fix,))
    if torch.cuda and cuda_setup.is_too_new_for_driver(torch.cuda_release, machine):
        seen = f"the driver is {machine.gpu_info.driver}"
        summary = f"The driver is too old for torch's CUDA {torch.cuda_release}"
        fixes = cuda_setup.suggest_driver_fixes(torch.cuda_release, machine)
        manual = tuple(fix for fix in fixes if not fix.steps)
        yield target.report("cuda-driver-too-old", "warning", seen, summary=summary, fixes=manual)


def _check_abi(torch: TorchInstall, target: BuildTarget) -> Iterator[Finding]:
    env = target.machine.env
    for name in ("CXXFLAGS", "CPPFLAGS", "CFLAGS"):
        flag = _ABI_FLAG.search(env.get(name, ""))
        if flag and torch.cxx11_abi not in (None, flag[1] == "1"):
            rest = _ABI_FLAG.sub("", env[name]).strip()
            step = Step("set", name, rest) if rest else Step("unset", name)
            seen = (
                f"{name} has {flag[0].strip()}; torch was built with ={int(bool(torch.cxx11_abi))}"
            )
            summary = f"{name} selects another C++ ABI than torch's"
            fixes = (make_fix(f"Remove {flag[0].strip()} from {name}", [step]),)
            yield target.report("cxx-abi-mismatch", "warning", seen, summary=summary, fixes=fixes)
