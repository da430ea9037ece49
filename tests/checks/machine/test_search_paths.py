"""Real builds that fail for something off a search path; the command that is shown must cure them."""

import os
import shutil

import pytest

from support.machines import settings
from support.tools import need

BUILD = "gcc main.c -lquux -o app"


@pytest.mark.parametrize(
    "place",
    ["home/.local", "home/opt/quux-1.2", "work/deps", "work/project/vendor/quux", "home/opt/é x"],
)
def test_a_header_off_the_path_is_found_with_its_library(world, place):
    world.library(world.root / place)
    finding = world.explain(BUILD)
    assert (
        finding.summary
        == f"quux.h is in {world.root / place}/include, which is not on the include path"
    )
    assert finding.fixes[0].mode == "automatic"
    assert world.passes(finding.fixes[0], then="./app")


@pytest.mark.parametrize("variable", ["CONDA_PREFIX", "QUUX_HOME", "Quux_ROOT", "PATH"])
def test_a_prefix_that_the_environment_names_beats_one_that_lies_around(world, variable):
    world.library(world.home / "opt/old", level=1)
    world.library(world.root / "far/away", shared=False)
    (world.root / "far/away/bin").mkdir()
    named = f"{world.root}/far/away"
    world.env[variable] = f"{named}/bin:{world.env['PATH']}" if variable == "PATH" else named
    finding = world.explain(BUILD)
    assert world.passes(finding.fixes[0], then="./app")
    assert "opt/old" in finding.fixes[1].summary
    assert bool(finding.fixes[1].steps) == (variable != "CONDA_PREFIX")


def test_a_header_in_a_folder_below_include_is_found(world):
    world.write(world.home / ".local/include/quux3/Quux/Dense", "")
    world.write("main.c", "#include <Quux/Dense>\nint main(void) { return 0; }\n")
    assert world.passes(world.explain("gcc main.c").fixes[0])


def test_pips_nvidia_folders_are_searched_but_not_another_packages_private_copy(world):
    python, site = world.venv()
    world.write(site / "nvidia/cudnn/include/cudnn_quux.h")
    world.write(site / "other/include/quux.h")
    world.write("a.c", "#include <cudnn_quux.h>\n")
    world.write("b.c", "#include <quux.h>\n")
    assert world.passes(world.explain("gcc -c a.c", python).fixes[0])
    assert world.explain("gcc -c b.c", python).values["here"] == "confirmed"


def test_nvidias_libraries_get_the_names_that_the_linker_wants(world):
    python, site = world.venv()
    _, other = world.venv(world.root / "other")
    world.write(site / "more.pth", f"{other}\n")
    world.env["BUILDMEDIC_STATE"] = str(world.root / "state")
    for name in ("cuquux", "cuquuz"):
        source = world.write(f"{name}.c", f"int {name}(void) {{ return 0; }}\n")
        library = world.write(other / f"nvidia/cu13/lib/lib{name}.so.12")
        world.sh(f"gcc -shared {source} -Wl,-soname,{library.name} -o {library}", check=True)
    world.write("main.c", "int cuquux(), cuquuz();\nint main() { return cuquux() + cuquuz(); }\n")
    fix = world.explain("gcc main.c -lcuquux -lcuquuz", python).fixes[0]
    assert not (world.root / "state").exists()
    assert world.passes(fix, then="./a.out")


@pytest.mark.parametrize("header", ["config.h", "io.h", "../../../home/.local/include/config.h"])
def test_a_namesake_is_not_offered(world, header):
    world.write(world.home / ".local/include/config.h")
    report = world.explain_log(f"a.c:1:10: fatal error: {header}: No such file or directory\n")
    assert not [fix for fix in report.findings[0].fixes if "CPATH" in settings(fix)]


def test_an_absent_header_gets_this_distributions_command(world):
    if not shutil.which("apt-get") or os.path.exists("/usr/include/proj.h"):
        pytest.skip("needs a Debian without PROJ")
    finding = world.explain_log(
        "a.c:1:10: fatal error: proj.h: No such file or directory\n"
    ).findings[0]
    assert finding.values["here"] == "confirmed"
    assert finding.fixes[0].command == "apt-get install libproj-dev"
    assert "Fedora" not in finding.fixes[0].summary


def test_a_header_that_is_on_the_path_contradicts_the_log_and_nothing_is_applied(world):
    world.library(world.home / ".local")
    world.env["CPATH"] = str(world.home / ".local/include")
    finding = world.explain_log(
        "a.c:1:10: fatal error: quux.h: No such file or directory\n"
    ).findings[0]
    assert finding.values["here"] == "contradicted"
    assert "another machine" in finding.evidence[1].text
    assert not any(fix.steps for fix in finding.fixes)


def test_a_cross_compile_is_not_contradicted_by_the_native_headers(world):
    log = "aarch64-linux-gnu-gcc -c a.c -o a.o\na.c:1:10: fatal error: elf.h: No such file or directory\n"
    assert world.explain_log(log).findings[0].values["here"] == "noted"


def test_a_log_from_another_system_is_left_alone(world):
    report = world.explain_log("a.c:1:10: fatal error: 'elf.h' file not found\n", os="macos")
    assert "here" not in report.findings[0].values
    assert "macos" in report.gaps[-1]


def test_a_library_off_the_path_links_and_then_loads(world):
    world.library(world.home / "opt/quux")
    finding = world.explain(f"gcc -I{world.home}/opt/quux/include main.c -lquux -o app")
    assert "libquux.so is in" in finding.summary
    assert world.passes(finding.fixes[0], then="./app")


def test_a_library_of_another_architecture_is_not_offered(world):
    world.library(world.home / "opt/quux")
    library = world.home / "opt/quux/lib/libquux.so"
    data = bytearray(library.read_bytes())
    data[18] = 21 if data[18] != 21 else 62
    library.write_bytes(data)
    finding = world.explain(f"gcc -I{world.home}/opt/quux/include main.c -lquux")
    assert "another architecture" in finding.evidence[1].text


def test_a_library_without_its_development_link_is_told_apart(world):
    world.library(world.home / ".local")
    (world.home / ".local/lib/libquux.so").rename(world.home / ".local/lib/libquux.so.1")
    assert (
        "runtime files" in world.explain(f"gcc -I{world.home}/.local/include main.c -lquux").summary
    )


def test_a_shared_library_that_lies_elsewhere_is_put_on_the_loaders_path(world):
    prefix = world.home / "opt/quux"
    world.library(prefix)
    world.library(world.home / ".local/lib/stubs", level=0)
    (world.home / ".local/lib/stubs/lib/libquux.so").rename(
        world.home / ".local/lib/stubs/libquux.so"
    )
    world.sh(f"gcc -I{prefix}/include -L{prefix}/lib main.c -lquux -o app", check=True)
    assert world.passes(world.explain("./app").fixes[0])


def pc_file(world, prefix, version="1.0", name="quux", requires=""):
    text = f"Name: {name}\nDescription: x\nVersion: {version}\nRequires: {requires}\nCflags: -I{prefix}/include\nLibs: -L{prefix}/lib -lquux\n"
    world.write(prefix / f"lib/pkgconfig/{name}.pc", text)


def test_a_pkg_config_file_of_a_version_that_suits_is_chosen(world):
    need("pkg-config")
    for prefix, version, level in (
        (world.home / ".local", "1.9", 1),
        (world.home / "opt/q", "1.10", 42),
    ):
        world.library(prefix, level=level)
        pc_file(world, prefix, version)
    world.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.10)\nproject(p NONE)\nfind_package(PkgConfig)\npkg_check_modules(Q REQUIRED quux>=1.10)\n",
    )
    finding = world.explain(f"{need('cmake')} -B build")
    assert settings(finding.fixes[0])["PKG_CONFIG_PATH"] == f"{world.home}/opt/q/lib/pkgconfig"
    world.apply(finding.fixes[0])
    assert world.sh("gcc main.c $(pkg-config --cflags --libs quux) -o app && ./app").returncode == 0


def test_a_pkg_config_file_whose_requirement_is_off_the_path_is_not_called_present(world):
    pc_file(world, world.root / "a", requires="inner >= 1")
    pc_file(world, world.home / ".local", name="inner")
    world.env["PKG_CONFIG_PATH"] = f"{world.root}/a/lib/pkgconfig"
    finding = world.explain_log(
        "configure: error: Package requirements (quux) were not met:\n\nNo package 'quux' found\n"
    ).findings[0]
    assert finding.summary.startswith("inner.pc is in")


def test_a_cmake_package_is_found_by_its_config_file(world):
    world.write(world.home / "opt/q/lib/cmake/Quux-2/QuuxConfig.cmake")
    world.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.10)\nproject(p NONE)\nfind_package(Quux REQUIRED)\n",
    )
    assert world.passes(world.explain(f"{need('cmake')} -B build").fixes[0])


def test_a_cmake_find_module_is_given_the_prefix_of_its_parts(world):
    world.library(world.home / "opt/q")
    world.write(
        "FindQuux.cmake",
        "find_library(QUUX_LIBRARY quux)\ninclude(FindPackageHandleStandardArgs)\nfind_package_handle_standard_args(Quux DEFAULT_MSG QUUX_LIBRARY)\n",
    )
    world.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.10)\nproject(p C)\nset(CMAKE_MODULE_PATH ${CMAKE_SOURCE_DIR})\nfind_package(Quux REQUIRED)\n",
    )
    assert world.passes(world.explain(f"{need('cmake')} -B build").fixes[0])


def test_a_program_off_path_is_found_but_not_run_and_does_not_displace_the_compiler(world):
    world.script(world.home / "opt/q/bin/quuxgen", f"touch {world.root}/ran")
    world.script(world.home / "opt/q/bin/gcc", "exit 1")
    world.write("Makefile", "all:\n\tquuxgen\n\tgcc --version\n")
    finding = world.explain("make")
    assert not (world.root / "ran").exists()
    assert world.passes(finding.fixes[0])


def test_a_stale_cc_is_replaced_by_an_installed_compiler(world):
    world.env["CC"] = "gcc-3"
    world.write("main.c", "int main(void) { return 0; }\n")
    finding = world.explain("make main")
    assert world.passes(finding.fixes[0], then="./main")


def test_nothing_that_a_log_names_is_run(world):
    trap = world.script(world.project / "tools/gcc", f"touch {world.root}/ran")
    world.write("main.c", "int f(void); int main(void) { return f(); }\n")
    world.sh("gcc -c main.c", check=True)
    log = f"{trap} -fplugin={trap} -B{trap.parent} main.o -o app\n" + world.sh("gcc main.o").stdout
    log += f"{trap} -c a.c\na.c:1:10: fatal error: $(touch {world.root}/ran).h: No such file or directory\n"
    assert world.explain_log(log).findings[0].values["here"] == "confirmed"
    assert not (world.root / "ran").exists()


@pytest.mark.parametrize("call", ["find_library(Q quux REQUIRED)", "find_path(Q quux.h REQUIRED)"])
def test_a_file_that_cmake_looked_for_by_name(world, call):
    world.library(world.home / "opt/q")
    world.write(
        "CMakeLists.txt",
        f"cmake_minimum_required(VERSION 3.18)\nproject(p NONE)\nset(CMAKE_FIND_LIBRARY_PREFIXES lib)\nset(CMAKE_FIND_LIBRARY_SUFFIXES .so)\n{call}\n",
    )
    assert world.passes(world.explain(f"{need('cmake')} -B build").fixes[0])


def test_a_header_that_is_missing_because_pkg_config_failed_gets_pkg_configs_path(world):
    need("pkg-config")
    world.library(world.home / "opt/q")
    pc_file(world, world.home / "opt/q")
    world.write("Makefile", "all:\n\tgcc main.c `pkg-config --cflags --libs quux` -o app\n")
    assert world.passes(world.explain("make").fixes[0], then="./app")


def test_a_library_that_configure_only_names(world):
    world.library(world.home / "opt/q")
    fix = (
        world.explain_log(
            "checking for quux_level in -lquux... no\nconfigure: error: libquux is required\n"
        )
        .findings[0]
        .fixes[0]
    )
    world.apply(fix)
    assert world.sh(f"{BUILD} && ./app").returncode == 0


def test_a_compiler_that_configure_gave_up_on_is_tried_again(world):
    world.env["CFLAGS"] = "-O2 -march=nonesuch"
    finding = world.explain_log(
        "configure: error: C compiler cannot create executables\n"
    ).findings[0]
    assert finding.summary.startswith("-march=nonesuch in CFLAGS")


def test_a_copy_with_the_missing_symbol_version_is_found(world):
    world.write("q.c", "int quux(void) { return 0; }\n")
    world.write("main.c", "int quux(void); int main(void) { return quux(); }\n")
    for folder, version in (("old", "QUUX_1"), ("new", "QUUX_2")):
        world.write(f"{folder}/lib/map", f"{version} {{ global: quux; }};\n")
        world.sh(
            f"gcc -shared -fPIC q.c -Wl,-soname,libquux.so,--version-script,{folder}/lib/map -o {folder}/lib/libquux.so",
            check=True,
        )
    world.sh(f"gcc main.c -Lnew/lib -lquux -Wl,-rpath,{world.project}/old/lib -o app", check=True)
    assert world.passes(world.explain("./app").fixes[0])


def test_the_compilers_own_limits_h_does_not_stand_for_the_c_librarys(world):
    own = world.sh("gcc -print-file-name=include").stdout.strip()
    world.script("gcc", f'exec {need("gcc")} -nostdinc -isystem {own} -idirafter {world.home} "$@"')
    world.env["CC"] = "gcc"
    world.write("a.c", "#include <limits.h>\n")
    assert "but this machine has it" not in world.explain("gcc -c a.c").summary


@pytest.mark.parametrize(("python", "links"), [("2.7", True), ("3.12", False)])
def test_an_old_distutils_is_told_to_link_with_the_other_compiler_too(world, python, links):
    world.env["CC"] = "gcc-0"
    log = f"Using pip 20.3.4 from /v/pip (python {python})\nunable to execute 'gcc-0': No such file or directory\n"
    chosen = settings(world.explain_log(log).findings[0].fixes[0])
    assert chosen.get("LDSHARED") == (f"{chosen['CC']} -shared" if links else None)
