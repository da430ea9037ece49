"""Builds the C++ path always, and the CUDA kernel if a test kernel compiles.

Carrying on after a failed probe is what many real packages do. It is kept here on purpose, to
show what buildmedic makes of it. WITH_CUDA=0 turns the probe off.
"""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext


def find_nvcc():
    nvcc = shutil.which("nvcc") or shutil.which("nvcc", path=f"{os.getenv('CUDA_HOME')}/bin")
    return None if os.getenv("WITH_CUDA") == "0" else nvcc


def architecture_flags():
    """From CUDAARCHS, such as "80;90". With none, nvcc's default has PTX for any later GPU."""
    numbers = re.findall(r"\d+", os.getenv("CUDAARCHS", ""))
    return [f"-gencode=arch=compute_{n},code=[sm_{n},compute_{n}]" for n in numbers]


def compiles_a_kernel(nvcc):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "probe.cu").write_text("__global__ void probe() {}\n")
        probe = subprocess.run([nvcc, *architecture_flags(), "-c", "probe.cu"], cwd=folder)
    return probe.returncode == 0


def library_folders(nvcc):
    """nvcc may be a wrapper script, so only nvcc itself knows where its toolkit is."""
    plan = subprocess.run([nvcc, "--dryrun", "-x", "cu", "-c", os.devnull], capture_output=True)
    top = Path(re.search(r"\bTOP=(.*)", plan.stderr.decode())[1]).resolve()
    return [str(top / name) for name in ("lib64", "lib") if (top / name).is_dir()]


class BuildWithCuda(build_ext):
    def build_extension(self, extension):
        nvcc = find_nvcc()
        if nvcc and compiles_a_kernel(nvcc):
            self.add_kernel(extension, nvcc)
        elif nvcc:
            print("warning: the test kernel failed. Not compiling with CUDA.", flush=True)
        super().build_extension(extension)

    def add_kernel(self, extension, nvcc):
        os.makedirs(self.build_temp, exist_ok=True)
        kernel = os.path.join(self.build_temp, "crop_gpu.o")
        flags = ["-O2", "-Xcompiler=-fPIC", *architecture_flags()]
        subprocess.run([nvcc, *flags, "-c", "csrc/crop_gpu.cu", "-o", kernel], check=True)
        extension.extra_objects.append(kernel)
        extension.define_macros.append(("WITH_CUDA", None))
        # The static runtime finds the driver by itself, so the module imports without one.
        extension.library_dirs += library_folders(nvcc)
        extension.libraries += ["cudart_static", "dl", "pthread", "rt"]


native = Extension(
    "crop_and_resize._native",
    sources=["csrc/module.cpp", "csrc/crop_cpu.cpp"],
    depends=["csrc/crop.h", "csrc/crop_gpu.cu"],
)

setup(ext_modules=[native], cmdclass={"build_ext": BuildWithCuda})
