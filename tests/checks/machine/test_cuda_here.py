"""CUDA findings from the real nvcc, and the commands that fix them."""

import contextlib

import pytest

import buildmedic
from buildmedic.checks.machine.cuda_setup import diagnose_host_failure
from buildmedic.host.cuda_toolkits import Toolkit, try_kernel
from buildmedic.host.machine import Machine
from buildmedic.model import Situation
from support.machines import settings, tool

# One -gencode for each entry, as torch does it.
BY_LIST = """flags=; for a in $(echo "$TORCH_CUDA_ARCH_LIST" | tr ';' ' ' | tr -d .); do
a=${a%+PTX}; flags="$flags -gencode arch=compute_$a,code=sm_$a"; done; nvcc --dryrun $flags -c k.cu\n"""


@pytest.fixture
def world(world):
    world.use_cuda()
    world.write("k.cu", "__global__ void k() {}\n")
    world.write("build.sh", BY_LIST)
    return world


@pytest.mark.parametrize(
    ("asked", "kept"),
    [("3.0;3.5;8.6", "8.6"), ("8.0 3.0 9.0a", "8.0 9.0a"), ("8.0;8.6;99.0+PTX", "8.0;8.6+PTX")],
)
def test_every_rejected_architecture_goes_and_all_others_stay(world, asked, kept):
    world.env["TORCH_CUDA_ARCH_LIST"] = asked
    fix = world.explain("sh build.sh").fixes[0]
    assert (fix.mode, settings(fix)) == ("consent", {"TORCH_CUDA_ARCH_LIST": kept})
    assert world.passes(fix)


def test_a_script_that_looks_beside_a_launcher_gets_the_real_nvcc(world):
    script = "top=$(dirname $(dirname $(which nvcc))); [ -d $top/include ] && exit\n"
    world.write(
        "find.sh",
        script + 'echo "OSError: The CUDA include path could not be located in $top"; false',
    )
    assert world.passes(world.explain("sh find.sh").fixes[0])


def test_a_list_with_nothing_left_is_never_unset(world):
    world.env["TORCH_CUDA_ARCH_LIST"] = "3.0"
    fixes = world.explain("sh build.sh").fixes
    assert not [
        fix for fix in fixes if fix.mode == "automatic" and "TORCH_CUDA_ARCH_LIST" in settings(fix)
    ]


def test_dropping_this_machines_own_gpu_needs_consent(world):
    world.recorded_gpu(capability="3.0")
    world.env["TORCH_CUDA_ARCH_LIST"] = "3.0;8.6"
    fix = next(fix for fix in world.explain("sh build.sh").fixes if fix.steps)
    assert fix.mode == "consent"


def test_a_list_on_cmakes_command_line_is_subtracted_from(world):
    log = "nvcc fatal   : Unsupported gpu architecture 'compute_30'\n"
    report = world.explain_log(log, retry="cmake -B b '-DCMAKE_CUDA_ARCHITECTURES=30;80-real;86'")
    assert settings(report.findings[0].fixes[0]) == {
        "cmake": "-DCMAKE_CUDA_ARCHITECTURES=80-real;86"
    }


def test_an_architecture_that_this_nvcc_has_contradicts_the_log(world):
    report = world.explain_log("nvcc fatal   : Unsupported gpu architecture 'compute_86'\n")
    assert report.findings[0].values["here"] == "contradicted"


def test_a_stale_cuda_home_is_set_to_the_toolkit_behind_the_script_on_path(world):
    world.env["CUDA_HOME"] = "/usr/local/cuda-9.9"
    world.write(
        "Makefile", "all:\n\t$(CUDA_HOME)/bin/nvcc --version\n\ttest -d $(CUDA_HOME)/include\n"
    )
    finding = world.explain("make")
    assert "CUDA_HOME is /usr/local/cuda-9.9, which does not exist" in finding.summary
    assert world.passes(finding.fixes[0])


def test_a_toolkit_off_path_is_put_on_it(world):
    home = (
        world.sh("nvcc --dryrun -c k.cu 2>&1 | sed -n 's/^#. _HERE_=//p'")
        .stdout.strip()
        .removesuffix("/bin")
    )
    (world.bin / "nvcc").unlink()
    if world.sh("command -v nvcc").returncode == 0:
        pytest.skip("the distribution's own nvcc is always on PATH")
    (world.home / "cuda").symlink_to(home)
    world.write("Makefile", "all:\n\tnvcc --version\n")
    assert world.passes(world.explain("make").fixes[0])


def test_an_old_driver_is_confirmed_from_nvidia_smi(world):
    world.recorded_gpu(driver="450.80.02", cuda="11.0")
    log = "RuntimeError: CUDA error: CUDA driver version is insufficient for CUDA runtime version\n"
    assert "450.80.02 is too old" in world.explain_log(log).findings[0].summary


def test_a_list_that_leaves_out_the_gpu_gets_it_added(world):
    world.recorded_gpu()
    world.env["TORCH_CUDA_ARCH_LIST"] = "7.5;8.0"
    log = "RuntimeError: CUDA error: no kernel image is available for execution on the device\n"
    fix = world.explain_log(log).findings[0].fixes[0]
    assert settings(fix) == {"TORCH_CUDA_ARCH_LIST": "7.5;8.0;9.0"}


@pytest.mark.full
@pytest.mark.parametrize("command", ["nvcc -c k.cu", "sh -c 'nvcc -ccbin $CC -c k.cu'"])
def test_cuda_12_with_gcc_14_is_given_an_installed_compiler_that_works(world, command):
    world.env["PATH"] = f"{tool('cuda12', 'nvcc')}/bin:{tool('gcc14', 'gcc')}/bin:/usr/bin:/bin"
    world.env["CC"] = "gcc"
    finding = world.explain(command)
    assert finding.summary.startswith("CUDA 12.1 does not work with gcc 14")
    assert finding.fixes[0].confirmed
    assert world.passes(finding.fixes[0], then="test -s k.o")


@pytest.mark.parametrize(
    ("variable", "value", "codes", "kept"),
    [
        ("TORCH_CUDA_ARCH_LIST", "8.0;99.0+PTX", "sm_80 sm_990 compute_990", "8.0+PTX"),
        ("TORCH_CUDA_ARCH_LIST", "3.0;8.0;8.6+PTX", "sm_30 sm_80 sm_86 compute_86", "8.0;8.6+PTX"),
        ("CUDAARCHS", "30-real;80-real;86-virtual", "sm_30 sm_80 compute_86", "80-real;86-virtual"),
    ],
)
def test_the_log_and_the_machine_keep_the_same_list_and_ask_for_consent(
    world, variable, value, codes, kept
):
    flags = (f"-gencode=arch=compute_{code.split('_')[1]},code={code}" for code in codes.split())
    log = world.sh(f"set -x; nvcc --dryrun -c k.cu {' '.join(flags)}").stdout
    facts = {"builder": "cmake"} if variable == "CUDAARCHS" else {"uses_torch": "yes"}
    from_log = buildmedic.explain(text=log, facts=facts, exit_status=1)
    from_both = world.explain_log(log, **facts)
    world.env[variable] = value
    for report in (from_log, from_both, world.explain_log(log, **facts)):
        fix = next(fix for fix in report.findings[0].fixes if fix.steps)
        assert (fix.steps[0].value.rpartition("=")[2], fix.mode) == (kept, "consent")


@pytest.mark.parametrize(("conda", "package"), [(False, "g++-12"), (True, "gxx=12")])
def test_with_no_working_host_compiler_the_tables_name_one_to_install(world, conda, package):
    world.write("cuda/include/crt/host_config.h", "#if __GNUC__ > 12\n")
    home = world.project / "cuda"
    toolkit = Toolkit(home, world.script("old-nvcc", "exit 1"), (12, 1), home / "include")
    with contextlib.closing(Machine(world.project, world.env)) as machine:
        machine.situation = Situation(os="linux", distro="debian", conda=conda)
        trial = try_kernel(machine.scratch, toolkit)
        fix = diagnose_host_failure(toolkit, machine.compiler("c++"), trial, machine).fixes[-1]
    assert fix.summary.startswith("Install g++ 12 or older")
    assert fix.command.endswith(f" {package}")
    assert ("conda install" in fix.command) == conda
