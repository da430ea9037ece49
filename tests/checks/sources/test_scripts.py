"""setup.py, and the Python that runs after the build."""

import subprocess

import pytest

from support.projects import c_module
from support.tools import TOOLS, missing, need

HEAD = "import os\nimport torch\nfrom setuptools import setup\nfrom torch.utils.cpp_extension import CUDAExtension\n"
TAIL = 'setup(ext_modules=[CUDAExtension("k", ["k.cu"])])\n'


@pytest.fixture
def cuda(sources):
    if "compute_60" in subprocess.check_output([need("nvcc"), "--list-gpu-arch"], text=True):
        pytest.skip("needs CUDA 13")
    sources.use_torch()
    sources.use_cuda()
    sources.env["CUDA_VISIBLE_DEVICES"] = ""
    sources.write("k.cu", "#include <ATen/ATen.h>\n#include <ATen/cuda/CUDAContext.h>\n")
    return sources


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("flags = ['-O2', '-std=c++14']\n", "flags = ['-O2', '-std=c++20']\n"),
        (
            "os.environ['TORCH_CUDA_ARCH_LIST'] = '6.0;7.5;8.6+PTX'\n",
            "os.environ.setdefault('TORCH_CUDA_ARCH_LIST', '7.5;8.6+PTX')\n",
        ),
        (
            "f = ['-gencode', 'arch=compute_60,code=sm_60', '-gencode=arch=compute_80,code=sm_80']\n",
            "f = ['-gencode=arch=compute_80,code=sm_80']\n",
        ),
        ("f = ['-arch=sm_52']\n", "f = ['-arch=sm_75']\n"),
    ],
)
def test_a_script_is_edited(cuda, before, after):
    assert cuda.ported("setup.py", HEAD + before + TAIL) == HEAD + after + TAIL


@pytest.mark.parametrize(
    "code",
    [
        "# '-std=c++14'\n",
        "def configure_mps():\n    return ['-std=c++17', '-ObjC++']\n",
        "if os.name == 'nt':\n    flags = ['-std=c++14']\n",
        "flag = '-std=c++14' if torch.__version__ < '2.1' else '-std=c++20'\n",
        "if torch.version.cuda < '13':\n    flags = ['-arch=sm_60']\n",
        "if torch.cuda.is_available():\n    arch = torch.cuda.get_device_capability()\n",
        "use_cuda = os.getenv('USE_CUDA', '1') == '1' and torch.cuda.is_available()\n",
        "try:\n    long\n    import cStringIO\nexcept NameError:\n    pass\n",
        "raise SystemExit(open('was-run', 'w'))\n",
    ],
)
def test_a_script_that_builds_is_left_alone_and_never_run(cuda, code):
    assert cuda.ported("setup.py", HEAD + code + TAIL) == HEAD + code + TAIL
    assert not (cuda.project / "was-run").exists()


def test_c_sources_are_kept_from_the_cxx_compiler(cuda):
    script = "from setuptools import Extension, setup\nfrom torch.utils import cpp_extension as e\n"
    script += "setup(ext_modules=[Extension('t', ['t.c'])], cmdclass={{'build_ext': e.BuildExtension{}}})\n"
    assert cuda.ported("setup.py", script.format("")) == script.format(
        ".with_options(use_ninja=False)"
    )


def test_cmakes_standard_is_raised_for_torch(cuda):
    script = "set(CMAKE_CXX_STANDARD {0})\nset(CMAKE_CUDA_STANDARD {0})\n# CXX_STANDARD 11\n"
    script += "find_package(Torch REQUIRED)\nadd_library(k k.cu)\n"
    assert cuda.ported("CMakeLists.txt", script.format(17)) == script.format(20)


def test_an_extension_that_only_calls_cuda_has_its_toolkit_checked(cuda):
    (cuda.project / "k.cu").rename(cuda.project / "k.cpp")
    cuda.write("setup.py", HEAD + "libraries = ['cufft']\n" + TAIL.replace(".cu", ".cpp"))
    cuda.write(cuda.site / "nvidia/cu13/lib/libcufft.so.12")
    cuda.write(cuda.root / "cuda/include/cuda_runtime.h")
    cuda.script(cuda.root / "cuda/bin/nvcc", 'echo "release 13.0"')
    cuda.env["CUDA_HOME"] = str(cuda.root / "cuda")
    report = cuda.doctor(cuda.project, python=cuda.python)
    lacking = [each for each in report.findings if each.problem == "cuda-toolkit-incomplete"]
    assert [each.values["part"] for each in lacking] == ["cusparse.h", "libcufft.so"]
    assert lacking[1].fixes[0].steps[0].action == "link-library"


def test_dropping_an_architecture_is_marked(cuda):
    cuda.write("setup.py", f"{HEAD}os.environ['TORCH_CUDA_ARCH_LIST'] = '6.0;8.0'\n{TAIL}")
    report = cuda.port()
    assert report.findings[0].fixes[0].mode == "consent"
    assert "CHANGES THE PRODUCT" in report.details["patch"]


def test_a_test_for_a_gpu_becomes_one_for_the_toolkit(cuda):
    script = f"{HEAD}if not torch.cuda.is_available():\n    raise SystemExit\n{TAIL}"
    ported = cuda.ported("setup.py", script)
    assert "import CUDAExtension, CUDA_HOME\nif CUDA_HOME is None:" in ported


@pytest.mark.full
def test_a_switch_that_the_project_offers_is_used_instead_of_an_edit(cuda):
    test = "torch.cuda.is_available() or os.getenv('FORCE_CUDA', '0') == '1'"
    script = f"{HEAD}if {test}:\n    {TAIL}"
    assert cuda.ported("setup.py", script) == script
    report = cuda.doctor(cuda.project, python=cuda.python)
    (found,) = [each for each in report.findings if each.problem == "gpu-extension-left-out"]
    assert [(step.name, step.value) for step in found.fixes[0].steps] == [("FORCE_CUDA", "1")]


@pytest.mark.full
def test_another_major_toolkit_is_an_error_even_if_cuda_is_optional(cuda):
    cuda.recorded_torch(cuda.site, cuda="11.8")
    cuda.write("setup.py", f"{HEAD}if os.getenv('GPU'):\n    {TAIL}")
    report = cuda.doctor(cuda.project, python=cuda.python)
    assert [f.severity for f in report.findings if f.problem == "cuda-torch-mismatch"] == ["error"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("import numpy as np\nx = np.float(1), 'np.int'\n", "import numpy as np\nx = float(1), 'np.int'\n"),
        ("from numpy import NaN, zeros\n", "from numpy import nan as NaN, zeros\n"),
        ("from torch._six import inf\n", "from math import inf\n"),
        ("import collections\nx = collections.Mapping\n", "import collections.abc\nimport collections\nx = collections.abc.Mapping\n"),
        ("import numpy as np\ndef f(np):\n    return np.float\n", None),
        ("import numpy as np\ndef f(float):\n    return np.float\n", None),
        ("try:\n    from torch._six import inf\nexcept ImportError:\n    from torch import inf\n", None),
    ],
)  # fmt: skip
def test_python_names_are_replaced_only_where_that_is_certain(sources, before, after):
    sources.use_torch()
    sources.write(sources.site / "numpy-2.1.0.dist-info/METADATA", "Name: numpy\nVersion: 2.1.0\n")
    assert sources.ported("pkg/mod.py", before) == (after or before)


@pytest.mark.full
def test_old_cython_output_is_translated_again(sources):
    sources.python = TOOLS / "new-python/bin/python"
    if not sources.python.exists():
        missing(".tools/new-python")
    sources.write("half.pyx", "def half(n):\n    return n / 2\n")
    sources.write("half.c", f"/* Generated by Cython 0.29.21 */{c_module('half')}#error old\n")
    sources.write(
        "setup.py",
        "from setuptools import Extension, setup\nsetup(ext_modules=[Extension('half', ['half.c'])])\n",
    )
    assert sources.port(apply=True).exit_status == 0
    use = "import half; assert half.half(8) == 4"
    done = sources.sh(f"{sources.python} setup.py build_ext -i && {sources.python} -c '{use}'")
    assert done.returncode == 0, done.stdout
