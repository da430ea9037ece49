"""What a log shows besides its error vetoes, reorders and words the fixes."""

import pytest

import buildmedic
from buildmedic.catalog import builtin
from buildmedic.catalog.situations import list_special_fixes
from buildmedic.findings.fitting import select_fixes
from buildmedic.model import Finding, Fix, Situation
from buildmedic.model.situation import FACT_NAMES
from buildmedic.tools.command_actions import UNKNOWN_ACTION, list_actions

NO_TORCH = """Traceback (most recent call last):
  File "setup.py", line 3, in <module>
    import torch
ModuleNotFoundError: No module named 'torch'
"""
NO_ZLIB = (
    "pack.c:2:10: fatal error: zlib.h: No such file or directory\nmake: *** [pack.o] Error 1\n"
)
NO_GPU = "RuntimeError: Found no NVIDIA driver on your system.\n"
OLD_DRIVER = "RuntimeError: CUDA driver version is insufficient for CUDA runtime version\n"
OLD_CODE = "tide/_fast.c:88:7: error: 'tide_ctx' has no member named 'size'\n"


def first(log, **facts):
    return buildmedic.explain(text=log, facts=facts).findings[0]


def advice(finding):
    return "\n".join(f"{fix.summary} {fix.command or ''}" for fix in finding.fixes)


def test_special_fixes_name_real_problems_and_facts():
    values = {"listed", "packaged", "own", "libpython", "origin"}
    for special in list_special_fixes():
        assert [name for name in special.problems if name not in builtin()] == []
        assert set(special.fix.when) <= {*FACT_NAMES, *values}


def test_sudo_that_leaves_the_environment_comes_first():
    session = (
        '(lab) ada@bench:~/wavelet$ python3 -c "import torch; print(torch.__file__)"\n'
        "/home/ada/.virtualenvs/lab/lib/python3.10/site-packages/torch/__init__.py\n"
        "(lab) ada@bench:~/wavelet$ {} python3 setup.py install\n" + NO_TORCH
    )
    assert "without sudo" in first(session.format("sudo")).fixes[0].summary
    assert "sudo" not in advice(first(session.format("sudo -E")))
    assert "sudo" not in advice(first(session.format("time")))


@pytest.mark.parametrize(
    ("sign", "error", "wanted", "unwanted"),
    [
        ("GPU: AMD Radeon RX 7900 XTX", NO_GPU, "ROCm", None),
        ("Board: Jetson Orin Nano, JetPack 6.0", OLD_DRIVER, "JetPack", "host's NVIDIA driver"),
        ("Step 4/9 : RUN python warm_up.py", NO_GPU, "docker build has no GPU", "--gpus"),
    ],
)
def test_the_machine_changes_the_first_fix(sign, error, wanted, unwanted):
    finding = first(f"{sign}\n{error}")
    assert wanted in finding.fixes[0].summary
    assert wanted not in first(error).fixes[0].summary
    assert unwanted is None or unwanted not in advice(finding)


@pytest.mark.parametrize(
    "line", ["CPU: AMD Ryzen 7 5800H with Radeon Graphics", "ROCm used to build PyTorch: N/A"]
)
def test_a_mention_of_amd_is_not_an_amd_gpu(line):
    assert "AMD" not in advice(first(f"{line}\n{NO_GPU}"))


def test_an_embedded_python_gets_its_own_pip():
    log = (
        'Traceback (most recent call last):\n  File "D:\\Studio\\python_embeded\\Lib\\'
        'site-packages\\brush\\io.py", line 2, in <module>\n    import cv2\n'
        "ModuleNotFoundError: No module named 'cv2'\n"
    )
    assert r"python_embeded\python.exe -m pip install opencv-python" in advice(first(log))


def test_a_dockerfile_gets_a_command_that_needs_no_terminal():
    fix = first(f"Step 3/7 : RUN make\n{NO_ZLIB}", distro="debian").fixes[0]
    assert fix.command == "apt-get update && apt-get install -y zlib1g-dev"
    assert "Dockerfile" in fix.summary


@pytest.mark.parametrize(
    "attempt",
    ["$ sudo apt install -y zlib1g-dev\n$ make", "I already ran `apt-get install zlib1g-dev`."],
)
def test_what_was_tried_is_not_advised_again(attempt):
    finding = first(f"{attempt}\n{NO_ZLIB}", distro="debian")
    assert "zlib1g-dev" in advice(first(NO_ZLIB, distro="debian"))
    assert not any("zlib1g-dev" in (fix.command or "") for fix in finding.fixes)
    assert "tried already" in finding.why
    assert finding.fixes


def test_a_command_after_the_error_is_not_counted_as_a_failed_try():
    finding = first(f"$ make\n{NO_ZLIB}$ sudo apt install zlib1g-dev\n", distro="debian")
    assert "zlib1g-dev" in finding.fixes[0].command


@pytest.mark.parametrize(
    ("command", "actions"),
    [
        ("python3 -m pip install -q -U NumPy", {"pip:numpy", "pip:numpy:--upgrade"}),
        ("apt-get update && sudo apt-get install -y g++", {"system:g++"}),
        ("export CC=gcc-12", {"CC=gcc-12"}),
        ("TOKEN=hunter2 make", {UNKNOWN_ACTION}),
        ("git clone --recursive x", {"submodules"}),
    ],
)
def test_a_command_is_reduced_to_what_it_changes(command, actions):
    assert list_actions(command) == actions


@pytest.mark.parametrize(
    ("situation", "kept"),
    [
        (Situation(), ["apt-get", "brew", "winget"]),
        (Situation(os="windows"), ["winget"]),
        (Situation(os="linux", distro="debian"), ["apt-get"]),
        (Situation(os="linux", distro="alpine"), []),
    ],
)
def test_a_command_for_another_system_is_dropped(situation, kept):
    fixes = tuple(Fix(name, f"{name} install x") for name in ("apt-get", "brew", "winget"))
    finding = select_fixes(Finding("build-error", "error", "likely", "x", fixes=fixes), situation)
    assert [fix.summary for fix in finding.fixes] == kept


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("/v/lib/python3.11/site-packages/tide/include/t.h", "belongs to tide 1.4.2"),
        ("build/_deps/tide-src/t.h", "belongs to tide 1.4.2"),
        ("/usr/local/cuda-12.1/include/t.h", "GPU toolkit"),
        ("/usr/include/c++/12/bits/t.h", "system header"),
        ("build/wire.pb.cc", "generated"),
    ],
)
def test_a_file_of_someone_else_is_not_to_be_edited(path, words):
    text = advice(first(f"-- Found tide 1.4.2\n{path}:8:1: error: expected ';' before 'int'\n"))
    assert words in text
    assert "Correct" not in text


def test_the_own_file_is_to_be_edited():
    assert advice(first(OLD_CODE)).startswith("Correct tide/_fast.c at line 88")


@pytest.mark.parametrize(
    ("before", "after", "file"),
    [
        ("Collecting tide==0.3 (from -r ci/pins.txt (line 4))", "", "ci/pins.txt"),
        (
            "py311: install_deps> python -I -m pip install tide==0.3\nCollecting tide==0.3",
            "  py311: FAIL code 1 (6.61 seconds)",
            "tox.ini",
        ),
        (
            "Pip subprocess error:\nCollecting tide==0.3 (from -r /w/condaenv.a1.txt (line 1))",
            "CondaEnvException: Pip failed",
            "environment.yml",
        ),
    ],
)
def test_a_newer_release_says_where_the_pin_is_written(before, after, file):
    assert f"named in {file}" in first(f"{before}\n{OLD_CODE}{after}\n").fixes[0].summary


@pytest.mark.parametrize(
    ("log", "package"),
    [
        ("pip failed to build package:\n    tide\n\nSome possibly relevant errors:", "tide"),
        ("pip seemed to fail to build package:\n    tide==0.3\n", "tide 0.3"),
        ("  ├─▶ Failed to download and build `tide==0.3`", "tide 0.3"),
        ("  ├─▶ Failed to build: tide==0.3", "tide 0.3"),
        ("+ meson setup /c/rattler/cache/uv-cache/sdists-v9/pypi/tide/0.3/x1/src", "tide 0.3"),
    ],
)
def test_pipx_and_pixi_name_the_package(log, package):
    finding = first(f"{log}\n{OLD_CODE}")
    assert finding.package == package
    assert "release of tide" in finding.fixes[0].summary


def test_a_release_that_pip_skipped_is_not_the_one_that_failed():
    skipped = "  Link requires a different Python (3.13.0 not in: '<3.9'): /tide-0.9.tar.gz\n"
    assert first(f"{skipped}Collecting tide==0.3\n{OLD_CODE}").package == "tide 0.3"


def test_a_fix_that_the_front_end_cannot_carry_out_is_dropped():
    log = (
        "Collecting tide\n  Getting requirements to build wheel: started\n"
        '  File "/tmp/pip-build-env-1/overlay/lib/python3.11/site-packages/setuptools/'
        "build_meta.py\", line 3, in run_setup\nModuleNotFoundError: No module named 'tidetools'\n"
    )
    assert "--no-build-isolation" in advice(first(log))
    under_pipx = first(f"installing tide from spec 'tide'...\n{log}")
    assert under_pipx.fixes
    assert [fix for fix in under_pipx.fixes if fix.steps and not fix.command] == []


def test_a_pinned_install_that_lacks_a_module_is_upgraded():
    error = "ModuleNotFoundError: No module named 'yaml'\n"
    finding = first(f"$ pip install pyyaml==3.10\n$ python run.py\n{error}")
    assert finding.fixes[0].command == "pip install --upgrade pyyaml"
    assert first(error).fixes[0].command == "python -m pip install pyyaml"


def test_old_code_is_pointed_to_port_and_a_dependency_to_env():
    removed = "ops.cpp:3:10: fatal error: THC/THC.h: No such file or directory\n"
    assert first(removed).fixes[0].command.startswith("buildmedic port ")
    inside = "/v/lib/python3.11/site-packages/torch/include/a.h:8:1: error: invalid static_cast\n"
    assert "buildmedic env plan " in advice(first(inside))
