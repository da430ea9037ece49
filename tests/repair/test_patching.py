"""--allow-patch, and the changes that are made before the first attempt."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from buildmedic.findings.plan.build_plan import Plan
from buildmedic.findings.plan.operations import Origin
from buildmedic.findings.plan.patched_copy import redirect
from buildmedic.tools.front_ends.base import NotApplicable
from support.builds import shown
from support.machines import World
from support.projects import build, c_module, contents, published, pyproject, write
from support.tools import need

pytestmark = pytest.mark.skipif(sys.version_info < (3, 11), reason="needs Python 3.11")

OLD = c_module(before="void shrink(PyObject *list) { Py_SIZE(list) = 0; }")
SETUP = """
from setuptools import Extension, setup
setup(name="tiny", version="1.0", packages=["tiny"], ext_modules=[Extension("tiny._fast", ["fast.c"])])
"""
FILES = {"setup.py": SETUP, "fast.c": OLD, "tiny/__init__.py": ""}
PIP = ("python", "-m", "pip", "install", "--no-build-isolation")
WORKS = "cd / && python -c 'from tiny import _fast; assert _fast.answer() == 42'"


def test_a_directory_is_built_from_a_copy_at_the_first_attempt(project):
    project.venv()
    before = contents(write(project / "tiny", FILES))
    report = project.fix(*PIP, "./tiny", allow_patch=True, yes=False)
    assert len(report.details["attempts"]) == 1
    assert contents(project / "tiny") == before
    assert "+void shrink" in Path(report.details["patches"][0]).read_text()
    assert report.details["product"]["checked"]
    project.shell(WORKS)
    project.shell(f"python -m pip uninstall -y tiny && {report.details['command']} && {WORKS}")


@pytest.mark.full
def test_without_the_option_the_patch_is_only_offered(project):
    project.venv()
    write(project / "tiny", FILES)
    report = project.run(*PIP, "./tiny", fix=True, yes=True)
    assert report.details["exit_status"] and "needs --allow-patch" in report.headline
    assert "--allow-patch" in report.findings[0].fixes[0].command
    assert (project / "tiny/fast.c").read_text() == OLD.lstrip()


@pytest.mark.full
def test_an_in_place_build_is_offered_port_apply(project):
    project.venv()
    project.write(FILES)
    report = project.run("python", "setup.py", "build_ext", "-i", fix=True, allow_patch=True)
    assert "your own tree" in report.details["skipped"][0]["reason"]
    assert (project / "fast.c").read_text() == OLD.lstrip()
    offer = report.findings[0].fixes[0].command
    project.shell(offer.replace("buildmedic port", f"{sys.executable} -m buildmedic port"))
    project.shell("python -c 'from tiny import _fast'")


@pytest.mark.full
def test_a_dependencys_sdist_is_patched_at_the_second_attempt(project):
    project.venv()
    about = "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n"
    write(project.base / "tiny-1.0", {**FILES, "PKG-INFO": about})
    shutil.make_archive(project.wheels / "tiny-1.0", "gztar", project.base, "tiny-1.0")
    project.offer("app", "1.0", {"app.py": ""})
    project.write({"requirements.txt": "app\ntiny==1.0\n"})
    plain = project.run(*PIP, "-r", "requirements.txt")
    assert any("--allow-patch" in (fix.command or "") for fix in plain.findings[0].fixes), shown(
        plain
    )
    report = project.fix(*PIP, "-r", "requirements.txt", allow_patch=True)
    assert len(report.details["attempts"]) == 2, shown(report)
    project.shell(f"{WORKS} && python -c 'import app'")


@pytest.mark.full
def test_setup_py_install_runs_in_the_copy(project):
    project.venv()
    before = contents(project.write(FILES).root)
    project.fix("python", "setup.py", "install", allow_patch=True)
    assert contents(project.root) == before
    project.shell(WORKS)


@pytest.mark.full
def test_a_stray_package_beside_the_named_module_is_not_the_product(project):
    project.venv()
    setup = SETUP.replace('["tiny"]', '["modules"]').replace("tiny._fast", "tiny")
    source, stray = OLD.replace("_fast", "tiny"), "from .. import functions"
    project.write({"setup.py": setup, "fast.c": source, "modules/__init__.py": stray})
    assert project.fix(*PIP, ".", allow_patch=True).details["product"]["checked"] == ["tiny 1.0"]


@pytest.mark.full
def test_build_patches_its_own_copy(tmp_path):
    source = write(tmp_path / "tiny", {**FILES, "pyproject.toml": pyproject()})
    before = contents(source)
    refused = build(source, tmp_path, fix=True, no_repair=True)
    assert refused.findings[0].fixes[0].command.endswith("--allow-patch")
    report = build(source, tmp_path, fix=True, allow_patch=True, no_repair=True)
    assert report.verdict == "passed" and published(tmp_path)
    assert contents(source) == before


@pytest.mark.parametrize(
    ("command", "package", "expected"),
    [
        ("pip install .[gpu] -w .", "", "pip install /copy[gpu] -w ."),
        ("pip install --no-index /src", "", "pip install --no-index /copy"),
        ("python -m build -w . -o out", "", "python -m build -w /copy -o out"),
        ("uv pip install -f . .", "", "uv pip install -f . /copy"),
        ("python -m build --wheel", "", "python -m build --wheel /copy -o /src/dist"),
        ("v/python setup.py install", "", "env -C /copy /src/v/python setup.py install"),
        ("pip install --no-binary a-b A_b[x]==1", "a-b", "pip install --no-binary a-b /copy[x]"),
        ("pip install dist/a_b-1.0.tar.gz", "a-b", "pip install /copy"),
        ("pip install git+https://example.org/Repo.git", "a-b", "pip install /copy"),
        ("pip install -r r.txt", "a-b", "pip install -r r.txt /copy"),
        ("pip install -e .", "", None),
        ("pip install --editable=.", "", None),
        ("python setup.py develop", "", None),
        ("poetry install", "a-b", None),
        ("make", "", None),
    ],
)
def test_a_command_is_pointed_at_the_copy_or_refused(command, package, expected):
    arguments = (
        Plan(tuple(command.split())),
        Origin(Path("/src"), package),
        Path("/copy"),
        Path("/src"),
    )
    if expected:
        assert " ".join(redirect(*arguments).argv) == expected
    else:
        with pytest.raises(NotApplicable):
            redirect(*arguments)


TORCH_SETUP = """
import os
import torch
from setuptools import setup
from torch.utils.cpp_extension import CUDAExtension
{more}
if torch.cuda.is_available() or os.getenv("FORCE_CUDA") == "1":
    setup(ext_modules=[CUDAExtension("k", ["k.cu"])])
"""


@pytest.fixture
def kernel(project):
    """A CUDA project on a machine with a wrapper for nvcc. Its pip only records its command."""
    if "compute_60" in subprocess.check_output([need("nvcc"), "--list-gpu-arch"], text=True):
        pytest.skip("needs CUDA 13")
    world = World(project.base / "world")
    world.use_cuda()
    python, site = world.venv()
    world.recorded_torch(site)
    world.write(site / "setuptools-80.0.dist-info/METADATA", "Name: setuptools\nVersion: 80.0\n")
    world.write(site / "torch-2.14.1.dist-info/METADATA", "Name: torch\nVersion: 2.14.1\n")
    world.script("pip", 'echo "$@ $CUDA_HOME|$TORCH_CUDA_ARCH_LIST|$FORCE_CUDA" >> calls')
    project.on_path(world.bin)
    project.env["CUDA_VISIBLE_DEVICES"] = ""

    def install(more="", **options):
        write(project / "k", {"k.cu": "", "setup.py": TORCH_SETUP.format(more=more)})
        report = project.run(
            "pip", "install", "./k", python=python, fix=True, verify=False, **options
        )
        (call,) = (project / "calls").read_text().splitlines()
        return report, call

    return install


def test_everything_that_doctor_sees_is_applied_at_once(kernel):
    report, call = kernel(yes=True)
    home, archs, switch = call.split()[-1].split("|")
    assert "--no-build-isolation" in call and Path(home, "bin/nvcc").exists()
    assert (archs, switch) == ("8.0;8.6+PTX", "1")
    assert [each["problem"] for each in report.details["changes"]] == [
        *("build-dependency-missing", "cuda-home-wrong"),
        *("torch-arch-list-empty", "gpu-extension-left-out"),
    ]


def test_a_build_with_a_torch_of_its_own_still_gets_the_toolkit(kernel, project):
    declared = "[build-system]\nrequires = ['setuptools', 'torch']\n"
    write(project / "k", {"pyproject.toml": declared})
    _, call = kernel(yes=True)
    assert "--no-build-isolation" not in call
    assert Path(call.split()[-1].split("|")[0], "bin/nvcc").exists()


def test_the_switch_waits_for_consent_to_a_list_of_architectures(kernel):
    report, call = kernel()
    assert call.endswith("||")
    assert report.details["skipped"][0]["reason"] == "it needs --yes"


@pytest.mark.parametrize("yes", [False, True])
def test_a_marked_edit_needs_yes(kernel, yes):
    report, call = kernel(
        "os.environ['TORCH_CUDA_ARCH_LIST'] = '6.0;8.0'", allow_patch=True, yes=yes
    )
    assert ("./k" not in call, len(report.details["patches"])) == (yes, yes)
