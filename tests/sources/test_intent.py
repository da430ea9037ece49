"""What a project's sources say about its product."""

import pytest

from buildmedic.sources.intent import read_intent
from buildmedic.sources.tree import SourceTree


def read(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return read_intent(SourceTree(root))


CMAKE = """
project(geo C)
set(TOOL geo-cli)
pybind11_add_module(_core a.cpp)
add_library(${PROJECT_NAME} SHARED b.c)
add_library(parts STATIC c.c)
add_library(impl MODULE d.c)
set_target_properties(impl PROPERTIES OUTPUT_NAME plugin)
add_executable(${TOOL} e.c)
add_executable(gen f.c)
add_custom_command(OUTPUT t.h COMMAND gen)
add_executable(unit_tests g.c)
add_executable(t tests/t.c)
add_library(k${width} SHARED h.c)
"""
MESON = """
py.extension_module('_core', 'a.c')
executable('gen', 'f.c', native: true)
static_library('parts', 'c.c')
shared_library('k' + width, 'h.c')
# executable('old', 'o.c')
"""


@pytest.mark.parametrize(
    ("backend", "names"),
    [
        ("scikit_build_core", ["_core", "geo", "plugin", "geo-cli", ""]),
        ("mesonpy", ["_core", ""]),
        ("setuptools", []),
    ],
)
def test_targets_are_those_of_the_builder_in_use(tmp_path, backend, names):
    files = {"CMakeLists.txt": CMAKE, "meson.build": MESON, "pyproject.toml": backend}
    assert [target.name for target in read(tmp_path, files).targets] == names


def test_switches_are_the_macros_that_the_build_decides(tmp_path):
    tested = "WITH_FFTW USE_TABLE _WIN32 PY_MAJOR_VERSION O_CLOEXEC FASTPATH NO_THREADS USE_NEON"
    code = "".join(f"#ifdef {name}\n#endif\n" for name in tested.split())
    files = {"a.c": code, "a.h": "#define USE_TABLE 1", "setup.py": "macros = ['FAST_PATH']"}
    files |= {"src/lib.rs": '#[cfg(feature = "simd")]\n#[cfg(feature = "std")]'}
    files |= {"Cargo.toml": '[features]\ndefault = ["std"]'}
    found = {switch.name: switch.turns_off for switch in read(tmp_path, files).switches}
    assert found == {"WITH_FFTW": False, "FASTPATH": False, "NO_THREADS": True, "simd": False}


def test_a_declaration_or_comment_is_no_call(tmp_path):
    bind = 'void bind_{0}(py::module_ &m) {{\n  m.def("{0}", f);\n}}\n'.format
    main = "void bind_a(py::module_ &);\nvoid bind_b(py::module_ &);\n"
    main += "PYBIND11_MODULE(_c, m) {\n  bind_a(m);\n  // bind_b(m);\n}\n"
    intent = read(tmp_path, {"a.cpp": bind("a"), "b.cpp": bind("b"), "main.cpp": main})
    assert intent.uncalled == (("b.cpp", "bind_b"),)


def test_a_package_called_demo_is_not_an_example(tmp_path):
    files = {"demo/k.pyx": "", "demo/tests/t.pyx": "", "examples/e.pyx": ""}
    intent = read(tmp_path, {**files, "pyproject.toml": '[project]\nname = "demo"'})
    assert [module.path for module in intent.modules] == ["demo/k.pyx"]


@pytest.mark.parametrize(
    ("code", "step"),
    [
        ('subprocess.run(["make"])', "setup.py"),
        ('subprocess.run(["git"])\nflags = {"nvcc": []}\nflags["nvcc"] += ["-O3"]', ""),
    ],
)
def test_a_compilers_name_as_a_key_is_no_build_step(tmp_path, code, step):
    assert read(tmp_path, {"setup.py": code}).own_build_step == step


def test_past_the_deadline_only_the_modules_are_listed(tmp_path):
    assert read(tmp_path, {"k.pyx": ""}).is_complete
    late = read_intent(SourceTree(tmp_path), deadline=0)
    assert late.modules and not late.is_complete
