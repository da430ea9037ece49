import pytest

from buildmedic.tools.compilers import find_compiler, identify_compiler


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        ("/usr/bin/aarch64-linux-gnu-g++-12", ("g++", "gcc", "c++", "aarch64-linux-gnu", "12")),
        ("x86_64-conda-linux-gnu-cc", ("cc", "gcc", "c", "x86_64-conda-linux-gnu", "")),
        ("gfortran", ("gfortran", "gcc", "fortran", "", "")),
        ("gcc48", ("gcc", "gcc", "c", "", "48")),
        ("mpicc", ("mpicc", "gcc", "c", "", "")),
        ("icx", ("icx", "clang", "c", "", "")),
        ("hipcc", ("hipcc", "clang", "hip", "", "")),
        (r"C:\CUDA\bin\nvcc.exe", ("nvcc", "nvcc", "cuda", "", "")),
        ("cl.exe", ("cl", "msvc", "c++", "", "")),
        ("clang-cl", ("clang-cl", "msvc", "c++", "", "")),
    ],
)
def test_a_compiler_is_known_by_name_and_in_a_command(program, expected):
    assert identify_compiler(program) == expected
    assert find_compiler(f"[1/2] ccache {program} -c a.c")[:3] == expected[:3]


@pytest.mark.parametrize("program", ["ld", "ccache", "gcc-ar", "clang-format", "tcl", "protoc"])
def test_other_programs_are_not_compilers(program):
    assert identify_compiler(program) is None
    assert find_compiler(f"{program} -o a a.cc b.o") is None
