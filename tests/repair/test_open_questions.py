"""Ways of building and loading that only a test can vouch for."""

import sys

import pytest

from support.builds import COMMON, assert_checked, install, list_unchecked, write_package
from support.projects import build, c_module, extension_project

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads ELF files")

IN_PLACE = ("python", "setup.py", "build_ext", "--inplace")
SWITCHED = c_module(before="#ifdef WITH_FAST_PATH\nint fast_path;\n#endif")
USES_LIB = "from ._fast import lib\ndef labs(x):\n    return (lib.__doc__, lib.labs(x))"
ADDS_A_TYPE = 'void add_tree(PyObject *m) {\nPyModule_AddIntConstant(m, "T", 1);\n}'


@pytest.mark.parametrize(
    ("files", "script", "reason"),
    [
        ({"fast.c": SWITCHED}, "", "the code under WITH_FAST_PATH in fast.c"),
        ({"fast.c": c_module(before=ADDS_A_TYPE)}, "", "nothing calls add_tree of fast.c"),
        ({"fast.c": c_module(answer='!PyCapsule_Import("a.b", 0)')}, "", "calls PyCapsule_Import"),
        ({"tiny/io.py": "import ctypes\nopen = lambda n: ctypes.CDLL(n)"}, "", "loads a library"),
        ({"tiny/plot.py": "import no_such_plotter"}, "", "needs no_such_plotter"),
        (
            {"png.cc": "namespace { struct Png { Png() {} } png; }"},
            "unused = 'STATIC'",
            "a linker may leave what png.cc defines in its archive",
        ),
        ({"conf.h": "", "conf.h.in": ""}, "", "conf.h may hide the one"),
        (
            {"fast.c": c_module().replace('"answer"', '"lib"'), "tiny/m.py": USES_LIB},
            "",
            "uses lib.labs, which tiny._fast does not have",
        ),
        ({}, "os.system('make -v')", "setup.py runs a build of its own"),
        ({}, "print('-- Could NOT find FFTW')", "went on without something: -- Could NOT find"),
        ({}, "cythonize = list\nmodules += cythonize([])", "calls cythonize, and no compiled"),
    ],
)
def test_the_question_is_named(project, files, script, reason):
    project.venv()
    write_package(project, script)
    project.write(files).shell("touch -d '1 hour ago' *.*")
    (found,) = project.run(*IN_PLACE).details["product"]["not_checked"]
    assert reason in found


def test_a_switch_that_is_on_or_a_passing_test_leaves_no_question(project):
    project.venv()
    write_package(project, "", SWITCHED)
    assert_checked(project.run(*IN_PLACE, check="python -c 'import tiny._fast'"))
    write_package(project, "modules[0].define_macros = [('WITH_FAST_PATH', '1')]", SWITCHED)
    assert_checked(project.run(*IN_PLACE, "--force"))


def test_a_repaired_program_is_called_fixed_only_after_a_test(project):
    project.write({**COMMON, "Makefile": "app: main.o count.o\n\t$(CC) $^ -o $@\n"})
    headline = project.fix("make").headline
    assert "Fixed" not in headline and "Not checked: app was read, and not run" in headline
    project.shell("rm app *.o")
    assert project.fix("make", check="./app").headline.startswith("Fixed in 2 attempts")


def test_an_expected_module_does_not_stand_in_for_the_check(project):
    project.write({**COMMON, "Makefile": "app: main.o count.o\n\t$(CC) $^ -o $@\n"})
    headline = project.fix("make", verify=False, expect="os").headline
    assert "Fixed" not in headline and "Not checked: the check is turned off" in headline


def test_a_script_does_not_say_what_it_should_build(project):
    project.venv()
    write_package(project)
    report = project.run("sh", "-c", " ".join(IN_PLACE))
    assert "nothing lists all that sh should have built" in list_unchecked(report)


def test_a_header_that_changed_after_a_reused_object_is_named(project):
    project.venv()
    write_package(project, "modules[0].extra_objects = ['build/k.o']")
    project.write({"k.c": '#include "table.inc"\nint k;', "table.inc": ""})
    project.shell("mkdir build && cc -c k.c -o build/k.o && touch -d '3 days ago' *.*")
    project.shell("touch -d '2 days ago' build/k.o && touch -d yesterday table.inc")
    assert "k.o is older than table.inc" in list_unchecked(project.run(*IN_PLACE))


def test_generated_code_that_is_older_than_its_input_is_named(project):
    project.venv()
    write_package(project, source=c_module(before='#include "ops.h"'))
    project.write({"gen.py": 'open("ops.h", "w").write(open("ops.txt").read())', "ops.txt": ""})
    project.shell("python gen.py")
    assert_checked(project.run(*IN_PLACE, "--force"))
    project.shell("touch -d @1000000000 ops.h gen.py && touch -d @1000000001 ops.txt")
    assert "ops.h is generated, and is older than ops.txt" in list_unchecked(
        project.run(*IN_PLACE, "--force")
    )


def test_an_absent_module_for_tests_is_no_fault(project):
    project.venv()
    script = "try:\n    import no_cython\n    modules += [Extension('tiny._testapi', ['t.c'])]\n"
    write_package(project, script + "except ImportError:\n    pass")
    assert_checked(project.run(*install(".")))


def test_a_wheel_without_a_data_file_is_not_called_verified(tmp_path):
    source = extension_project(tmp_path / "source")
    (source / "tiny/weights.npz").touch()
    headline = build(source, tmp_path, no_isolation=True).headline
    assert headline.startswith("1 of 1 wheel built and partly checked")
    assert "Not checked: tiny/weights.npz is in the sources, and was not installed" in headline


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({"tiny/w.bin": "version https://git-lfs.github.com/spec/v1"}, "is a Git LFS pointer"),
        ({"tiny/old.py": "print 'a'"}, "tiny/old.py is not valid Python"),
        ({"tiny/conf.py": "BACKEND = '@BACKEND@'"}, "still has @BACKEND@"),
        ({"tiny/bin/tool": "#!/bin/sh\r\n"}, "starts with '/bin/sh\\r'"),
        ({"tiny/api.h": '#include "types.h"', "types.h": ""}, "includes types.h, which was not"),
        ({"tiny/api.h": '#include "made.h"'}, "includes made.h, which was not"),
        ({"fast.c": c_module(answer='!fopen("/no/tiny/table", "r")')}, "path /no/tiny/table"),
        ({"schemas/v1.json": "{}"}, "schemas/v1.json is in the sources"),
    ],
)
def test_a_file_that_cannot_serve_is_named(project, files, reason):
    project.venv()
    write_package(project, "unused = 'schemas', 'made.h'")
    project.write({"MANIFEST.in": "graft tiny", **files})
    project.shell("sed -i 's/packages=/include_package_data=True, &/' setup.py")
    assert reason in list_unchecked(project.run(*install(".")))


def test_a_module_that_setuptools_did_not_copy_again_is_named(project):
    project.venv()
    write_package(project, package="LEVEL = 2")
    assert_checked(project.run(*install(".")))
    project.write({"tiny/__init__.py": "LEVEL = 1"}).shell("touch -d yesterday tiny/__init__.py")
    assert "differs from the one in" in list_unchecked(project.run(*install("--reinstall", ".")))
