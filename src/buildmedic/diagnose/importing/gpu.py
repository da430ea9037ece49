"""A package that imports, but whose kernels cannot run on the GPU that is here."""

import os
import re
from dataclasses import replace

from buildmedic.binaries.elf import read_elf
from buildmedic.binaries.extent import BinaryError
from buildmedic.binaries.fatbin import (
    Unit,
    read_fatbins,
    totals,
    units_without_code_for,
    with_kernels,
)
from buildmedic.diagnose.importing.case import Case
from buildmedic.diagnose.importing.wording import base, finding, rebuild, setting_fix
from buildmedic.host.file_trees import is_under
from buildmedic.host.gpu import Gpu, read_graphics
from buildmedic.host.search_path import is_site_folder
from buildmedic.model import Finding, Fix

# NVIDIA's own libraries keep kernels for each architecture apart, and choose among them.
_NVIDIA = re.compile(r"lib(?:cu(?:blas|dnn|fft|rand|solver|sparse|tensor|file|pti|da)|nv|nccl|npp)")


def gpu_findings(case: Case) -> list[Finding]:
    found = [stub] if (stub := _driver_stub(case)) else []
    code = {path: units for path in _own_binaries(case) if (units := _units(path))}
    if not code:
        return found
    gpus = {gpu.arch: gpu for gpu in read_graphics(case.setting.env).gpus if gpu.arch}
    if not gpus:
        path, units = max(code.items(), key=lambda item: len(item[1]))
        case.gaps.append(
            f"{base(path)} has GPU code for {_targets(units)}; no GPU is here to check it against."
        )
    for arch, gpu in gpus.items():
        lacking = [path for path, units in code.items() if _mostly_lacks(units, arch)]
        if lacking:
            found.append(
                _no_code(case, lacking[0], code[lacking[0]], gpu, arch, len(lacking) == len(code))
            )
    return found


def _own_binaries(case: Case) -> list[str]:
    """The package's files in the process, and libraries from outside any other package."""
    others = [*filter(is_site_folder, case.python.path), case.python.stdlib, "/usr/lib", "/lib"]
    own = tuple(os.path.realpath(folder) for folder in case.own_folders)
    return [
        path
        for path in case.trace.mapped
        if not _NVIDIA.match(base(path))
        if path.startswith(own) or not any(is_under(path, folder) for folder in others)
    ]


def _units(path: str) -> list[Unit]:
    try:
        return with_kernels(read_fatbins(read_elf(path)))
    except BinaryError:
        return []


def _mostly_lacks(units: list[Unit], arch: int) -> bool:
    """A large library builds a few of its sources for one architecture on purpose."""
    return 2 * len(units_without_code_for(units, arch)) >= len(units)


def _targets(units: list[Unit]) -> str:
    return ", ".join(total.target.name for total in totals(units))


def _no_code(
    case: Case, path: str, units: list[Unit], gpu: Gpu, arch: int, all_lack: bool
) -> Finding:
    top, dotted = case.top_of(path) or case.trace.top, f"{arch // 10}.{arch % 10}"
    lacking = units_without_code_for(units, arch)
    share = "" if len(lacking) == len(units) else f" in {len(lacking)} of {len(units)} source files"
    flag = f"-gencode arch=compute_{arch},code=sm_{arch}"
    if case.trace.load_of("torch"):
        flag = f"TORCH_CUDA_ARCH_LIST={dotted}"
    found = finding(
        "gpu-code-missing",
        f"{base(path)} has no code for this GPU, {gpu.name} (sm_{arch}){share}",
        [f"{path} has code for {_targets(lacking)}", f"{gpu.name} has compute capability {dotted}"],
        'It imports, but its first kernel will fail with "no kernel image is available". Machine'
        " code runs only within its major architecture, and PTX only on the same or a later one.",
        [
            rebuild(
                case,
                top,
                f"Rebuild it with {flag}",
                variables=flag * ("TORCH" in flag),
                isolated=False,
            ),
            Fix(f"Install a build of {top} that covers sm_{arch}"),
        ],
        subject=base(path),
        confidence="confirmed" if all_lack else "likely",
    )
    return replace(found, severity="warning")


def _driver_stub(case: Case) -> Finding | None:
    stub = next((p for p in case.trace.mapped if re.search(r"/stubs/libcuda\.so", p)), None)
    if stub is None:
        return None
    fix = Fix("Install the NVIDIA driver, and keep the stubs folder out of the run-time paths")
    for folder in case.folders_in("LD_LIBRARY_PATH"):
        if os.path.realpath(os.path.join(folder, "libcuda.so.1")) == stub:
            rest = case.without("LD_LIBRARY_PATH", folder)
            if case.cures(None, f"without {folder}", env=case.env_with(LD_LIBRARY_PATH=rest)):
                fix = setting_fix(f"Take {folder} off LD_LIBRARY_PATH", "LD_LIBRARY_PATH", rest)
    found = finding(
        "cuda-driver-stub",
        "The toolkit's stub of libcuda is loaded instead of the NVIDIA driver",
        [f"loaded: {stub}"],
        "The stub is only for linking. Every call to it fails.",
        [fix],
        subject="libcuda",
    )
    return replace(found, severity="warning")
