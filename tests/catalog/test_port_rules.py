"""Each rule's example is ported and compiled against the real headers."""

import re
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

import buildmedic
from buildmedic.catalog import builtin
from buildmedic.catalog.porting import load_port_rules
from buildmedic.catalog.tables.removed_apis import load_replacements
from buildmedic.host.interpreters import find_python
from support.tools import TOOLS, missing, need, need_cuda_torch

LIBRARIES = load_port_rules()
SUFFIXES = {"Python": ".c", "NumPy": ".c", "CUDA": ".cu", "torch": ".cpp", "TensorFlow": ".cc"}


def rules_of(title):
    return pytest.mark.parametrize("rule", LIBRARIES[title].rules, ids=lambda rule: rule.id)


def new_python():
    python = TOOLS / "new-python/bin/python"
    return python if python.exists() else missing(".tools/new-python")


@cache
def ask(python, expression):
    code = f"import sysconfig; print({expression})"
    return subprocess.check_output([python, "-c", code], text=True).strip()


def try_rule(directory, title, rule, python, compiler):
    """Return whether the example compiles as it is, its port, and what the port's compile says."""
    preamble, file = LIBRARIES[title].preamble, directory / f"example{SUFFIXES[title]}"
    file.write_text(preamble + rule.before)

    def compile_it():
        return subprocess.run([*compiler, file], capture_output=True, text=True, cwd=directory)

    compiled = compile_it().returncode == 0
    report = buildmedic.port(directory, python=python, apply=True)
    ported = file.read_text().removeprefix(preamble)
    if not rule.after:
        assert report.verdict == "failed" and not compiled and ported == rule.before
        return compiled, ""
    after = compile_it()
    assert (after.returncode, report.findings) == (0, ()), after.stderr
    return compiled, ported


def c_compiler(python, *includes):
    directories = [ask(python, "sysconfig.get_paths()['include']"), *includes]
    strict = ["-Werror=implicit-function-declaration", "-Werror=incompatible-pointer-types"]
    return [need("gcc"), "-fsyntax-only", *strict, *(f"-I{each}" for each in directories)]


def test_rules_have_distinct_ids_known_problems_and_reasons():
    rules = [(library, rule) for library in LIBRARIES.values() for rule in library.rules]
    assert len({rule.id for _, rule in rules}) == len(rules)
    for library, rule in rules:
        assert (rule.problem or library.problem) in builtin()
        assert rule.why and rule.before and bool(rule.after) != bool(rule.manual)


@pytest.mark.parametrize(
    "version",
    ["", *(pytest.param(f"3.{minor}", marks=pytest.mark.full) for minor in (8, 10, 12, 13))],
)
@rules_of("Python")
def test_python_code_is_edited_only_where_it_does_not_compile(tmp_path, rule, version):
    try:
        python = find_python(version) if version else sys.executable
    except buildmedic.UsageError:
        pytest.skip(f"needs Python {version}")
    compiled, ported = try_rule(tmp_path, "Python", rule, python, c_compiler(python))
    assert compiled == (ported == rule.before)


@pytest.mark.full
@rules_of("Python")
def test_a_python_rule_gives_its_example_on_the_newest_python(tmp_path, rule):
    python = new_python()
    assert try_rule(tmp_path, "Python", rule, python, c_compiler(python)) == (False, rule.after)


@pytest.mark.full
@rules_of("NumPy")
def test_a_numpy_rule_gives_its_example(tmp_path, rule):
    python = new_python()
    compiler = c_compiler(python, ask(python, "__import__('numpy').get_include()"))
    assert try_rule(tmp_path, "NumPy", rule, python, compiler) == (False, rule.after)
    names = [new for old, new in rule.rewrite.items() if old.isidentifier()]
    file = tmp_path / "example.c"
    file.write_text(f"{LIBRARIES['NumPy'].preamble}int all[] = {{0, {', '.join(names)}}};\n")
    subprocess.run([*compiler, file], check=True)


@pytest.mark.full
@rules_of("CUDA")
def test_a_cuda_rule_gives_its_example(tmp_path, rule):
    version = subprocess.check_output([need("nvcc"), "--version"], text=True)
    if int(re.search(r"release (\d+)", version)[1]) < 13:
        pytest.skip("needs CUDA 13")
    compiler = [need("nvcc"), "-arch=sm_80", "-cubin"]
    assert try_rule(tmp_path, "CUDA", rule, sys.executable, compiler) == (False, rule.after)


@pytest.mark.full
@rules_of("TensorFlow")
def test_a_tensorflow_rule_gives_its_example(tmp_path, rule):
    python = TOOLS / "frameworks/bin/python"
    site = ask(python if python.exists() else missing(python), "sysconfig.get_paths()['platlib']")
    compiler = [need("g++"), "-std=c++17", "-w", "-fsyntax-only", f"-I{site}/tensorflow/include"]
    assert try_rule(tmp_path, "TensorFlow", rule, python, compiler) == (False, rule.after)


@pytest.fixture(scope="module")
def torch_compiler(tmp_path_factory):
    """The preamble is compiled once, and each example adds only its own includes."""
    site = Path(ask(need_cuda_torch(), "sysconfig.get_paths()['platlib']"))
    plan = subprocess.run(
        [need("nvcc"), "--dryrun", "-x", "cu", "-c", "/dev/null"], capture_output=True, text=True
    )
    toolkit = re.search(r'INCLUDES="-I([^"]+)', plan.stderr)[1]
    includes = [site / "torch/include", toolkit, *site.glob("nvidia/*/include")]
    compiler = [need("g++"), "-std=c++20", "-w", *(f"-I{each}" for each in includes)]
    header = tmp_path_factory.mktemp("torch") / "preamble.h"
    header.write_text(LIBRARIES["torch"].preamble)
    subprocess.run([*compiler, "-x", "c++-header", header], check=True)
    yield [*compiler, "-fsyntax-only", "-Wfatal-errors", "-include", header]
    header.with_suffix(".h.gch").unlink()


@pytest.mark.full
@rules_of("torch")
def test_a_torch_rule_gives_its_example(tmp_path, rule, torch_compiler):
    result = try_rule(tmp_path, "torch", rule, need_cuda_torch(), torch_compiler)
    assert result == (False, rule.after)


@pytest.mark.full
@pytest.mark.parametrize("project", ["Python", "NumPy", "torch"])
def test_a_removed_python_name_is_gone_and_its_replacement_is_there(project):
    rows = {n: r for n, r in load_replacements().items() if r.project == project and not r.back}
    code = f"""
import pkgutil, re, sys
sys.meta_path[:] = [each for each in sys.meta_path if "Distutils" not in type(each).__name__]
def exists(name):
    try:
        return pkgutil.resolve_name(name) is not exists
    except (ImportError, AttributeError):
        return False
rows = { ({name: row.expression for name, row in rows.items()})!r}
print([name for name in rows if exists(name)])
import _distutils_hack; _distutils_hack.add_shim()
dotted = (n for text in rows.values() for n in re.findall(r"[a-z]\\w*(?:\\.\\w+)+", text))
print([name for name in dotted if not exists(name)])
"""
    python = need_cuda_torch() if project == "torch" else new_python()
    assert subprocess.check_output([python, "-c", code], text=True) == "[]\n[]\n"
