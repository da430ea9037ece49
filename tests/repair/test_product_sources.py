"""A product is not called checked while its sources or its code hold something that it lacks."""

import sys

import pytest

from buildmedic.checks.product.build_outputs import read_source_names
from support.builds import assert_checked, install, list_unchecked, write_package
from support.projects import build, c_module, extension_project
from support.tools import need

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads ELF files")

IN_PLACE = ("python", "setup.py", "build_ext", "--inplace")
OPTIONAL_METHOD = c_module().replace(
    "{0}};", '\n#ifdef WITH_NMS\n{"nms", answer, METH_NOARGS, ""},\n#endif\n{0}};'
)
LIBRARY = "os.system('cc -shared -fPIC k.c -o tiny/libk.so')"
FALLBACK = "try:\n    from . import _more\nexcept ImportError:\n    pass\n"
HERE = "import ctypes, os, pathlib\nHERE = os.path.dirname(os.path.abspath(__file__))\n"


@pytest.mark.parametrize(
    ("files", "script", "reason"),
    [
        ({"more.c": c_module("_more")}, "", "more.c defines the module _more"),
        ({"tiny/geo.py": "", "tiny/geo.pxd": ""}, "", "defines the module geo"),
        ({"make_zz.py": "ffi.set_source('tiny._zz', '')"}, "", "defines the module _zz"),
        ({"tiny/ops.py": FALLBACK}, "", "go on without tiny._more"),
        ({"tiny/__init__.py": "__all__ = ['Box']"}, "", "tiny lacks Box of its __all__"),
        (
            {"tiny/ops.py": HERE + "def f(k=ctypes.CDLL(HERE + '/libk.so')):\n    k.scale(1)"}
            | {
                "k.c": "int k;\nint scale(int x) { return x; }",
                "k.map": "{ global: k; local: *; };",
            },
            LIBRARY.replace("-shared", "-shared -Wl,--version-script=k.map"),
            "names scale of k.c, which no library exports",
        ),
        ({"tiny/k.ptx": ""}, "", "k.ptx was not loaded"),
        ({"tiny/_fast/__init__.py": ""}, "", "was only read"),
        ({"fast.c": c_module(answer='!PyImport_ImportModule("_fast")')}, "", "imports _fast"),
        ({"tiny/sub/deep.pyx": ""}, "", "defines the module deep"),
        (
            {"simd.c": "int simd;"},
            "optional = ['simd.c']",
            "nothing shows that simd.c was compiled",
        ),
        ({"fast.c": OPTIONAL_METHOD}, "unused = 'WITH_NMS'", "fast.c defines nms"),
        ({"fast.c": c_module(before="#pragma omp threadprivate(x)")}, "u = '-fopenmp'", "OpenMP"),
        ({"tiny/ops.py": "from . import _fast as c\ndef f():\n    c.nms()"}, "", "uses nms"),
        ({"tiny/ops.py": "from ._fast import answer\nanswer(1)"}, "", "tiny.ops does not import"),
        (
            {"tiny/ops.py": HERE + "def f():\n    open(pathlib.Path(HERE) / 'gpu' / 'k.ptx')"},
            "",
            "gpu/k.ptx, which is not there",
        ),
        (
            {"tiny/ops.py": HERE + "k = ctypes.CDLL(HERE + '/libk.so')\ndef f():\n    k.gone()"},
            LIBRARY,
            "calls gone, which libk.so does not export",
        ),
    ],
)
def test_a_part_that_did_not_reach_the_product_is_named(project, files, script, reason):
    project.venv()
    write_package(project, script)
    project.write({"k.c": "int main(void) { return 0; }", **files})
    assert reason in list_unchecked(project.run(*IN_PLACE))


def test_parts_for_other_systems_and_tests_raise_no_doubt(project):
    project.venv()
    script = "others = ['io_win32.c', 'TINY_DARWIN']"
    write_package(project, script, OPTIONAL_METHOD.replace("WITH_NMS", "TINY_DARWIN"))
    uses = "import sys\nfrom . import _fast\nif sys.platform == 'win32':\n    _fast.handle\n"
    uses += "if hasattr(_fast, 'nms'):\n    _fast.nms\n"
    uses += HERE + "PLACES = [os.path.join(HERE, n) for n in ('a', 'b')] + [HERE + '/cache.db']"
    project.write({"io_win32.c": c_module("_io"), "tests/probe.c": c_module("probe")})
    project.write({"tool.c": "int main(void) { return 0; }", "tiny/ops.py": uses})
    project.write({"tiny/tests/__init__.py": ""})
    assert_checked(project.run(*install(".")))


def test_a_subpackage_that_nothing_imports_is_missed(tmp_path):
    source = extension_project(tmp_path / "source")
    (source / "tiny/ops").mkdir()
    (source / "tiny/ops/__init__.py").touch()
    headline = build(source, tmp_path, no_isolation=True).headline
    assert "Not checked: tiny/ops is in the sources, and was not installed" in headline


def test_an_archive_older_than_its_source_is_named(project):
    project.venv()
    source = c_module(before="int v(void);", answer="v()")
    write_package(project, "modules[0].extra_objects = ['../vendor/libv.a']", source)
    project.write({"../vendor/v.c": "int v(void) { return 1; }"})
    project.shell("cd ../vendor && cc -fPIC -c v.c && ar rcs libv.a v.o")
    assert_checked(project.run(*IN_PLACE))
    project.shell("touch -d '2 days ago' ../vendor/libv.a")
    assert "libv.a is older than v.c" in list_unchecked(project.run(*IN_PLACE, "--force"))


@pytest.mark.parametrize(
    ("old", "origin", "make"),
    [
        ("k.ptx", "k.cu", "touch k.ptx"),
        ("app.c", "app.c.in", "true"),
        ("tool", "tool.rs", "rustc tool.rs"),
    ],
)
def test_a_file_that_no_rule_makes_again_is_named(project, old, origin, make):
    if make.startswith("rustc"):
        need("rustc")
    project.write({"Makefile": "app: app.c\n\t$(CC) app.c -o $@\n", "app.c": "int main() {}"})
    project.write({origin: "fn main() {}"}).shell(f"{make} && touch -d '2 days ago' {old}")
    project.shell(f"touch -d yesterday {origin}")
    assert f"{old} is older than {origin}" in list_unchecked(project.run("make"))


def test_a_cxx_file_with_a_static_initializer_counts_as_linked(project):
    project.write({"op.cc": '#include <cstdio>\nstatic int REGISTERED = puts("");\n'})
    project.shell("c++ -shared -fPIC op.cc -o libop.so")
    assert "op.cc" in read_source_names(project / "libop.so")


def test_an_error_that_make_ignores_is_named(project):
    rules = "libk.so: k.c table.inc\n\t$(CC) -shared -fPIC k.c -o $@\ntable.inc:\n\t-no-tablegen\n"
    project.write({"Makefile": rules, "k.c": "int k;"})
    assert "an error in making table.inc" in list_unchecked(project.run("make"))


@pytest.mark.parametrize(
    ("files", "command", "reason"),
    [
        ({}, "make app install", "the copies that the command made"),
        (
            {"tools/more.c": "int main(void) { return 0; }"},
            "make",
            "that tools/more.c was compiled",
        ),
        ({"bad.c": "int x = ;"}, "make; cc -c bad.c | tee log", "an error in bad.c"),
        ({}, "make", "was read, and not run; test it with --check"),
        (
            {"o/k.c": "int k=1;"},
            "cc -shared o/k.c -o ../libk.so; make RPATH=-Wl,-rpath,$PWD/..",
            "and not the one",
        ),
        ({}, "make RPATH=", "app finds libk.so only on LD_LIBRARY_PATH"),
        ({}, "make; cc -c app.c -o tool", "tool is an object file"),
        ({}, "make; cc -shared -fvisibility=hidden k.c -o libh.so", "libh.so exports no symbol"),
        ({}, "make; ln -s libk.so.1.0 libk.so.1", "libk.so.1 is a link to a file that is not"),
    ],
)
def test_a_plain_build_is_checked_only_if_nothing_is_unaccounted_for(
    project, files, command, reason
):
    rules = "RPATH = -Wl,-rpath,$(PWD)\napp: libk.so\n\t$(CC) app.c -L. -lk $(RPATH) -o $@\n"
    rules += "libk.so:\n\t$(CC) -shared k.c -o $@\ninstall:\n\tcp app ..\n"
    project.write(
        {"Makefile": rules, "k.c": "int k;", "app.c": "extern int k;\nint main() { return k; }"}
    )
    assert_checked(project.run("sh", "-c", "make", check="./app"))
    project.write(files).shell("rm app libk.so")
    assert reason in list_unchecked(project.run("sh", "-c", command))


def test_a_repair_never_leaves_out_a_dependency_whose_extension_is_missing(project):
    project.venv()
    write_package(project, "modules[0].sources += ['a.c', 'b.c']")
    needs = f"install_requires=['helper @ {(project.base / 'helper').as_uri()}'], "
    project.shell(f'sed -i "s#packages=#{needs}&#" setup.py')
    helper = "from setuptools import *\nsetup(name='helper', packages=['helper'], ext_modules={})"
    module = "[Extension('helper._k', ['k.c'], optional=True)]"
    project.write({"a.c": "int twice;", "b.c": "int twice;", "../helper/helper/__init__.py": ""})
    project.write({"../helper/setup.py": helper.format(module), "../helper/k.c": "#include <no.h>"})
    report = project.run(*install("."), fix=True, yes=True)
    assert (report.verdict, report.details["fixed"]) == ("suspect", False)
    assert "--no-deps" not in report.details["command"]
    project.shell("cd / && python -c 'import helper, tiny._fast'")


def test_a_module_of_an_sdist_is_missed_after_its_sources_are_gone(project):
    project.venv()
    write_package(project, "import time\ntime.sleep(1)")
    project.write({"more.c": c_module("_more"), "PKG-INFO": "Name: tiny\nVersion: 1\n"})
    project.shell("tar czf ../tiny-1.tar.gz --transform 's,^,tiny-1/,' * && rm -r *")
    assert "in tiny 1, more.c defines" in list_unchecked(project.run(*install("../tiny-1.tar.gz")))


def test_a_file_that_registers_itself_must_be_linked(project):
    project.venv()
    script = "libraries = [('ops', {'sources': ['op.c']})]"
    write_package(project, script)
    project.shell("sed -i 's/packages=/libraries=libraries, &/' setup.py")
    project.write({"op.c": "__attribute__((constructor)) static void add_op(void) {}"})
    assert "op.c registers itself" in list_unchecked(project.run(*install(".")))


def test_a_program_older_than_its_header_is_named(project):
    rules = "all: app lib.so\napp: app.c\nlib.so: k.c\n\t$(CC) -shared k.c -o $@\n"
    project.write({"Makefile": rules, "k.c": "int k;", "a.h": ""})
    project.write({"app.c": '#include "a.h"\nint main(void) { return 0; }'})
    project.shell("touch -d '3 days ago' app.c && make app && touch -d '2 days ago' app")
    project.shell("touch -d '1 day ago' a.h")
    assert "app is older than a.h" in list_unchecked(project.run("make"))


def test_a_module_beside_the_package_is_read_in_a_wheel_too(project):
    project.venv()
    write_package(project)
    project.shell("sed -i \"s/packages=/py_modules=['tool'], &/\" setup.py")
    project.write({"tool.py": "from tiny import _fast\ndef f():\n    _fast.nms()"})
    report = project.run("python", "-m", "pip", "wheel", "--no-build-isolation", ".")
    assert "tool.py uses nms" in list_unchecked(report)


def test_a_script_that_goes_on_after_a_failed_install_is_not_checked(project):
    project.venv()
    write_package(project)
    project.write({"../addon/setup.py": "open('VERSION')"})
    report = project.run("sh", "-c", f"for d in ../addon .; do {' '.join(install('$d'))}; done")
    assert "went on after this" in list_unchecked(report)


def test_a_library_that_a_repair_set_aside_comes_back_if_nothing_makes_it(project):
    project.venv()
    load = HERE + "ctypes.CDLL(HERE + '/libk.so')"
    write_package(project, "modules[0].sources += ['a.c', 'b.c']", package=load)
    project.shell("sed -i \"s/packages=/package_data={'': ['libk.so']}, &/\" setup.py")
    project.write({"a.c": "int twice;", "b.c": "int twice;", "k.c": "int k;"})
    project.shell("cc -shared k.c -o tiny/libk.so")
    project.fix(*install("."))
    project.shell("cd / && python -c 'import tiny._fast'")


def test_a_package_that_imports_pkg_resources_gets_a_setuptools_that_has_it(project):
    project.venv()
    for entry in (project.base / "borrowed").glob("pkg_resources"):
        entry.unlink()
    write_package(project, package="import pkg_resources")
    assert "setuptools<82" in project.run(*install(".")).findings[0].fixes[0].command
