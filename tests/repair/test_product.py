"""A command that exits with 0 has passed only if its product is complete, and loads."""

import subprocess
import sys
import zipfile

import pytest

from support.builds import (
    COMMON,
    assert_checked,
    assert_only_untested,
    assert_suspect,
    install,
    outcomes,
    shown,
    write_package,
)
from support.projects import build, c_module, extension_project
from support.tools import need

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads ELF files")

IN_PLACE = ("python", "setup.py", "build_ext", "--inplace")
UNDEFINED = c_module(before="int gone(void);", answer="gone()")
LIBRARY = (
    "CFLAGS += -fPIC -Werror=implicit-function-declaration\n{0}: m.o\n\t$(CC) -shared -o $@ $^\n"
)


def test_a_library_that_cannot_load_is_not_fixed(project):
    project.write({"m.c": "int f(int x) { return gone(x); }", "Makefile": LIBRARY.format("m.so")})
    assert_suspect(project.run("make", fix=True, yes=True), "undefined-symbol")


def test_a_plugin_is_not_checked_unless_its_program_is_there(project):
    project.write({"m.c": "int host(void); int f(void) { return host(); }"})
    project.write({"Makefile": LIBRARY.format("m.so")})
    report = project.run("make")
    assert (report.verdict, report.details["product"]["status"]) == ("passed", "not checked")
    assert "not checked" in report.headline
    project.write({"app.c": "int host(void) { return 0; } int main(void) { return 0; }"})
    project.shell("cc -rdynamic -o app app.c && rm m.so")
    assert_only_untested(project.run("make"))


def test_a_program_must_find_its_libraries(project):
    project.write({"a.c": "int a(void) { return 0; }", "m.c": "int a(void); int main() { a(); }"})
    link = "cc -o app m.c -L{0} -la"
    project.shell("cc -shared -fPIC -o ../liba.so a.c")
    report = project.run("sh", "-c", link.format(".."))
    assert report.verdict == "suspect" and "liba.so" in report.findings[0].summary
    project.shell("mv ../liba.so .")
    assert_only_untested(project.run("sh", "-c", link.format(". -Wl,-rpath,$PWD")))


def test_a_silenced_error_that_cuts_a_pointer_is_not_fixed(project):
    source = "int main(void) { char *p = make_name(); return *p; }"
    rule = "CFLAGS += -Werror=implicit-function-declaration\napp: app.o name.o\n"
    name = 'char *make_name(void) { return ""; }'
    project.write({"app.c": source, "name.c": name, "Makefile": rule})
    assert_suspect(project.run("make", fix=True, yes=True), "pointer-truncated")


def test_a_repair_with_no_product_to_check_does_not_say_fixed(project):
    project.write({**COMMON, "Makefile": "all: main.o count.o\n\t$(CC) -o ../app $^\n"})
    report = project.fix("make")
    assert "Fixed" not in report.headline and "was not checked" in report.headline
    assert report.details["product"]["status"] == "not checked"


def test_piped_input_reaches_every_attempt(project):
    project.write({**COMMON, "Makefile": "app: main.o count.o\n\t$(CC) -o $@ $^\n"})
    script = "set -e\nmake\n" + "# more than a pipe holds\n" * 8000 + "touch done\n"
    argv = [sys.executable, "-m", "buildmedic", "run", "--fix", "--", "sh"]
    done = subprocess.run(
        argv, input=script, cwd=project.root, env=project.env, capture_output=True, text=True
    )
    assert "passes after 2 attempts" in done.stdout, done.stdout + done.stderr
    assert (project / "done").exists() and (project / "app").exists()


def test_a_module_built_in_place_must_import(project):
    project.venv()
    write_package(project, source=UNDEFINED)
    report = project.run(*IN_PLACE)
    assert report.verdict == "suspect" and "gone" in report.findings[0].summary, shown(report)
    unverified = project.run(*IN_PLACE, verify=False)
    assert unverified.verdict == "passed" and "not checked" in unverified.headline


def test_an_extension_behind_a_failed_search_is_reported(project):
    project.venv()
    more = "if shutil.which('absent-config'):\n    modules.append(Extension('tiny._more', ['m.c']))"
    write_package(project, more)
    report = project.run(*IN_PLACE)
    assert_suspect(report, "extension-left-out")
    assert "tiny._more" in report.findings[0].summary and "absent-config" in shown(report)


def test_an_extension_that_the_user_switched_off_is_no_fault(project):
    project.venv()
    write_package(project, "if os.getenv('TINY_PURE'):\n    modules = []")
    project.env["TINY_PURE"] = "1"
    assert_checked(project.run(*install(".")))


def test_expect_imports_the_install_and_not_the_checkout(project):
    project.venv()
    write_package(project, package="from . import _fast")
    assert_checked(project.run(*install("."), expect=["tiny._fast"]))
    project.write({"only_here.py": ""})
    assert project.run(*install("tiny"), expect=["only_here"]).verdict == "failed"


@pytest.mark.full
@pytest.mark.parametrize("source", [None, UNDEFINED], ids=["sound", "broken"])
@pytest.mark.parametrize(
    "words",
    [
        "install -e .",
        "install --target ../target .",
        "wheel -w ../out .",
    ],
)
def test_each_place_that_pip_builds_for_is_checked(project, words, source):
    project.venv()
    write_package(project, source=source)
    report = project.run("python", "-m", "pip", *words.split(), "--no-build-isolation")
    if source:
        assert report.verdict == "suspect" and "gone" in report.findings[0].summary, shown(report)
    else:
        assert_checked(report)


def test_a_package_whose_dependency_changed_under_it_must_still_import(project):
    project.venv()
    project.offer("base", "1", {"base.py": "old = 1"})
    project.offer("base", "2", {"base.py": ""})
    with zipfile.ZipFile(project.wheels / "user-1-py3-none-any.whl", "w") as wheel:
        about = "Metadata-Version: 2.1\nName: user\nVersion: 1\nRequires-Dist: base\n"
        wheel.writestr("user.py", "from base import old")
        wheel.writestr("user-1.dist-info/METADATA", about)
        wheel.writestr("user-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("user-1.dist-info/RECORD", "user.py,,\n")
    assert_checked(project.run(*install("user", "base==1")))
    report = project.run(*install("base==2"))
    assert report.verdict == "suspect" and "old" in report.findings[0].summary, shown(report)


def test_an_attempt_that_drops_the_extension_leaves_the_earlier_install(project):
    venv = project.venv()
    project.offer("tiny", "0.9", {"tiny/__init__.py": "mine = 1", "tiny/old.py": ""})
    project.shell(" ".join(map(str, install("tiny"))))
    script = """
if "-fcommon" in os.getenv("CFLAGS", "") + os.getenv("CPPFLAGS", "") + os.getenv("CC", ""):
    modules.clear()
else:
    modules[0].sources += ["count.c", "main.c"]
"""
    write_package(project, script)
    project.write(COMMON)

    def describe():
        files = (path for path in venv.rglob("*") if path.is_file() and path.suffix != ".pyc")
        return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in files}

    before = describe()
    report = project.run(*install("."), fix=True, yes=True)
    assert outcomes(report)[0] == "worse" and not report.details["fixed"], shown(report)
    assert describe() == before


@pytest.mark.full
def test_a_switch_brings_back_the_gpu_half(project):
    need("nvcc")
    project.venv()
    script = """
class cuda:
    is_available = staticmethod(lambda: False)
if cuda.is_available() or os.getenv("FORCE_CUDA", "0") == "1":
    modules.append(Extension("tiny._cuda", ["gpu.c"]))
"""
    write_package(project, script)
    project.write({"gpu.c": c_module("_cuda")})
    assert_suspect(project.run(*install(".")), "gpu-extension-left-out")
    assert "FORCE_CUDA=1" in project.fix(*install(".")).details["command"]
    project.shell("cd / && python -c 'import tiny._cuda'")


def test_a_module_that_the_package_does_not_declare_is_installed(project):
    project.venv()
    project.offer("tiny", "1", {"tiny.py": "import numpy"})
    project.offer("numpy", "2", {"numpy.py": ""})
    report = project.fix(*install("tiny"), allow_install=True)
    assert report.details["changes"][0]["problem"] == "dependency-not-installed"
    assert "--reinstall" not in report.details["command"]
    assert_checked(report)


@pytest.mark.full
def test_a_computed_extension_whose_failure_is_hidden_is_reported(project):
    project.venv()
    script = """
from setuptools.command import build_ext
modules += [Extension("tiny." + name, ["absent.c"]) for name in ["_more"]]
def build(self, extension, original=build_ext.build_ext.build_extension):
    try:
        original(self, extension)
    except Exception:
        pass
build_ext.build_ext.build_extension = build
"""
    write_package(project, script)
    report = project.run(*install("."))
    assert report.verdict == "suspect" and "tiny._more" in shown(report).rpartition("warning[")[2]


@pytest.mark.full
def test_build_rejects_a_wheel_without_its_gpu_half(tmp_path):
    need("nvcc")
    source = extension_project(tmp_path / "source")
    script = """
from setuptools import Extension, setup
class cuda:
    is_available = staticmethod(lambda: False)
modules = [Extension("tiny._fast", ["fast.c"])]
if cuda.is_available():
    modules.append(Extension("tiny._cuda", ["gpu.cu"]))
setup(packages=["tiny"], ext_modules=modules)
"""
    (source / "setup.py").write_text(script)
    report = build(source, tmp_path, no_isolation=True)
    assert (report.verdict, report.findings[0].problem) == ("failed", "gpu-extension-left-out")
    assert build(source, tmp_path, no_isolation=True, optional=["tiny._cuda"]).verdict == "passed"


def test_a_library_for_ctypes_needs_no_init_function(project):
    project.venv()
    write_package(project, source="int answer(void) { return 42; }")
    assert_suspect(project.run(*install(".")), "init-function-missing")
    load = "import ctypes, glob\nlib = ctypes.CDLL(glob.glob(__path__[0] + '/_fast*')[0])"
    project.write({"tiny/__init__.py": load}).shell("rm -r build")
    check = "cd / && python -c 'import tiny; assert tiny.lib.answer() == 42'"
    assert_checked(project.run(*install("--reinstall", "."), check=check))
