"""Read a project's sources against what is installed, and collect every blocker."""

import contextlib
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from buildmedic.catalog.porting import load_port_rules
from buildmedic.checks.sources import architectures, c_includes, fixed_paths, setup_script
from buildmedic.checks.sources.blocker import Blocker
from buildmedic.checks.sources.c_names import find_removed_names
from buildmedic.checks.sources.c_rules import apply_rules
from buildmedic.checks.sources.cython_output import find_old_output
from buildmedic.checks.sources.file_scan import FileScan
from buildmedic.checks.sources.installed import Installed
from buildmedic.checks.sources.python_names import PythonNames
from buildmedic.checks.sources.setup_script import Switch
from buildmedic.formats.quantities import format_list
from buildmedic.host.machine import Machine
from buildmedic.model.debug import debug
from buildmedic.sources.python_file import PythonFile
from buildmedic.sources.source_file import SourceFile, conflict
from buildmedic.sources.tree import CompiledCode, SourceTree

_SETUP_SCRIPT = re.compile(r"(?:\w*setup\w*|build)\.py")
_CUDA_HEADER = re.compile(r"(?:ATen|c10)/cuda/|cu(?:da|blas|solver|sparse|fft|rand)\w*\.h")
# torch's stable ABI has headers of its own, which accept older standards.
_UNSTABLE_TORCH = re.compile(r"ATen/|c10/|torch/(?!csrc/stable|csrc/inductor|headeronly)")


@dataclass(slots=True)
class SourceScan:
    tree: SourceTree
    installed: Installed
    blockers: list[Blocker] = field(default_factory=list)
    headers: set[str] = field(default_factory=set)
    """What the compiled code includes from outside the project."""
    file_count: int = 0
    gaps: list[str] = field(default_factory=list)
    cuda_switch: Switch | None = None
    """Without it, this machine's build leaves out the CUDA code, or stops."""
    build_switch: Switch | None = None
    """Without it, the build downloads a wheel."""

    @property
    def has_cuda(self) -> bool:
        return any(path.endswith(".cu") for path in self.tree.units)

    @property
    def has_torch_cuda_code(self) -> bool:
        """An extension without kernels of its own may still call CUDA's libraries."""
        calls = any(map(_CUDA_HEADER.match, self.headers))
        return (self.has_cuda or calls) and "CUDAExtension" in self.tree.build_text

    @property
    def editable(self) -> list[Blocker]:
        return [blocker for blocker in self.blockers if blocker.edits]


def scan_sources(directory: Path, machine: Machine, *, regenerate: bool = True) -> SourceScan:
    """Nothing of the project is run. `regenerate` lets Cython translate its files again."""
    tree = SourceTree(directory)
    scan = SourceScan(tree, Installed(machine, tree))
    found = [
        *_scan_compiled_code(scan),
        *find_old_output(tree, scan.installed, regenerate=regenerate),
        *_scan_python(scan),
        *_scan_other_scripts(scan),
        *_scan_cmake_standards(scan),
        *_scan_fixed_paths(scan),
    ]
    found.sort(key=lambda blocker: (blocker.file.path, blocker.offset))
    scan.blockers = list(_withhold_unsafe_edits(found, tree))
    if tree.unread:
        scan.gaps.append(f"Could not read {format_list(tree.unread, 3)}.")
    debug(__name__, "%s: %d files, %d blockers", directory, scan.file_count, len(found))
    return scan


def _scan_compiled_code(scan: SourceScan) -> Iterator[Blocker]:
    code = CompiledCode(scan.tree, scan.installed.make_lookups())
    files = {path: FileScan(file, code, scan.installed) for path, file in code.files.items()}
    scan.file_count += len(files)
    scan.headers = {e.header for f in code.files.values() for e in code.list_external_includes(f)}
    for title, rules in load_port_rules().items():
        is_used = any(re.match(rules.headers, header) for header in scan.headers)
        if (
            is_used or (title == "CUDA" and scan.has_cuda)
        ) and title not in scan.installed.libraries:
            scan.gaps.append(
                f"The headers of {title} are not installed here, so its API was not checked."
            )
    for file in files.values():
        for library in file.list_libraries():
            apply_rules(file, library)
        for library in file.list_libraries():
            find_removed_names(file, library)
    for file in files.values():
        for library in file.list_libraries():
            c_includes.check_includes(file, library, files)
        c_includes.add_wanted_includes(file)
        yield from file.blockers


def _scan_python(scan: SourceScan) -> Iterator[Blocker]:
    tree, names = scan.tree, PythonNames(scan.installed, scan.tree)
    scan.file_count += len(tree.python_files)
    for source in tree.python_files:
        is_script = source in tree.build_scripts
        if not is_script and not names.may_concern(source.text):
            continue
        builds = bool(_SETUP_SCRIPT.fullmatch(posixpath.basename(source.path))) and bool(
            re.search(r"setuptools|distutils|ffi|setup\(", source.text)
        )
        try:
            file = PythonFile(source, scan.installed.versions)
        except SyntaxError as error:
            if builds:
                scan.gaps.append(f"{source.path} was not checked: {error}.")
            continue
        # Some checks write an expression out again, which fails for a very deep one.
        with contextlib.suppress(RecursionError):
            yield from names.find(file, builds=builds)
            for blocker in _scan_script(scan, file, builds) if is_script else ():
                yield blocker if builds else replace(blocker, impact="run")


def _scan_script(scan: SourceScan, file: PythonFile, builds: bool) -> Iterator[Blocker]:
    installed, machine = scan.installed, scan.installed.machine
    uses_torch = any(map(_UNSTABLE_TORCH.match, scan.headers))
    if uses_torch and "cpp_extension" in file.source.text:
        yield from setup_script.find_pinned_standards(file, installed)
    if builds and machine.torch and "BuildExtension" in file.source.text:
        yield from setup_script.find_c_under_ninja(file)
    if builds and (switch := setup_script.find_build_switch(file)):
        scan.build_switch = None if machine.env.get(switch.name) else switch
    toolkit = installed.toolkit if scan.has_cuda else None
    if toolkit and toolkit.archs:
        yield from architectures.find_assigned_lists(file, toolkit, machine)
        yield from architectures.find_python_options(file, toolkit)
    if not (builds and toolkit and machine.torch and machine.torch.cuda):
        return
    if machine.gpu_info.gpus and not machine.gpu_info.hidden:
        return
    if not (switch := setup_script.find_cuda_switch(file)):
        yield from setup_script.find_gpu_tests(file)
        return
    # The top script's is the one that a build of this directory reads.
    is_first = not scan.cuda_switch or "/" not in file.source.path
    is_off = switch.forces and switch.name not in machine.env
    if is_first and is_off and any(setup_script.list_gpu_tests(file)):
        scan.cuda_switch = switch


def _scan_other_scripts(scan: SourceScan) -> Iterator[Blocker]:
    """Only the top ones: a build may never enter a subdirectory."""
    toolkit = scan.installed.toolkit if scan.has_cuda else None
    for source in scan.tree.build_scripts if toolkit and toolkit.archs else ():
        if toolkit and "/" not in source.path and not source.path.endswith(".py"):
            for blocker in architectures.find_text_options(source, toolkit, scan.installed.machine):
                yield (
                    replace(blocker, impact="optional")
                    if "setup.py" in scan.tree.paths
                    else blocker
                )


def _scan_cmake_standards(scan: SourceScan) -> Iterator[Blocker]:
    uses_torch = any(map(_UNSTABLE_TORCH.match, scan.headers))
    if uses_torch and re.search(r"find_package\s*\(\s*Torch\b", scan.tree.build_text):
        # With a setup.py that compiles by itself, the CMake files are a second way to build.
        is_unused = bool(re.search(r"C(?:pp|UDA)Extension", scan.tree.build_text))
        for source in scan.tree.build_scripts:
            if source.path.endswith("CMakeLists.txt") and not is_unused:
                yield from setup_script.find_cmake_standards(source, scan.installed)


def _scan_fixed_paths(scan: SourceScan) -> Iterator[Blocker]:
    is_op = any(header.startswith("tensorflow/core/") for header in scan.headers)
    tensorflow = scan.installed.libraries.get("TensorFlow") if is_op else None
    for source in scan.tree.build_scripts:
        found: list[Blocker] = []
        if "/cuda-" in source.text and (toolkit := scan.installed.toolkit):
            found += fixed_paths.find_toolkit_paths(source, toolkit)
        if tensorflow and re.search(r"(?i)tensorflow|\bTF_", source.text):
            found += fixed_paths.find_tensorflow_flags(source, tensorflow)
        is_aside = "/" in source.path and "setup.py" in scan.tree.paths
        yield from (replace(each, impact="optional") if is_aside else each for each in found)


def _withhold_unsafe_edits(blockers: list[Blocker], tree: SourceTree) -> Iterator[Blocker]:
    """Leave to a person what is outside the project, or would collide with another edit."""
    earlier: dict[SourceFile, list[Blocker]] = {}
    for blocker in blockers:
        others = [edit for each in earlier.get(blocker.file, [])[-8:] for edit in each.edits]
        if blocker.edits and tree.is_outside(blocker.file.path):
            why = "The file is a link to one outside the project, which port does not edit"
            blocker = replace(blocker, edits=(), why=why)
        elif any(conflict(edit, other) for edit in blocker.edits for other in others):
            blocker = replace(blocker, edits=(), why="Another edit changes the same text")
        earlier.setdefault(blocker.file, []).append(blocker)
        yield blocker
