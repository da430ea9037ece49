"""A package that imports can still lack what it uses later, or be an old build."""

import sys

import pytest

from support.builds import (
    assert_checked,
    assert_only_untested,
    assert_suspect,
    install,
    write_package,
)
from support.projects import build, c_module, extension_project

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads ELF files")

IN_PLACE = ("python", "setup.py", "build_ext", "--inplace")
FALLBACK = "try:\n    from ._fast import answer\nexcept ImportError:\n    answer = None\n"
LATER = "def later():\n    from . import {}\n"
COMPILE = "import subprocess\nsubprocess.run({0!r}, shell=True, check=True)\nprint({0!r})"


def list_unchecked(report):
    assert report.verdict == "passed"
    return " ".join(report.details["product"]["not_checked"])


def test_an_extension_installed_under_another_name_is_reported(project):
    project.venv()
    write_package(project, "modules[0].name = '_fast'", package=FALLBACK)
    assert_suspect(project.run(*install(".")), "file-not-packaged")
    project.write({"tiny/__init__.py": FALLBACK.replace("answer = None", "import _fast")})
    assert_checked(project.run(*install("--reinstall", ".")))


def test_a_library_that_was_linked_and_not_packaged_is_reported(project):
    project.venv()
    load = "import ctypes\ndef later():\n    return ctypes.CDLL(__path__[0] + '/libk.so')\n"
    write_package(project, COMPILE.format("cc -shared -fPIC k.c -o libk.so"), package=load)
    project.write({"k.c": "int k(void) { return 1; }"})
    assert_suspect(project.run(*install(".")), "file-not-packaged")


def test_a_subpackage_that_the_sources_have_is_reported(project):
    project.venv()
    write_package(project, package=LATER.format("sub"))
    project.write({"tiny/sub/__init__.py": ""})
    assert_suspect(project.run(*install(".")), "file-not-packaged")


def test_an_absent_module_that_may_be_optional_is_not_checked(project):
    project.venv()
    others = "import sys\nif sys.platform == 'win32':\n    from . import _win\nglobals()['a' + 'b'] = 1\n"
    write_package(project, package=LATER.format("_codec, ab") + others)
    assert list_unchecked(project.run(*IN_PLACE)) == (
        "tiny/__init__.py imports tiny._codec, which is not there"
    )


def test_an_extension_older_than_its_header_is_rebuilt(project):
    project.venv()
    write_package(project, source=c_module(before='#include "a.h"', answer="VALUE"))
    project.write({"a.h": '#include "b.h"', "b.h": "#define VALUE 1", "unused.h": ""})
    assert_checked(project.run(*IN_PLACE))
    project.shell("find . -type f | xargs touch -d '2 hours ago' && touch -d '1 hour ago' unused.h")
    assert_checked(project.run(*IN_PLACE))
    project.shell("echo '#define VALUE 2' > b.h && touch -d '1 hour ago' b.h")
    assert_suspect(project.run(*IN_PLACE), "extension-not-rebuilt")
    assert_checked(project.fix(*IN_PLACE))
    project.shell("python -c 'from tiny._fast import answer; assert answer() == 2'")


def test_an_install_that_needs_its_source_directory_is_not_checked(project):
    project.venv()
    script = COMPILE.format("cc -shared -fPIC k.c -o libk.so")
    script += "\nmodules[0].extra_link_args = ['-L.', '-lk', '-Wl,-rpath,' + os.getcwd()]"
    write_package(project, script, c_module(before="int k(void);", answer="k()"))
    project.write({"k.c": "int k(void) { return 1; }"})
    assert "libk.so exists" in list_unchecked(project.run(*install(".")))


def test_a_failed_target_in_a_shell_loop_is_reported(project):
    rule = "{0}.so: {0}.c\n\t$(CC) -shared -fPIC $< -o $@\n"
    project.write({"a/Makefile": rule.format("a"), "a/a.c": '#include "gone.h"\nint a;'})
    project.write({"b/Makefile": rule.format("b"), "b/b.c": "int b;"})
    project.write({"Makefile": "all:\n\tfor d in a b; do $(MAKE) -C $$d; done\n"})
    report = project.run("make")
    assert_suspect(report, "target-failed-silently")
    assert "gone.h" in report.findings[0].evidence[0].text
    assert_only_untested(project.run("sh", "-c", "make -C a || { touch a/gone.h; make -C a; }"))


@pytest.mark.parametrize(
    ("command", "package", "problem"),
    [
        (
            "cc k.c -o tiny/tool && chmod 644 tiny/tool",
            "TOOL = 'tool'",
            "packaged-program-not-executable",
        ),
        (
            "c++ -shared -fPIC -x c++ k.c -o tiny/libk.so",
            "import ctypes\nlib = ctypes.CDLL(__path__[0] + '/libk.so')\ndef k():\n    return lib.k()",
            "function-has-cxx-linkage",
        ),
    ],
)
def test_build_rejects_a_file_that_the_package_cannot_use(tmp_path, command, package, problem):
    source = extension_project(tmp_path / "source")
    setup = "setup(packages=['tiny'], package_data={'': ['*']}, ext_modules=[Extension('tiny._fast', ['fast.c'])])"
    (source / "setup.py").write_text(
        f"from setuptools import *\n{COMPILE.format(command)}\n{setup}"
    )
    (source / "k.c").write_text("int k(void) { return 1; }\nint main(void) { return 0; }")
    (source / "tiny/__init__.py").write_text(package)
    report = build(source, tmp_path, no_isolation=True)
    assert (report.verdict, report.findings[0].problem) == ("failed", problem)


def test_build_says_what_verified_leaves_out(tmp_path):
    source = extension_project(tmp_path / "source")
    (source / "tiny/__init__.py").write_text(LATER.format("_codec"))
    for _ in ("built", "cached"):
        headline = build(source, tmp_path, no_isolation=True).headline
        assert "Not checked: tiny/__init__.py imports tiny._codec" in headline
        assert "No test ran" in headline


@pytest.mark.parametrize(
    ("command", "use"),
    [
        ("cc -shared -fPIC k.c -o tiny/libk.so.1", "ctypes.CDLL(__path__[0] + '/libk.so')"),
        ("cp k.c k.ptx # -o k.ptx", "open(__path__[0] + '/k.ptx')"),
        ("cc k.c -o tool # Linking C executable tool", "subprocess.run([__path__[0] + '/tool'])"),
    ],
)
def test_a_file_that_was_made_must_be_where_the_code_looks(project, command, use):
    project.venv()
    write_package(project, COMPILE.format(command), package=f"def later():\n    {use}\n")
    project.shell("sed -i \"s/packages=/package_data={'': ['*']}, &/\" setup.py")
    project.write({"k.c": "int main(void) { return 0; }"})
    assert_suspect(project.run(*install(".")), "file-not-packaged")


def test_a_module_that_a_makefile_does_not_copy_is_not_checked(project):
    project.venv()
    write_package(project)
    site = "$(python -c 'import site; print(site.getsitepackages()[0])')/tiny"
    # setuptools rounds the date of its copy down, perhaps to before the run.
    script = f"{' '.join(IN_PLACE)} --force && touch tiny/*.so"
    script += f" && mkdir -p {site} && cp tiny/*{{}} {site}"
    report = project.run("sh", "-c", script.format(".py"))
    assert "does not have the tiny._fast that was built" in list_unchecked(report)
    assert_only_untested(project.run("sh", "-c", script.format("")))


def test_a_wheel_for_one_platform_without_compiled_files_is_not_checked(project):
    project.venv()
    script = "import setuptools\nsetuptools.Distribution.has_ext_modules = lambda self: True"
    setup = f"{script}\nsetuptools.setup(name='tiny', version='1', packages=['tiny'])"
    project.write({"setup.py": setup, "tiny/__init__.py": ""})
    assert "has no compiled file" in list_unchecked(project.run(*install(".")))


@pytest.mark.full
def test_an_old_binary_in_the_sources_must_not_replace_the_new_one(project):
    project.venv()
    write_package(project)
    project.shell(f"{' '.join(IN_PLACE)} && rm -r build && touch -d '1 hour ago' tiny/*")
    script = """
from setuptools.command.build_ext import build_ext
def run(self, original=build_ext.run):
    original(self)
    shutil.copytree("tiny", self.build_lib + "/tiny", dirs_exist_ok=True)
build_ext.run = run
"""
    write_package(project, script)
    assert_suspect(project.run(*install(".")), "old-binary-packaged")
