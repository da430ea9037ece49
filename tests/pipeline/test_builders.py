"""Real projects, through each builder that people use."""

import os
import sys
import time
import zipfile
from pathlib import Path

import pytest

import buildmedic
from buildmedic.host.gpu import read_gpu_info
from buildmedic.process import capture
from support import projects
from support.projects import build, c_module, published, pyproject, statuses, step, write
from support.tools import TOOLS, missing, need

CALLS_IT = "python -c 'from tiny import _fast; assert _fast.answer() == 42'"


def assert_verified(report, root, module="tiny._fast"):
    assert (report.verdict, report.findings) == ("passed", ())
    assert module in step(report, "verify")["imported"]
    assert published(root) == [Path(wheel).name for wheel in report.details["wheels"]] != []


def test_setuptools_leaves_the_source_as_it_was_and_keeps_logs_and_a_report(tmp_path):
    source = projects.extension_project(tmp_path / "my prøject")
    before = projects.contents(source)
    report = build(source, tmp_path, expect="tiny._fast:answer", test=CALLS_IT)

    assert_verified(report, tmp_path)
    assert projects.contents(source) == before
    names = ["preflight", "dependencies", "build", "audit", "verify", "test"]
    assert statuses(report) == dict.fromkeys(names, "passed")
    assert all(Path(step(report, name)["log"]).read_text() for name in names)
    assert all(step(report, name)["seconds"] > 0 for name in names)
    assert "building 'tiny._fast' extension" in Path(step(report, "build")["log"]).read_text()
    assert buildmedic.load_report(report.details["report"]).to_json() == report.to_json()
    assert [block.title for block in report.blocks][1] == "Slowest steps"


@pytest.mark.full
def test_cython(tmp_path):
    files = {
        "pyproject.toml": pyproject(["setuptools", "cython"]),
        "setup.py": "from setuptools import setup\nfrom Cython.Build import cythonize\n"
        "setup(packages=['tiny'], ext_modules=cythonize('tiny/_fast.pyx'))",
        "tiny/__init__.py": "",
        "tiny/_fast.pyx": "def answer():\n    cdef int n = 42\n    return n\n",
    }
    source = write(tmp_path / "src", files)
    report = build(source, tmp_path, test=CALLS_IT, variables={"CFLAGS": "-O0"})
    assert_verified(report, tmp_path)
    assert not (source / "tiny/_fast.c").exists()


def cmake_project(folder, lines):
    files = {
        "pyproject.toml": pyproject(["scikit-build-core"], "scikit_build_core.build"),
        "CMakeLists.txt": "cmake_minimum_required(VERSION 3.18)\nproject(tiny C)\n"
        "find_package(Python COMPONENTS Interpreter Development.Module REQUIRED)\n"
        f"python_add_library(_fast MODULE fast.c WITH_SOABI)\n{lines}\n",
        "fast.c": c_module(answer="ANSWER"),
        "tiny/__init__.py": "",
    }
    return write(folder, files)


@pytest.mark.full
def test_scikit_build_core_with_a_config_setting(tmp_path):
    need("cmake")
    lines = "target_compile_definitions(_fast PRIVATE ANSWER=${ANSWER})\ninstall(TARGETS _fast DESTINATION tiny)"
    source = cmake_project(tmp_path / "src", lines)
    report = build(source, tmp_path, config_setting="cmake.define.ANSWER=42", test=CALLS_IT)
    assert_verified(report, tmp_path)


@pytest.mark.full
def test_a_cmake_module_that_is_never_installed_is_missed(tmp_path):
    need("cmake")
    source = cmake_project(tmp_path / "src", "target_compile_definitions(_fast PRIVATE ANSWER=1)")
    finding = build(source, tmp_path).findings[0]
    assert (finding.problem, finding.severity) == ("extension-not-in-wheel", "error")
    assert finding.evidence[0].text == "CMakeLists.txt:4 declares _fast"


@pytest.mark.full
def test_meson_python_gets_the_job_count(tmp_path):
    files = {
        "pyproject.toml": pyproject(["meson-python"], "mesonpy"),
        "meson.build": "project('tiny', 'c')\npy = import('python').find_installation(pure: false)\n"
        "py.extension_module('_fast', 'fast.c', subdir: 'tiny', install: true)\n"
        "py.install_sources('tiny/__init__.py', subdir: 'tiny')\n",
        "fast.c": c_module(),
        "tiny/__init__.py": "",
    }
    report = build(write(tmp_path / "src", files), tmp_path, jobs=1, test=CALLS_IT)
    assert_verified(report, tmp_path)
    assert " -j1" in Path(step(report, "build")["log"]).read_text()


@pytest.mark.full
def test_maturin_program(tmp_path):
    need("cargo")
    files = {
        "pyproject.toml": pyproject(
            ["maturin"], "maturin", more='[tool.maturin]\nbindings = "bin"\n'
        ),
        "Cargo.toml": '[package]\nname = "tiny"\nversion = "1.0.0"\nedition = "2021"\n',
        "src/main.rs": 'fn main() { println!("{}", 6 * 7); }',
    }
    report = build(write(tmp_path / "src", files), tmp_path, test='test "$(tiny)" = 42')
    assert (report.verdict, statuses(report)["test"]) == ("passed", "passed")
    assert len(published(tmp_path)) == 1


RUST_MODULE = """
use std::os::raw::{c_char, c_int, c_long, c_void};
extern "C" {
    fn PyModule_Create2(definition: *mut usize, version: c_int) -> *mut c_void;
    fn PyModule_AddIntConstant(module: *mut c_void, name: *const c_char, value: c_long) -> c_int;
}
#[no_mangle]
pub unsafe extern "C" fn PyInit__fast() -> *mut c_void {
    // A PyModuleDef, word by word: a reference count, the name, and a size of -1.
    let words = Box::leak(Box::new([0usize; 13]));
    (words[0], words[5], words[7]) = (1, "_fast\\0".as_ptr() as usize, usize::MAX);
    let module = PyModule_Create2(words.as_mut_ptr(), 3);
    PyModule_AddIntConstant(module, "ANSWER\\0".as_ptr().cast(), 42);
    module
}
"""


@pytest.mark.full
def test_maturin_extension_module(tmp_path):
    """No crate registry is needed: maturin knows pyo3-ffi by its name, and a local crate has it."""
    need("cargo")
    maturin = '[tool.maturin]\nmodule-name = "tiny._fast"\npython-source = "python"\n'
    files = {
        "pyproject.toml": pyproject(["maturin"], "maturin", more=maturin),
        "Cargo.toml": '[package]\nname = "tiny"\nversion = "1.0.0"\nedition = "2021"\n'
        '[lib]\nname = "_fast"\ncrate-type = ["cdylib"]\n'
        '[dependencies]\npyo3-ffi = { path = "ffi", features = ["extension-module"] }\n',
        "ffi/Cargo.toml": '[package]\nname = "pyo3-ffi"\nversion = "0.25.0"\n[features]\nextension-module = []\n',
        "ffi/src/lib.rs": "",
        "src/lib.rs": RUST_MODULE,
        "python/tiny/__init__.py": "",
    }
    report = build(write(tmp_path / "src", files), tmp_path, expect="tiny._fast:ANSWER")
    assert_verified(report, tmp_path)


CUDA_SETUP = """
import shutil, subprocess
subprocess.run(["nvcc", "-arch=sm_80", "-Xcompiler=-fPIC", "-c", "kernel.cu"], check=True)
subprocess.run(["nvcc", "-arch=sm_80", "-shared", "kernel.o", "-o", "tiny/libkernel.so"], check=True)
"""


@pytest.mark.full
def test_cuda_code_is_checked_for_each_architecture(tmp_path):
    need("nvcc")
    source = projects.extension_project(
        tmp_path / "src",
        c_module(before="int launch(void);", answer="launch()"),
        setup=CUDA_SETUP,
        arguments="libraries=['kernel'], library_dirs=['tiny'], runtime_library_dirs=['$ORIGIN']",
        more='[tool.setuptools.package-data]\ntiny = ["*.so"]\n',
    )
    kernel = '__global__ void k(int *n) { *n = 42; }\nextern "C" int launch() { k<<<1, 1>>>(0); return 0; }'
    write(source, {"kernel.cu": kernel})

    report = build(source, tmp_path, expect_cuda="8.0,8.6")
    assert_verified(report, tmp_path)
    reason = "no --test was given" if read_gpu_info().gpus else "there is no GPU here"
    assert f"GPU code (compute_80, sm_80) was checked but not run: {reason}." in report.gaps

    report = build(source, tmp_path, expect_cuda="7.5")
    assert (report.findings[0].problem, report.findings[0].subject) == ("gpu-code-missing", "sm_75")
    assert (statuses(report)["build"], statuses(report)["verify"]) == ("cached", "failed")


@pytest.mark.full
def test_a_torch_extension_is_verified_with_the_torch_that_built_it(tmp_path):
    python = TOOLS / "torch/bin/python"
    if not python.exists():
        missing("torch (scripts/setup-full.d/torch.sh)")
    code = "#include <ATen/ops/ones.h>\n#include <ATen/core/Tensor.h>\n"
    files = {
        "setup.py": "from setuptools import setup\nfrom torch.utils.cpp_extension import *\n"
        "setup(name='tiny', version='1.0', ext_modules=[CppExtension('tiny_ops', ['ops.cpp'], extra_compile_args=['-O0', '-g0'])],\n"
        "      cmdclass={'build_ext': BuildExtension})",
        "ops.cpp": c_module("tiny_ops", before=code, answer="at::ones({6, 7}).numel()"),
    }
    test = "python -c 'import torch, tiny_ops; assert tiny_ops.answer() == 42'"
    report = build(
        write(tmp_path / "src", files), tmp_path, python=python, no_isolation=True, test=test
    )

    assert_verified(report, tmp_path, "tiny_ops")
    borrowed = step(report, "verify")["borrowed"]
    assert "torch" in borrowed and "ninja" not in borrowed
    assert "libc10.so" in step(report, "audit")["not_bundled"]
    assert not [n for n in zipfile.ZipFile(report.details["wheels"][0]).namelist() if "libc10" in n]
    assert any("only after `import torch`" in gap for gap in report.gaps)
    assert any("does not list torch" in gap for gap in report.gaps)


BAZEL_BUILD = """
genrule(
    name = "module",
    srcs = ["fast.c"],
    outs = ["_fast.so"],
    cmd = "cc -shared -fPIC -Wl,--no-as-needed -I$$($(PYTHON) -c 'import sysconfig; print(sysconfig.get_path(\\"include\\"))') $< -o $@",
)

genrule(
    name = "wheel",
    srcs = [":module", "pack.py"],
    outs = ["%s"],
    cmd = "$(PYTHON) $(location pack.py) $(location :module) $@",
)
"""
PACK = """
import sys, zipfile
module, wheel = sys.argv[1:]
with zipfile.ZipFile(wheel, "w") as out:
    out.write(module, "tiny/_fast.so")
    out.writestr("tiny/__init__.py", "")
    out.writestr("tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\\nName: tiny\\nVersion: 1.0\\n")
    out.writestr("tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: false\\nTag: " + wheel.split("1.0-")[-1][:-4] + "\\n")
    out.writestr("tiny-1.0.dist-info/RECORD", "".join(f"{name},,\\n" for name in [*out.namelist(), "tiny-1.0.dist-info/RECORD"]))
"""


def wheel_name():
    import platform

    tag = f"cp{sys.version_info.major}{sys.version_info.minor}"
    return f"tiny-1.0-{tag}-{tag}-linux_{platform.machine()}.whl"


@pytest.mark.full
def test_bazel_by_build_command(tmp_path):
    bazel = need("bazel")
    files = {
        "WORKSPACE": "",
        "BUILD": BAZEL_BUILD % wheel_name(),
        "fast.c": c_module(),
        "pack.py": PACK,
    }
    source = write(tmp_path / "src", files)
    stubs = write(
        tmp_path / "stubs",
        {
            "WORKSPACE": "",
            "cc/BUILD": "",
            "cc/defs.bzl": "".join(
                f"def {rule}(**given):\n    native.{rule}(**given)\n"
                for rule in ("cc_library", "cc_binary", "cc_toolchain", "cc_toolchain_suite")
            ),
            "java/BUILD": "",
            "java/defs.bzl": "".join(
                f"def {rule}(**given):\n    native.{rule}(**given)\n"
                for rule in (
                    "java_binary",
                    "java_import",
                    "java_runtime",
                    "java_toolchain",
                    "java_library",
                )
            ),
        },
    )
    before = projects.contents(source)
    command = (
        f"{bazel} --batch --output_user_root={tmp_path}/bazel build --jobs={{jobs}} --define=PYTHON={{python}}"
        f" --experimental_repository_disable_download --override_repository=rules_cc={stubs}"
        f" --override_repository=rules_java={stubs} //:wheel"
    )
    report = build(source, tmp_path, build_command=command, test=CALLS_IT)
    assert_verified(report, tmp_path)
    assert projects.contents(source) == before


def test_a_build_command_gets_a_pip_where_there_is_no_index(tmp_path):
    need("uv")
    source = projects.pure_project(tmp_path / "tiny")
    command = "pip wheel --no-build-isolation --wheel-dir {out} ."
    offline = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": ""}
    assert build(source, tmp_path, build_command=command, variables=offline).verdict == "passed"


def test_a_build_command_runs_in_its_own_environment_and_must_leave_a_wheel(tmp_path):
    source = write(
        tmp_path / "a b", {"fast.c": c_module(), "pack.py": PACK, "old/x-1-py3-none-any.whl": ""}
    )
    os.utime(source / "old/x-1-py3-none-any.whl", (time.time() + 60,) * 2)
    include = capture(
        [sys.executable, "-c", "import sysconfig; print(sysconfig.get_path('include'))"]
    )
    command = (
        f'cc -shared -fPIC -I{include.stdout.strip()} fast.c -o f.so && mkdir made && test "$(command -v python)" = "{{python}}"'
        f" && python {{project}}/pack.py f.so made/{wheel_name()}"
    )
    assert_verified(build(source, tmp_path, build_command=command, no_repair=True), tmp_path)
    assert published(tmp_path) == [wheel_name()]

    report = build(source, tmp_path, build_command="true")
    assert (report.findings[0].problem, statuses(report)["build"]) == ("no-wheel-built", "failed")


@pytest.mark.full
def test_pip_serves_where_there_is_no_uv(tmp_path):
    source = projects.extension_project(tmp_path / "src")
    (source / "pyproject.toml").unlink()
    script = (source / "setup.py").read_text()
    (source / "setup.py").write_text(script.replace("setup(", "setup(name='tiny', version='1', "))
    report = build(source, tmp_path, installer="pip", test=CALLS_IT)
    assert_verified(report, tmp_path)
    assert "Created wheel for tiny" in Path(step(report, "build")["log"]).read_text()


@pytest.mark.full
@pytest.mark.parametrize(
    ("requirement", "module"),
    [
        ("markupsafe", "markupsafe._speedups"),
        ("psutil", "psutil._psutil_linux"),
        ("PyYAML", "yaml._yaml"),
        ("ujson", "ujson"),
    ],
)
def test_real_sdists_verify_on_two_pythons(tmp_path, requirement, module):
    if requirement == "PyYAML" and not Path("/usr/include/yaml.h").exists():
        missing("libyaml-dev")
    report = build(requirement, tmp_path, python=[sys.executable, *projects.other_pythons(1)])
    assert (report.verdict, report.findings) == ("passed", ())
    for number, lane in enumerate(report.details["interpreters"]):
        assert module in step(report, "verify", number)["imported"]
        assert Path(lane["wheel"]).name in published(tmp_path)
