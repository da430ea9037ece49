"""The GPUs that a file serves, and whether the one asked about is among them."""

from collections.abc import Sequence

from buildmedic.binaries.fatbin import Unit, totals, units_without_code_for, with_kernels
from buildmedic.binaries.survey import Survey
from buildmedic.diagnose.binary_wording import exact_finding
from buildmedic.diagnose.inspection.examination import Examination
from buildmedic.model import Fields, Finding, Fix, Table
from buildmedic.model.amounts import counted, listed, size_text

_KINDS = {"sass": "machine code", "ptx": "PTX", "lto": "LTO, to be linked"}


def examine_gpu_code(
    result: Examination, name: str, surveys: Sequence[Survey], gpu: int | None
) -> None:
    units = with_kernels(unit for each in surveys for unit in each.gpu_code)
    targets = totals(units)
    result.details["gpu_targets"] = [
        {"target": t.target.name, "kind": t.target.kind, "count": t.count, "bytes": t.size}
        for t in targets
    ]
    if targets:
        header = ("target", "kind", "count", "size", *([f"on sm_{gpu}"] if gpu else []))
        rows = (
            (t.target.name, _KINDS[t.target.kind], f"{t.count:,}", size_text(t.size))
            + (("runs" if t.target.runs_on(gpu) else "no",) if gpu else ())
            for t in targets
        )
        title = f"GPU code, from {counted(len(units), 'source file')}"
        result.blocks.append(Table(title, header, tuple(rows)))
    if gpu is None:
        return
    if any(target.target.kind == "lto" for target in targets):
        result.gaps.append(
            "LTO code gets its GPU architecture at the device link; it is not judged."
        )
    judged = {each.name: _judged(each.gpu_code) for each in surveys}
    lacking = {file: _lacking(own, gpu) for file, own in judged.items()}
    lacking = {file: missing for file, missing in lacking.items() if missing}
    usable = [unit for own in judged.values() for unit in own]
    result.details["runs_on_gpu"] = bool(usable) and not lacking
    if lacking:
        result.findings.append(_missing(name, gpu, lacking, len(usable)))
    else:
        result.blocks.append(Fields("", ((f"sm_{gpu}", _answer(usable, gpu, bool(units))),)))


def _judged(units: list[Unit]) -> list[Unit]:
    return [u for u in with_kernels(units) if any(image.target.kind != "lto" for image in u)]


def _lacking(units: list[Unit], gpu: int) -> list[Unit]:
    """Beside general code, kernels for one architecture (sm_90a) are chosen only on that one."""
    missing = units_without_code_for(units, gpu)
    if len(missing) == len(units):
        return missing
    return [unit for unit in missing if not all(image.target.suffix for image in unit)]


def _answer(units: list[Unit], gpu: int, has_code: bool) -> str:
    if not units:
        return "cannot be told yet" if has_code else "there is no GPU code in this file"
    kinds = [{i.target.kind for i in unit if i.target.runs_on(gpu)} for unit in units]
    if compiled := sum(kind == {"ptx"} for kind in kinds):
        which = "it" if compiled == len(units) else counted(compiled, "source file")
        return (
            f"runs, but the driver must first compile {which} from PTX: a slow first start, and"
            " only with a driver at least as new as the CUDA that built it"
        )
    return "runs"


def _missing(name: str, gpu: int, lacking: dict[str, list[Unit]], total: int) -> Finding:
    count = sum(map(len, lacking.values()))
    part = "" if count == total else f" in {count:,} of its {counted(total, 'CUDA source file')}"
    capability = f"{gpu // 10}.{gpu % 10}"
    return exact_finding(
        "gpu-code-missing",
        f"{name} has no code that runs on sm_{gpu}{part}",
        subject=f"sm_{gpu}",
        evidence=(
            f"{file}: {counted(len(units), 'source file')} built only for"
            f" {listed((t.target.name for t in totals(units)), 10)}"
            for file, units in lacking.items()
        ),
        why="Machine code runs only on its own major architecture, from its minor"
        " version up, and PTX"
        ' only on that or a later GPU. A launch fails with "no kernel image is available".',
        fixes=[
            Fix(
                f"Rebuild for it: TORCH_CUDA_ARCH_LIST={capability},"
                f" -DCMAKE_CUDA_ARCHITECTURES={gpu}, or for nvcc itself",
                f"-gencode arch=compute_{gpu},code=sm_{gpu}",
            ),
            f"Install a build that includes sm_{gpu}",
        ],
    )
