"""What the loader cannot find, or finds in the wrong place."""

import pytest

import buildmedic
from support.installs import cause, healthy, write

SOLVE = "int solve(void) { return 42; }"
CALLS_SOLVE = {"code": "int solve(void);", "value": "solve()"}
RUNPATH = "-Wl,--enable-new-dtags,-rpath,$ORIGIN/../grid.libs"


def versioned(box, path, *versions):
    script = "".join(f"{v} {{ {'global: solve;' * (v == versions[-1])} }};" for v in versions)
    return box.library(path, SOLVE, f"-Wl,--version-script={write(box.root / 'map', script)}")


@pytest.mark.parametrize(
    ("folder", "variable"),
    [
        ("SITE/nvidia/cublas/lib", None),
        ("SITE/torch/lib", None),
        ("conda/lib", "CONDA_PREFIX"),
        ("cuda/lib64", "CUDA_HOME"),
    ],
)
def test_a_library_that_lies_off_the_path(box, tmp_path_factory, folder, variable):
    far = tmp_path_factory.mktemp("far") / "a/b/c"
    folder = far / folder.replace("SITE", str(box.site))
    library = box.library(folder / "libsolver.so.1", SOLVE)
    box.install(library, "-Wl,--enable-new-dtags,-rpath,/nowhere/lib", **CALLS_SOLVE)
    report = box.imports(**({variable: folder.parent} if variable else {}))
    fix = cause(report, "shared-library-missing", library, "RUNPATH /nowhere/lib").fixes[0]
    assert fix.confirmed
    assert box.works_after(fix.command)


def test_a_wrapper_that_finds_no_library_names_it(box):
    write(box.site / "sound.py", "raise OSError('PortAudio library not found')")
    report = buildmedic.imports("sound", python=box.python)
    assert report.findings[0].missing == ("runtime-library", "libportaudio.so.2")


def test_libraries_missing_at_three_depths_get_one_fix(box):
    third = box.library(box.site / "nvidia/c/lib/libc3.so.1", "int c(void) { return 42; }")
    second = box.library(
        box.site / "nvidia/b/lib/libb2.so.1", "int c(); int b() { return c(); }", third
    )
    first = box.library(
        box.site / "grid.libs/libsolver.so.1", "int b(); int solve() { return b(); }", second
    )
    box.install(first, RUNPATH, **CALLS_SOLVE)
    found = cause(box.imports(), "shared-library-missing", "libsolver.so.1 > libb2.so.1")
    assert box.works_after(found.fixes[0].command)


def test_importing_torch_first_is_tried(box):
    library = box.library(box.site / "torch/lib/libc10.so", SOLVE)
    write(box.site / "torch/__init__.py", f"import ctypes\nctypes.CDLL({str(library)!r})\n")
    box.install(library, **CALLS_SOLVE)
    assert cause(box.imports(), "shared-library-missing", "Import torch first").fixes[0].confirmed


def test_a_copy_that_does_not_help_is_not_called_a_fix(box):
    library = box.library(box.site / "vendor/libsolver.so.1", SOLVE)
    box.install(library, **CALLS_SOLVE)
    box.library(library, "int other;")
    found = cause(box.imports(), "shared-library-missing", "still fails")
    assert not any(fix.confirmed for fix in found.fixes)


def test_only_another_major_version_is_here(box):
    wanted = box.library(box.root / "libsolver.so.11", SOLVE)
    box.install(wanted, **CALLS_SOLVE)
    wanted.unlink()
    other = box.library(box.site / "nvidia/solver/lib/libsolver.so.12", SOLVE)
    cause(box.imports(), "shared-library-missing", other, "Rebuild")


def test_a_stub_is_never_offered_for_the_driver(box):
    stub = box.library(box.root / "cuda/lib64/stubs/libcuda.so.7", SOLVE)
    box.install(stub, **CALLS_SOLVE)
    found = cause(box.imports(CUDA_HOME=box.root / "cuda"), "shared-library-missing", "driver")
    assert not any("stubs" in (fix.command or "") for fix in found.fixes)


def test_a_library_loaded_through_ctypes(box):
    needed = box.library(box.site / "vendor/libsolver.so.1", SOLVE)
    library = box.library(
        box.package / "libgrid.so", "int solve(); int f() { return solve(); }", needed
    )
    write(box.package / "__init__.py", f"import ctypes\nctypes.CDLL({str(library)!r})\n")
    assert cause(box.imports(), "shared-library-missing", "libgrid.so", needed).fixes[0].confirmed


def test_the_cause_under_a_page_of_advice(box):
    init = "try:\n    from . import _core\nexcept ImportError:\n    raise RuntimeError('Please reinstall')\n"
    library = box.library(box.root / "libsolver.so.1", SOLVE)
    box.install(library, init=init, **CALLS_SOLVE)
    library.unlink()
    cause(box.imports(), "shared-library-missing", "libsolver.so.1")


def test_a_damaged_dependency(box):
    library = box.library(box.site / "grid.libs/libsolver.so.1", SOLVE)
    box.install(library, RUNPATH, **CALLS_SOLVE)
    library.write_bytes(library.read_bytes()[:5000])
    cause(box.imports(), "binary-damaged", "libsolver.so.1 is truncated")


def test_a_dependency_of_another_architecture(box):
    library = box.library(box.site / "grid.libs/libsolver.so.1", SOLVE)
    box.install(library, RUNPATH, **CALLS_SOLVE)
    data = library.read_bytes()
    library.write_bytes(data[:18] + (243).to_bytes(2, "little") + data[20:])
    cause(box.imports(), "wrong-architecture", "riscv64")


@pytest.mark.parametrize("variable", ["LD_LIBRARY_PATH", "LD_PRELOAD"])
def test_the_environment_supplies_an_older_copy(box, variable):
    good = box.library(box.site / "grid.libs/libsolver.so.1", SOLVE)
    old = box.library(box.root / "sdk/libsolver.so.1", "int older;")
    box.install(good, RUNPATH, **CALLS_SOLVE)
    setting = {variable: old if variable == "LD_PRELOAD" else old.parent}
    found = cause(box.imports(**setting), "wrong-library-copy", good, f"{old} (from {variable})")
    assert box.works_after(found.fixes[0].command, **setting)


def test_an_earlier_import_loaded_an_older_copy(box):
    good = box.library(box.site / "grid.libs/libsolver.so.1", SOLVE)
    old = box.library(box.site / "plot/libsolver.so.1", "int older;")
    box.install(old, "-Wl,-rpath,$ORIGIN", folder=box.site / "plot")
    box.install(good, RUNPATH, init="import plot\nfrom ._core import answer\n", **CALLS_SOLVE)
    found = cause(box.imports(), "wrong-library-copy", "already loaded by plot", old, good)
    assert found.fixes[0].confirmed


def test_an_rpath_beats_the_environment_and_all_is_well(box):
    good = box.library(box.site / "grid.libs/libsolver.so.1", SOLVE)
    old = box.library(box.root / "sdk/libsolver.so.1", "int older;")
    box.install(good, RUNPATH.replace("enable", "disable"), **CALLS_SOLVE)
    healthy(box.imports(LD_LIBRARY_PATH=old.parent))


def test_a_missing_version_is_compared_as_a_number(box):
    library = versioned(box, box.site / "grid.libs/libsolver.so.1", "SOLVER_1.11")
    box.install(library, RUNPATH, **CALLS_SOLVE)
    versioned(box, library, "SOLVER_1.10", "SOLVER_1.9")
    cause(box.imports(), "symbol-version-missing", "needs SOLVER_1.11", "here is SOLVER_1.10")


def test_a_missing_version_that_another_copy_has(box):
    good = versioned(box, box.root / "gcc/lib64/libsolver.so.1", "SOLVER_1.0", "SOLVER_2.0")
    old = versioned(box, box.root / "env/lib/libsolver.so.1", "SOLVER_1.0")
    box.install(good, f"-Wl,--disable-new-dtags,-rpath,{old.parent}", **CALLS_SOLVE)
    found = cause(box.imports(), "wrong-library-copy", "SOLVER_2.0", "SOLVER_1.0", old, good)
    assert box.works_after(found.fixes[0].command)


def test_static_tls(box):
    source = "__thread char block[100000]; int solve(void) { return block[0] + 42; }"
    library = box.library(box.site / "grid.libs/libomp.so.1", source, "-ftls-model=initial-exec")
    box.install(library, RUNPATH, **CALLS_SOLVE)
    assert box.works_after(cause(box.imports(), "static-tls-exhausted").fixes[0].command)


def test_a_bundled_library_that_was_deleted(box):
    library = box.library(box.site / "grid.libs/libsolver-1a2b3c4d.so.1", SOLVE)
    box.install(library, RUNPATH, **CALLS_SOLVE)
    box.register(tops=("grid", "grid.libs"))
    library.unlink()
    cause(box.imports(), "shared-library-missing", "RECORD", "--force-reinstall")


def test_the_symbols_behind_a_missing_version_are_demangled(box):
    source = "int solve(int) { return 42; }"
    script = write(box.root / "v.map", "SOLVER_2 { global: *; };")
    path, option = box.site / "grid.libs/libsolver.so.1", f"-Wl,--version-script={script}"
    library = box.library(path, source, option, language="c++")
    box.install(library, RUNPATH, code="int solve(int);", value="solve(1)", language="c++")
    write(script, "SOLVER_1 { global: *; };")
    box.library(path, source, option, language="c++")
    cause(box.imports(), "symbol-version-missing", "SOLVER_2 for solve(int)")
