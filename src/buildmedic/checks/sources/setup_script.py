"""Check what a build script asks of the machine: a GPU, a C++ standard, a download."""

import ast
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from buildmedic.checks.sources.blocker import Blocker
from buildmedic.checks.sources.installed import Installed
from buildmedic.sources.python_file import PythonFile
from buildmedic.sources.source_file import Edit, SourceFile
from buildmedic.tools.gpu_targets import TORCH_LIST

_CPP_EXTENSION = "torch.utils.cpp_extension"
_STANDARD = re.compile(r"-std=(?:c|gnu)\+\+(\w\w)\b")
_CMAKE_STANDARD = re.compile(r"\b(?:CMAKE_)?(?:CXX|CUDA)_STANDARD +(\d\d)\b")
_DRAFTS = {"98": 0, "0x": 11, "1y": 14, "1z": 17, "2a": 20, "2b": 23, "2c": 26}
_SELECTS_CUDA = re.compile(r"CUDAExtension|\.cu\b|(?:WITH|USE)_CUDA|source\w*_cuda|cuda_source")
_OTHER_DEVICE = re.compile(r"(?i)(?<![a-z])(?:mps|metal|xpu|sycl)(?![a-z])")
_QUERIES_DEVICE = re.compile(r"get_device_|current_device|device_count")
_CUDA_SWITCH = re.compile(
    rf"\w*FORCE_\w*CUDA|\w*CUDA\w*_FORCE|(?:WITH|USE|BUILD)_CUDA|{TORCH_LIST}"
)
_BUILD_SWITCH = re.compile(r"\w*FORCE_BUILD")
_DOWNLOADS = ("urllib.request.urlretrieve", "urllib.request.urlopen", "requests.get")


class Switch(NamedTuple):
    """An environment variable that the script offers, with the value that turns it on."""

    name: str
    value: str
    place: str
    forces: bool = True
    """False if the script may ask for a visible GPU all the same."""


def find_pinned_standards(file: PythonFile, installed: Installed) -> Iterator[Blocker]:
    """torch adds its own -std only where the script passes none."""
    needed = installed.torch_standard
    for node, _ in file.list_strings():
        if isinstance(file.parents[node], ast.Compare) or _is_for_other_extension(file, node):
            continue
        if _is_for_other_device(file, node):
            continue
        for pin in _STANDARD.finditer(file.get_text(node)):
            have = _DRAFTS.get(pin[1], int(pin[1]) if pin[1].isdigit() else needed)
            if have < needed and file.may_run(node):
                start = file.get_start(node)
                yield _raise_standard(file.source, start, pin, installed)


def find_c_under_ninja(file: PythonFile) -> Iterator[Blocker]:
    """Find a BuildExtension that also serves plain extensions with C sources."""
    strings = (node for node, text in file.list_strings() if text.endswith(".c"))
    if "use_ninja" in file.source.text or not any(
        _is_for_other_extension(file, s) for s in strings
    ):
        return
    for node in (each for each in file.nodes if isinstance(each, ast.Name | ast.Attribute)):
        is_command = isinstance(file.parents[node], ast.Dict)
        if is_command and file.resolve(node) == f"{_CPP_EXTENSION}.BuildExtension":
            end, added = file.get_end(node), ".with_options(use_ninja=False)"
            yield Blocker(
                "c-compiled-as-cxx",
                "c-under-ninja",
                file.source,
                file.get_start(node),
                "BuildExtension with Ninja",
                "With Ninja, torch compiles C files as C++",
                replacement=f"BuildExtension{added}",
                edits=(Edit(end, end, added),),
                impact="optional",
            )


def find_cmake_standards(source: SourceFile, installed: Installed) -> Iterator[Blocker]:
    """A project's own setting overrides both torch's and the command line's."""
    for pin in _CMAKE_STANDARD.finditer(source.text):
        is_comment = "#" in source.text[source.find_line_start(pin.start()) : pin.start()]
        if _DRAFTS.get(pin[1], int(pin[1])) < installed.torch_standard and not is_comment:
            yield _raise_standard(source, 0, pin, installed)


def _raise_standard(
    source: SourceFile, start: int, pin: re.Match[str], installed: Installed
) -> Blocker:
    needed = installed.torch_standard
    return Blocker(
        "cxx-standard-too-low",
        "pinned-standard",
        source,
        start + pin.start(),
        pin[0],
        f"The headers of {installed.libraries['torch'].title} need C++{needed}",
        replacement=f"{pin[0][:-2]}{needed}",
        edits=(Edit(start + pin.start(1), start + pin.end(1), str(needed)),),
    )


def _is_for_other_extension(file: PythonFile, node: ast.AST) -> bool:
    calls = (p for p, _ in file.list_ancestors(node) if isinstance(p, ast.Call))
    names = (file.resolve(call.func) for call in calls)
    return any(n.endswith("Extension") and not n.startswith("torch.") for n in names)


def _is_for_other_device(file: PythonFile, node: ast.AST) -> bool:
    """Return whether the flag is in a function or branch for Apple's or Intel's GPUs."""
    for parent, child in file.list_ancestors(node):
        if isinstance(parent, ast.FunctionDef) and _OTHER_DEVICE.search(parent.name):
            return True
        if isinstance(parent, ast.If) and child in parent.body:
            test = ast.unparse(parent.test)
            if _OTHER_DEVICE.search(test) and not re.search(r"\b(?:not|or)\b|!=", test):
                return True
    return False


def list_gpu_tests(file: PythonFile) -> Iterator[tuple[ast.Call, bool]]:
    """Yield each test for a GPU that decides what is compiled, and whether the script stops."""
    for node in file.nodes:
        if not isinstance(node, ast.Call) or file.resolve(node.func) != "torch.cuda.is_available":
            continue
        statement = next(p for p, _ in file.list_ancestors(node) if isinstance(p, ast.stmt))
        if not file.may_run(statement):
            continue
        if isinstance(statement, ast.Assert):
            yield node, True
        elif isinstance(statement, ast.Assign):
            if re.search(r"(?i)cuda|gpu", ast.unparse(statement.targets[0])):
                yield node, False
        elif isinstance(statement, ast.If):
            negated = isinstance(file.parents[node], ast.UnaryOp)
            with_gpu, without = statement.body, statement.orelse
            if negated:
                with_gpu, without = without, with_gpu
            text = "\n".join(map(ast.unparse, with_gpu))
            stops = any(re.match(r"raise |(?:sys\.)?exit\(", ast.unparse(s)) for s in without)
            if (stops or _SELECTS_CUDA.search(text)) and not _QUERIES_DEVICE.search(text):
                yield node, stops


def find_gpu_tests(file: PythonFile) -> Iterator[Blocker]:
    """For a machine with a toolkit and no visible GPU, and a script with no switch."""
    for call, stops in list_gpu_tests(file):
        blocker = Blocker(
            "setup-needs-visible-gpu",
            "visible-gpu",
            file.source,
            file.get_start(call),
            "torch.cuda.is_available()",
            "Compiling needs the CUDA toolkit and no GPU, and none is visible here",
            replacement="CUDA_HOME is not None",
            edits=tuple(_test_for_toolkit(file, call)),
        )
        yield blocker if stops else replace(blocker, impact="product")


def _test_for_toolkit(file: PythonFile, call: ast.Call) -> list[Edit]:
    parent = file.parents[call]
    if isinstance(parent, ast.BoolOp) and isinstance(parent.op, ast.And):
        others = [ast.unparse(value) for value in parent.values if value is not call]
        if any(re.fullmatch(r"(?:[\w.]+\.)?CUDA_HOME(?: is not None)?", text) for text in others):
            at = parent.values.index(call)
            pair = parent.values[at - 1 : at + 1] if at else parent.values[:2]
            if (
                "("
                not in (gap := file.source.text[file.get_end(pair[0]) : file.get_start(pair[1])])
                and ")" not in gap
            ):
                ends = map(file.get_end if at else file.get_start, pair)
                return [Edit(next(ends), next(ends), "")]
    name, edits = _import_cuda_home(file, call)
    if isinstance(parent, ast.UnaryOp) and file.get_text(parent).endswith(file.get_text(call)):
        return [*edits, file.replace(parent, f"{name} is None")]
    if isinstance(parent, ast.Compare | ast.BinOp):
        return [*edits, file.replace(call, f"({name} is not None)")]
    return [*edits, file.replace(call, f"{name} is not None")]


def _import_cuda_home(file: PythonFile, use: ast.Call) -> tuple[str, list[Edit]]:
    if not file.is_rebound("CUDA_HOME", use):
        for node in file.tree.body:
            is_source = isinstance(node, ast.ImportFrom) and node.module == _CPP_EXTENSION
            if is_source and isinstance(node, ast.ImportFrom) and node.lineno < use.lineno:
                if file.imports.get("CUDA_HOME") or node.names[0].name == "*":
                    return "CUDA_HOME", []
                end = file.get_end(node.names[-1])
                return "CUDA_HOME", [Edit(end, end, ", CUDA_HOME")]
    return f"{_CPP_EXTENSION}.CUDA_HOME", file.add_import(_CPP_EXTENSION, use)


def find_cuda_switch(file: PythonFile) -> Switch | None:
    """Return the variable that makes the script build its CUDA code without a GPU."""
    other = None
    for switch, node in _list_switches(file, _CUDA_SWITCH):
        tests = [p for p, _ in file.list_ancestors(node) if isinstance(p, ast.BoolOp)]
        either = (ast.unparse(test) for test in tests if isinstance(test.op, ast.Or))
        if "FORCE" in switch.name or any("is_available" in text for text in either):
            return switch
        if switch.name != TORCH_LIST:
            other = switch._replace(forces=False)
    return other


def find_build_switch(file: PythonFile) -> Switch | None:
    """Return the variable without which the script downloads a wheel."""
    calls = (file.resolve(node.func) for node in file.nodes if isinstance(node, ast.Call))
    if ".whl" not in file.source.text or not any(name in _DOWNLOADS for name in calls):
        return None
    return next((switch for switch, _ in _list_switches(file, _BUILD_SWITCH)), None)


def _list_switches(file: PythonFile, names: re.Pattern[str]) -> Iterator[tuple[Switch, ast.AST]]:
    for node, name in file.list_strings():
        reader = file.parents[node]
        if names.fullmatch(name) and re.search(r"environ|getenv|env_flag", ast.unparse(reader)):
            tests = (p for p, _ in file.list_ancestors(reader) if isinstance(p, ast.Compare))
            compared = [ast.unparse(test.comparators[0]) for test in tests]
            value = re.search(r"(?i)'(1|true|on|yes)'", "".join(compared[:1]))
            yield (
                Switch(name, value[1] if value else "1", f"{file.source.path}:{node.lineno}"),
                node,
            )
