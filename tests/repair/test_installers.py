"""Isolation, build constraints, caches and missing packages, under the real pip and uv."""

import os
import subprocess
import sys

import pytest

from buildmedic.model import Situation
from buildmedic.repair import attempt
from support.builds import outcomes, shown, write_package
from support.tools import need

# A build backend in the project, so that a test needs no index. It compiles `answer.so`.
BACKEND = """
import os, subprocess, zipfile
{needs}

def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    flags = os.environ.get("CFLAGS", "").split()
    subprocess.run(["cc", "-shared", "-fPIC", *flags, "answer.c", "-o", "answer.so"], check=True)
    name = "demo-1.0-py3-none-any.whl"
    with zipfile.ZipFile(os.path.join(wheel_directory, name), "w") as wheel:
        wheel.write("answer.so", "demo/answer.so")
        wheel.writestr("demo/__init__.py", "import ctypes\\nassert ctypes.CDLL(__path__[0] + '/answer.so').answer() == 42")
        wheel.writestr("demo-1.0.dist-info/METADATA", "Metadata-Version: 2.1\\nName: demo\\nVersion: 1.0\\n")
        wheel.writestr("demo-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        wheel.writestr("demo-1.0.dist-info/RECORD", "")
    return name
"""
IMPORTS = "python -c 'import demo'"


def package(project, needs, requires=()):
    project.venv()
    system = f'requires = {list(requires)}\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    return project.write(
        {
            "backend.py": BACKEND.replace("{needs}", needs),
            "answer.c": "int answer(void) { return 42; }",
            "pyproject.toml": f"[build-system]\n{system}",
        }
    )


BOTH = pytest.mark.parametrize("install", ["pip", "uv"], indirect=True)


@pytest.fixture
def install(request):
    return [need("uv"), "pip", "install"] if request.param == "uv" else PIP


PIP = ["python", "-m", "pip", "install"]


@BOTH
def test_isolation_is_turned_off_for_a_module_that_is_installed(project, install):
    package(project, "import torch").offer("torch", "2.0", {"torch/__init__.py": ""})
    project.shell(f"{need('uv')} pip install torch")
    report = project.fix(*install, ".", yes=False)
    project.shell(IMPORTS)
    assert report.details["command"].endswith("install . --no-build-isolation")


@pytest.mark.full
def test_isolation_is_turned_off_inside_a_script(project):
    package(project, "import torch").offer("torch", "2.0", {"torch/__init__.py": ""})
    project.shell(f"{need('uv')} pip install torch")
    project.fix("sh", "-c", "python -m pip install .")
    project.shell(IMPORTS)


@pytest.mark.parametrize(
    "install", [pytest.param("pip", marks=pytest.mark.full), "uv"], indirect=True
)
def test_a_build_constraint_holds_setuptools_back_and_keeps_the_users(project, install):
    package(project, "import pkg_resources, six; assert six.OLD", ["setuptools", "six"])
    project.offer("setuptools", "70.0", {"pkg_resources/__init__.py": ""})
    project.offer("setuptools", "90.0", {})
    project.offer("six", "1.0", {"six.py": "OLD = True"})
    project.offer("six", "2.0", {"six.py": "OLD = False"})
    project.write({"mine.txt": "six<2"})
    names = ("PIP_CONSTRAINT", "PIP_BUILD_CONSTRAINT", "UV_BUILD_CONSTRAINT")
    project.env |= dict.fromkeys(names, str(project / "mine.txt"))
    report = project.repair(*install, ".", product=IMPORTS)
    assert "setuptools<" in report.details["command"]


def test_a_missing_module_goes_into_the_virtual_environment(project):
    package(project, "import yaml").offer("pyyaml", "6.0", {"yaml/__init__.py": ""})
    build = [need("uv"), "pip", "install", "--no-build-isolation", "."]
    refused = project.run(*build, fix=True, yes=True)
    assert refused.details["skipped"][0]["reason"] == "it needs --allow-install"
    project.fix(*build, allow_user_install=True)
    project.shell(IMPORTS)
    assert list(project.base.glob("venv/lib/*/site-packages/yaml"))


def test_a_package_that_did_not_help_is_removed(project):
    project.venv()
    project.offer("pyyaml", "6.0", {"something_else.py": ""})
    report = project.run("python", "-c", "import yaml", fix=True, yes=True, allow_install=True)
    assert outcomes(report) == ["unchanged"], shown(report)
    assert not list(project.base.glob("venv/lib/*/site-packages/something_else.py"))


def test_nothing_goes_into_a_python_that_is_not_virtual(project):
    project.venv()  # so that even a wrong install would find no index
    base = os.path.realpath(sys.executable)
    command = [base, "-S", "-c", "import pyqtbuild"]
    report = project.run(*command, fix=True, yes=True, allow_install=True)
    assert "not in a virtual environment" in report.details["skipped"][0]["reason"]


def test_a_made_up_module_is_never_installed(project):
    project.venv()
    project.offer("totally_made_up", "1.0", {"totally_made_up.py": ""})
    command = ["python", "-c", "import totally_made_up"]
    report = project.run(*command, fix=True, yes=True, allow_install=True)
    assert len(report.details["attempts"]) == 1
    assert not list(project.base.glob("venv/lib/*/site-packages/totally*"))


OPTIONAL = """
    from setuptools import Extension, setup
    setup(name="fast", version="1.0", py_modules=["slow"],
          ext_modules=[Extension("fast", ["fast.c", "count.c"], optional=True)])
"""
MODULE = """
    #include <Python.h>
    int count;
    static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "fast"};
    PyMODINIT_FUNC PyInit_fast(void) { return PyModule_Create(&module); }
"""


@pytest.fixture
def optional(project):
    """A package whose extension fails to link, and is then left out without an error."""
    project.venv()
    files = {"setup.py": OPTIONAL, "fast.c": MODULE, "count.c": "int count;", "slow.py": ""}
    return project.write({f"fast/{name}": text for name, text in files.items()})


@pytest.mark.parametrize("shell", [False, True])
def test_pip_is_made_to_show_a_skipped_extension(optional, shell):
    command = [*PIP, "--no-build-isolation", "./fast"]
    report = optional.run(*(["sh", "-c", " ".join(command)] if shell else command))
    assert (report.verdict, report.details["exit_status"]) == ("suspect", 0), shown(report)


def test_pips_other_commands_print_as_they_did(project):
    project.venv()
    report = project.run("sh", "-c", "python -m pip list")
    with open(report.details["log"]) as log:
        assert log.read() == project.shell("python -m pip list").stdout


def test_a_skipped_extension_is_built_despite_the_installed_copy(optional):
    report = optional.fix(*PIP, "--no-build-isolation", "./fast", expect=["fast:__file__"])
    optional.shell("cd / && python -c 'import fast'")
    assert "--no-cache-dir" in report.details["command"]
    assert "count is defined" in report.details["changes"][0]["reason"]


@pytest.mark.full
def test_a_header_behind_a_skipped_extension_is_found(optional):
    optional.write({"fast/count.c": "#include <tinycodec.h>\n", "../env/include/tinycodec.h": ""})
    optional.env["CONDA_PREFIX"] = str(optional.base / "env")
    optional.fix(*PIP, "--no-build-isolation", "./fast")
    optional.shell("cd / && python -c 'import fast'")


@pytest.fixture
def apt(project, monkeypatch):
    """A package manager that records its arguments and "installs" PortMidi's header."""
    monkeypatch.setattr(attempt, "read_machine_situation", lambda env: project.machine)
    project.machine = Situation("linux", "debian", root=True)
    record = f'#!/bin/sh\necho "$(basename "$0") $*" >> {project.base}/calls\n'
    project.write(
        {
            "../bin/apt-get": f"{record}echo '#define ANSWER 42' > {project.base}/include/portmidi.h\n",
            "../bin/sudo": record,
            "../include/.keep": "",
            "main.c": "#include <portmidi.h>\nint main(void) { return ANSWER != 42; }\n",
        }
    )
    project.on_path(project.base / "bin")
    project.build = ["cc", "-nostdinc", f"-I{project.base}/include", "main.c"]
    return project


def test_a_system_package_is_installed_by_its_name_in_our_table(apt):
    apt.fix(*apt.build, allow_install=True)
    apt.shell("./a.out")
    (call,) = (apt.base / "calls").read_text().splitlines()
    assert call.startswith("apt-get install -y ")
    assert call.endswith(" libportmidi-dev")


@pytest.mark.parametrize("granted", [{"yes": True}, {"allow_install": True}])
def test_an_install_needs_both_grants(apt, granted):
    report = apt.run(*apt.build, fix=True, **granted)
    assert report.details["skipped"][0]["reason"].startswith("it needs --")
    assert "Not fixed: a fix needs --" in report.headline
    assert not (apt.base / "calls").exists()


def test_sudo_is_printed_and_never_called(apt):
    apt.machine = apt.machine._replace(root=False)
    report = apt.run(*apt.build, fix=True, yes=True)
    assert "sudo apt-get install -y libportmidi-dev" in report.details["skipped"][0]["reason"]
    assert not (apt.base / "calls").exists()


@pytest.mark.parametrize(
    ("root", "permission"), [(False, "allow_install"), (True, "allow_user_install")]
)
def test_a_library_is_supplied_without_touching_the_system(apt, root, permission):
    apt.machine = apt.machine._replace(root=root)
    fake = """#!/bin/sh
        while [ "$1" != --prefix ]; do shift; done
        [ "$3" = fftw ] && mkdir -p "$2/include" && echo '#define ANSWER 42' > "$2/include/fftw3.h"
    """
    main = "#include <fftw3.h>\nint main(void) { return ANSWER != 42; }\n"
    apt.write({"../bin/micromamba": fake, "main.c": main})
    report = apt.repair(*apt.build, product="./a.out", **{permission: True})
    assert "micromamba create" in report.details["command"]
    assert not (apt.base / "calls").exists()


def test_user_installs_never_fall_back_to_the_system(apt):
    apt.write({"../bin/micromamba": "#!/bin/sh\necho 'error: no network'; exit 1"})
    report = apt.run(*apt.build, fix=True, yes=True, allow_user_install=True)
    assert not report.details["fixed"] and report.details["skipped"]
    assert not (apt.base / "calls").exists()
    assert not list(apt.base.glob("state/packages/*"))


def test_a_made_up_header_installs_nothing(apt):
    apt.write({"main.c": "#include <libmadeup-dev.h>\n"})
    apt.run(*apt.build, fix=True, yes=True, allow_install=True)
    assert not (apt.base / "calls").exists()


def real_environment(project):
    """One that reaches the package index that the user has configured."""
    subprocess.run([sys.executable, "-m", "venv", project.base / "venv"], check=True)
    project.env = {**os.environ, **project.env, "VIRTUAL_ENV": str(project.base / "venv")}
    project.on_path(project.base / "venv" / "bin")


@pytest.mark.full
@BOTH
def test_old_pyyaml_is_built_with_old_cython(project, install):
    real_environment(project)
    project.fix(*install, "--no-cache-dir", "--no-binary", "pyyaml", "pyyaml==5.4.1")
    project.shell("python -c 'import yaml'")


@pytest.mark.full
@BOTH
def test_code_for_numpy_1_is_built_against_it(project, install):
    real_environment(project)
    setup = "import numpy\nfrom setuptools import *\nsetup(name='fast', ext_modules=[Extension('fast', ['fast.c'], include_dirs=[numpy.get_include()])])"
    old = "#include <numpy/arrayobject.h>\nint size(PyArray_Descr *d) { return d->elsize; }\n"
    requires = '[build-system]\nrequires = ["setuptools", "numpy"]\n'
    project.write({"setup.py": setup, "fast.c": MODULE + old, "pyproject.toml": requires})
    assert "numpy<2" in project.fix(*install, ".").details["command"].lower()
    project.shell("python -c 'import fast'")


def test_uv_is_made_to_show_an_extension_that_was_skipped(project):
    package(project, "print('WARNING: The C extension could not be compiled.')")
    report = project.run(need("uv"), "pip", "install", ".")
    assert (report.verdict, report.findings[0].problem) == ("suspect", "extension-skipped")


def test_an_in_place_build_gets_the_directory_of_its_module(project):
    project.venv()
    write_package(project, "modules[0].name = 'inner._fast'")
    command = ("python", "setup.py", "build_ext", "--inplace")
    assert not project.run(*command, fix=True).details["fixed"]
    project.repair(*command, product="python -c 'import inner._fast'")
