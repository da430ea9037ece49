"""Compare a package with what its build files declare, and say why an extension is absent."""

import contextlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.utils import canonicalize_name

from buildmedic.binaries.any_format import read_gpu_code
from buildmedic.binaries.elf import read_elf
from buildmedic.checks.product.products import CheckSettings, ProductCheck, PythonProduct
from buildmedic.findings.factory import make_finding
from buildmedic.host.build_files import walk
from buildmedic.host.declared_extensions import Declarations
from buildmedic.host.distributions import find_module, find_torch
from buildmedic.host.interpreters import Interpreter
from buildmedic.host.script_values import Gate, GateKind, ScriptFacts
from buildmedic.host.setup_script import DeclaredExtension
from buildmedic.model import Evidence, Finding, InputError
from buildmedic.tools.operating_systems import LINUX, get_host_system

_STARTED = re.compile(rb"building '([\w.]+)' extension")
_SWITCH_VALUES = ("1", "true", "ON")
_SEARCHES = {
    "library": r"""find_library\(\s*["']([\w+.-]+)["']""",
    "header": r"""["'](?:/usr(?:/local)?/include/)([\w/+.-]+\.h(?:pp)?)["']""",
    "pkg-config": r"""pkg-?config(?:\.exists\(|\W+--exists\W+)["']?([\w+.-]+)""",
    "program": r"""(?:which|find_executable)\(\s*["']([\w+.-]+)["']""",
}


def is_same_module(declared: str, module: str) -> bool:
    """Compare module names. `ext_package` and CMake's install rules add a package in front."""
    return f".{module}".endswith(f".{declared}") or f".{declared}".endswith(f".{module}")


def is_for_tests(module: str) -> bool:
    return bool(re.search(r"(?:^|\.)(?:tests?\.|_test|test_)", module))


def find_started_extensions(log: Path) -> dict[str, int]:
    """Return each extension that setuptools began to build, with its line in the log."""
    lines: dict[str, int] = {}
    with log.open("rb") as file:
        for number, line in enumerate(file, 1):
            if found := _STARTED.search(line):
                lines.setdefault(found[1].decode(), number)
    return lines


def check_left_out(product: PythonProduct, settings: CheckSettings) -> ProductCheck:
    if not product.declarations:
        return ProductCheck()
    facts = ScriptFacts(settings.build_env, settings.arguments, product.python.version)
    declared = product.declarations.list_extensions(facts)
    if declared is None:
        return ProductCheck(unchecked=(f"the setup.py of {product.label} could not be read",))
    # The log names those whose names are computed. A probe's module is in no package of ours.
    for log in filter(Path.is_file, settings.logs[-1:]):
        known = {each.name for each in declared}
        for name, line in find_started_extensions(log).items():
            if name not in known and "." in name and name.partition(".")[0] in product.packages:
                declared.append(DeclaredExtension(name, f"line {line} of the log"))
    held = [*product.modules, *(file.name.partition(".")[0] for file in product.binaries)]
    built = [d for d in declared if d.name and any(is_same_module(d.name, m) for m in held)]
    findings, unchecked = [], []
    for each in sorted(declared, key=lambda each: not each.name):
        waived = any(not each.name or is_same_module(each.name, m) for m in settings.optional)
        waived |= bool(built) and is_for_tests(each.name)
        if waived or each in built or _find_gate(each, "platform"):
            continue
        if (
            each.cuda
            and (each.name or product.binaries)
            and not _find_hidden_import(each, product, settings)
        ):
            lacks = (each.name and not each.placeholder) or _lacks_kernels(product)
            if lacks and can_build_gpu_code(product.python, settings.env):
                found = report_gpu_left_out(each, product.label, product.declarations, facts)
                findings.append(found or _report_absent(each, product, settings))
        elif not product.binaries:
            if not each.cuda:
                findings.append(_report_absent(each, product, settings))
        elif each.name and not each.placeholder and not _has_alternative(each, built):
            if each.gates and not (_find_gate(each, "import") or _find_gate(each, "probe")):
                unchecked.append(
                    f"{product.label} has no {each.name}, which {each.source} may skip on purpose"
                )
            else:
                findings.append(_report_absent(each, product, settings))
        elif (
            not each.name
            and not each.cuda
            and (_find_gate(each, "probe") or _find_hidden_import(each, product, settings))
        ):
            unchecked.append(f"{product.label} may lack the extensions of {each.source}")
    findings.sort(key=lambda finding: not any(fix.steps for fix in finding.fixes))
    findings = [each for each in findings if each.problem not in settings.catalog.ignored]
    return ProductCheck(tuple(findings[:1]), (), tuple(unchecked))


def list_turned_off(product: PythonProduct, settings: CheckSettings) -> set[str]:
    """Return the extensions that setup.py has for other platforms, variables or options."""
    if not product.declarations:
        return set()
    facts = ScriptFacts(settings.build_env, settings.arguments, product.python.version)
    possible, wanted = map(product.declarations.list_extensions, (ScriptFacts(), facts))
    here = {each.name for each in wanted or () if not _find_gate(each, "platform")}
    return {each.name for each in possible or () if each.name} - here


def can_build_gpu_code(python: Interpreter, env: Mapping[str, str]) -> bool:
    """Without a toolkit, or with a torch for the CPU, a build for the CPU is what was meant."""
    from buildmedic.host.cuda_toolkits import find_toolkits

    torch = find_torch(python)
    if torch and not torch.cuda:
        return False
    return find_toolkits(env, Path(python.prefix)).winner is not None


def report_gpu_left_out(
    extension: DeclaredExtension, package: str, declarations: Declarations, facts: ScriptFacts
) -> Finding | None:
    """Return None unless the script asks for a visible GPU."""
    gate = _find_gate(extension, "gpu")
    if not gate:
        return None
    values = {"package": package, "condition": gate.subject}
    values |= {"module": extension.name} if extension.name else {}
    values |= _find_forcing_switch(extension, declarations, facts)
    evidence = [
        Evidence(f"{extension.source} declares {extension.name or 'GPU code'}"),
        Evidence(f"setup.py:{gate.line} asks {gate.subject}"),
    ]
    found = make_finding("gpu-extension-left-out", values, evidence=evidence, package=package)
    # With a cause, a repair knows that the fault is not the result of its own change.
    return replace(found, cause=found)


def _find_forcing_switch(
    extension: DeclaredExtension, declarations: Declarations, facts: ScriptFacts
) -> dict[str, str]:
    """Return a variable, such as FORCE_CUDA, with which the script no longer asks for a GPU."""
    for name in sorted({gate.subject for gate in extension.gates if gate.kind == "switch"}):
        for value in _SWITCH_VALUES:
            forced = replace(facts, env={**(facts.env or {}), name: value})
            for each in declarations.list_extensions(forced) or ():
                if each.source == extension.source and not _find_gate(each, "gpu"):
                    return {"switch": name, "value": value}
    return {}


def _find_hidden_import(
    extension: DeclaredExtension, product: PythonProduct, settings: CheckSettings
) -> Gate | None:
    """Return the gate of a module that the build cannot have imported."""
    requires = product.declarations.requires if product.declarations else ()
    declared = {canonicalize_name(re.split(r"[^\w.-]", each)[0]) for each in requires}
    isolated = settings.situation.isolated is not False
    for gate in sorted(extension.gates):
        if gate.kind != "import":
            continue
        if isolated and canonicalize_name(gate.subject) not in declared:
            return gate
        if not isolated and not find_module(product.python, gate.subject):
            return gate
    return None


def _report_absent(
    extension: DeclaredExtension, product: PythonProduct, settings: CheckSettings
) -> Finding:
    values = {"package": product.label}
    situation = settings.situation._replace(package=product.name)
    lack = f"has no {extension.name or 'GPU code'}" if product.binaries else "has no compiled file"
    evidence = [
        Evidence(f"{extension.source} declares {extension.name or 'an extension'}"),
        Evidence(f"{product.label} {lack}"),
    ]
    problem, cause = "extension-left-out", None
    if gate := _find_hidden_import(extension, product, settings):
        text = f"setup.py:{gate.line} builds its extensions only if {gate.subject} imports"
        problem, evidence[0] = "extension-needs-build-tool", Evidence(text)
        values |= {"module": gate.subject, "cause": "module-missing"}
        if find_module(product.python, gate.subject):
            values["hidden"] = "yes"
        cause = make_finding("module-missing", {"module": gate.subject})
    elif extension.name and not extension.placeholder:
        values["module"] = extension.name
    if not cause and (gate := _find_gate(extension, "probe")) and product.declarations:
        line = "".join(product.declarations.setup_py.split("\n")[gate.line - 1 : gate.line]).strip()
        evidence.insert(1, Evidence(f"setup.py:{gate.line}: {line}"))
        values["condition"] = gate.subject
        for kind, pattern in _SEARCHES.items():
            if searched := re.search(pattern, line):
                values |= {"kind": kind, "name": searched[1]}
    found = make_finding(
        problem, values, evidence=evidence, situation=situation, package=product.label, cause=cause
    )
    return replace(found, cause=found) if gate and not cause else found


def _find_gate(extension: DeclaredExtension, kind: GateKind) -> Gate | None:
    return min((gate for gate in extension.gates if gate.kind == kind), default=None)


def _has_alternative(extension: DeclaredExtension, built: Sequence[DeclaredExtension]) -> bool:
    """Whether it is in the `else` of something that was built, or the choice is unexplained."""
    explained = _find_gate(extension, "import") or _find_gate(extension, "probe")
    opposite = {
        (line, not taken) for line, taken in extension.branches if not (taken and explained)
    }
    return any(opposite & each.branches for each in built)


def _lacks_kernels(product: PythonProduct) -> bool:
    """A CUDAExtension without a .cu file only calls CUDA's libraries."""
    if any(map(_has_gpu_code, product.binaries)):
        return False
    return not product.source or any(file.suffix == ".cu" for file in walk([product.source]))


def _has_gpu_code(file: Path) -> bool:
    with contextlib.suppress(InputError, OSError):
        if get_host_system() != LINUX:
            return bool(read_gpu_code(file))
        elf = read_elf(file)
        return bool(elf.section(".nv_fatbin") or elf.section(".hip_fatbin"))
    return False
