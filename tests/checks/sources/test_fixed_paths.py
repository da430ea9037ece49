"""Build scripts that were written for their author's machine."""

import os
import subprocess

import pytest

import buildmedic
from support.tools import TOOLS, missing

OLD_TENSORFLOW = "/usr/local/lib/python2.7/dist-packages/tensorflow"
SCRIPT = (
    f"g++ -w -std=c++11 -shared -fPIC twice.cc -o twice.so -I {OLD_TENSORFLOW}/include"
    f" -L{OLD_TENSORFLOW} -ltensorflow_framework -D_GLIBCXX_USE_CXX11_ABI=0\n"
)
OP = """\
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/shape_inference.h"
using namespace tensorflow;
REGISTER_OP("Same").Input("x: int32").Output("y: int32").SetShapeFn(
    [](shape_inference::InferenceContext *c) { return Status::OK(); });
struct Same : OpKernel {
  using OpKernel::OpKernel;
  void Compute(OpKernelContext *c) override { c->set_output(0, c->input(0)); }
};
REGISTER_KERNEL_BUILDER(Name("Same").Device(DEVICE_CPU), Same);
"""


def test_a_toolkit_that_is_not_here_becomes_this_machines(sources):
    sources.use_cuda()
    sources.write("k.cu", "__global__ void k() {}\n")
    sources.ported("k_compile.sh", "/usr/local/cuda-7.5/bin/nvcc -ptx k.cu\n")
    assert sources.sh("sh k_compile.sh && test -f k.ptx").returncode == 0


@pytest.mark.parametrize(
    "script",
    [
        "# /usr/local/cuda-7.5/bin/nvcc\n",
        "${CUDA_HOME:-/usr/local/cuda-7.5}/bin/nvcc k.cu\n",
        "for d in /usr/local/cuda-7.5 /usr/local/cuda-8.0; do $d/bin/nvcc k.cu; done\n",
        "[ -d /usr/local/cuda-7.5 ] && PATH=/usr/local/cuda-7.5/bin:$PATH\n",
    ],
)
def test_a_script_that_chooses_its_toolkit_is_left_alone(sources, script):
    sources.use_cuda()
    sources.write("k.cu")
    assert sources.ported("build.sh", script) == script


@pytest.mark.full
def test_an_old_tensorflow_op_is_ported_by_the_fix_that_run_prints(sources):
    python = TOOLS / "frameworks/bin/python"
    sources.python = python if python.exists() else missing(".tools/frameworks")
    sources.write("twice.cc", OP)
    sources.write("twice_compile.sh", SCRIPT)
    env = {**sources.env, "BUILDMEDIC_STATE": str(sources.root / "state")}
    env["PATH"] = f"{python.parent}{os.pathsep}{env['PATH']}"

    def run():
        return buildmedic.run(["sh", "twice_compile.sh"], cwd=sources.project, env=env)

    assert "--apply && sh twice_compile.sh" in run().findings[0].fixes[0].command
    assert not sources.port(apply=True).findings
    assert run().details["product"]["status"] == "checked"
    use = "import tensorflow as tf; assert tf.load_op_library('./twice.so').same(7) == 7"
    subprocess.run([python, "-c", use], cwd=sources.project, check=True)
