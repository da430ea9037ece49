import datetime
import re

import pytest

from buildmedic.catalog.tables import (
    cuda_releases,
    glibc,
    python_modules,
    removed_apis,
    system_packages,
    torch_releases,
)
from buildmedic.catalog.tables.table_format import DATA, load_table

TABLES = sorted(path.stem for path in DATA.glob("*.txt"))
PACKAGE_TABLES = ("development", "runtime", "programs")


@pytest.mark.parametrize("name", TABLES)
def test_a_table_has_a_source_a_date_and_rows(name):
    assert load_table(name).source
    assert datetime.date.fromisoformat(load_table(name).date)
    assert load_table(name).rows


@pytest.mark.parametrize(
    ("name", "column"),
    [
        *((name, "provides") for name in PACKAGE_TABLES),
        ("modules", "modules"),
        ("removed-c", "names"),
        ("removed-python", "names"),
    ],
)
def test_no_name_has_two_rows(name, column):
    names = [word for row in load_table(name).rows for word in row[column].split()]
    assert sorted({word for word in names if names.count(word) > 1}) == []


@pytest.mark.parametrize("name", PACKAGE_TABLES)
def test_package_names_need_no_quoting_in_a_shell(name):
    for row in load_table(name).rows:
        for platform in system_packages.PLATFORMS:
            assert re.fullmatch(r"[\w.+@= -]*\??", row[platform].replace("{python}", "3"))


@pytest.mark.parametrize(
    ("kind", "name", "debian"),
    [
        ("header", "zlib.h", "zlib1g-dev"),
        ("header", "openssl/opensslv.h", "libssl-dev"),
        ("header", "/usr/include/ffi.h", "libffi-dev"),
        ("header", "boost\\python.hpp", "libboost-python-dev"),
        ("library", "-lsnappy", "libsnappy-dev"),
        ("library", "libz.a", "zlib1g-dev"),
        ("library", "boost_system", "libboost-all-dev"),
        ("runtime-library", "/usr/lib/libGL.so.1", "libgl1"),
        ("pkg-config", "cairo >= 1.15", "libcairo2-dev"),
        ("cmake-package", "OPENSSL", "libssl-dev"),
        ("program", "/usr/bin/x86_64-linux-gnu-g++", "g++"),
        ("program", "aarch64-linux-gnu-gcc", "g++-aarch64-linux-gnu"),
    ],
)
def test_a_name_is_found_as_tools_print_it(kind, name, debian):
    assert system_packages.find_provider(kind, name).on("debian") == system_packages.Package(
        debian, checked=True
    )


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("header", "third_party/zlib.h"),
        ("header", "z"),
        ("runtime-library", "libGL.so.7"),
        ("program", ""),
        ("font", "zlib.h"),
    ],
)
def test_an_unlisted_name_has_no_provider(kind, name):
    assert system_packages.find_provider(kind, name) is None


def test_names_that_were_not_found_in_an_index_are_marked():
    assert not system_packages.find_provider("header", "zlib.h").on("fedora").checked
    assert system_packages.find_provider("header", "zlib.h").on("conda").checked
    assert system_packages.find_provider("program", "yasm").on("conda") == system_packages.Package(
        "yasm", False
    )
    old = system_packages.find_provider("runtime-library", "libssl.so.1.1").on("debian")
    assert old == system_packages.Package("libssl1.1", checked=False)


def test_a_module_gives_its_distribution_and_an_unlisted_one_nothing():
    assert python_modules.find_distribution("google.protobuf.internal") == "protobuf"
    assert python_modules.find_distribution("setuptools_rust") == "setuptools-rust"
    assert python_modules.find_distribution("google") is None
    assert python_modules.find_distribution("nunpy") is None


def test_cuda_releases_answer_up_to_the_last_row():
    assert cuda_releases.find_release("12.1.105").newest_gcc == 12
    assert cuda_releases.first_for_gcc(13).version == "12.4"
    assert cuda_releases.releases_for(120)[0].version == "12.8"
    assert cuda_releases.releases_for(70)[-1].version == "12.9"
    assert cuda_releases.find_release("99.0") is cuda_releases.first_for_gcc(99) is None
    assert cuda_releases.find_release("") is None


@pytest.mark.parametrize(
    ("name", "architecture"),
    [
        ("NVIDIA A100-SXM4-80GB", 80),
        ("NVIDIA A10G", 86),
        ("NVIDIA RTX A4000", 86),
        ("NVIDIA RTX 4000 Ada Generation", 89),
        ("Quadro RTX 4000", 75),
        ("NVIDIA GeForce RTX 5070 Ti", 120),
        ("NVIDIA H100 80GB HBM3", 90),
        ("Tesla V100-PCIE-16GB", 70),
        ("GeForce GTX TITAN X", 52),
        ("TITAN X (Pascal)", 61),
        ("Quadro M4000", 52),
        ("Quadro M4000M", 50),
    ],
)
def test_a_gpu_name_gives_its_architecture(name, architecture):
    assert cuda_releases.find_gpu(name).architecture == architecture


def test_an_unlisted_gpu_is_unknown():
    assert cuda_releases.find_gpu("NVIDIA GeForce RTX 7090") is None


def test_torch_releases_answer_up_to_the_last_row():
    known = torch_releases.find_release("2.4.1+cu121")
    assert (known.torchvision, known.pythons[-1], known.cxx_standard) == ("0.19", "3.12", 17)
    assert torch_releases.find_release("1.10.2").version == "1.10"
    assert torch_releases.find_release("9.0") is None


def test_symbol_versions_compare_as_numbers():
    assert glibc.find_origin("GLIBCXX_3.4.9").gcc == "4.4"
    assert glibc.find_origin("CXXABI_1.3.13").gcc == "11"
    assert glibc.find_origin("GLIBC_2.32").distributions == ("Ubuntu 22.04", "Debian 12", "RHEL 9")
    assert glibc.find_origin("GLIBCXX_3.4.35") == glibc.Origin("16", ("Ubuntu 26.04",))
    assert glibc.find_origin("GLIBCXX_3.4.36") == glibc.Origin("16.2", ())


@pytest.mark.parametrize("name", ["GLIBC_2.99", "GLIBCXX_3.4.99", "GLIBC_PRIVATE", "ZLIB_1.2.9"])
def test_an_unlisted_symbol_version_is_unknown(name):
    assert glibc.find_origin(name) is None


def test_a_removed_module_takes_its_contents_along():
    assert removed_apis.find_removal("distutils.core.setup").release == "3.12"
    assert removed_apis.find_removal("distutils.msvccompiler").project == "setuptools"
    assert removed_apis.find_removal("THC/THCAtomics.cuh").project == "torch"
    assert removed_apis.find_removal("numpy.float64") is None
    assert removed_apis.find_removal("parser.h") is None
    assert removed_apis.find_removal("imp", project="NumPy") is None
