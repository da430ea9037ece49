"""A flag arrives whatever the builder does with its environment, and no default is lost."""

import pytest

from support.builds import COMMON, outcomes, shown, toolset
from support.tools import need

OPTIMISED = {**COMMON, "main.c": "#define WANT_OPTIMISED\n" + COMMON["main.c"]}
LINK = "app: main.o count.o\n\t$(CC) $(LDFLAGS) $^ $(LDLIBS) -o $@\n"
CMAKE = "cmake_minimum_required(VERSION 3.13)\nproject(app C)\nadd_executable(app main.c count.c)\n"
NEEDS_17 = "#include <optional>\nint main() { std::optional<int> v = 42; return *v != 42; }\n"
ATOMIC = """
    #include <stdatomic.h>
    struct pair { long a, b, c; };
    _Atomic struct pair shared;
    int main(void) { struct pair p = {42, 0, 0}; shared = p; p = shared; return p.a != 42; }
"""


@pytest.mark.parametrize(
    "defaults",
    [
        "CFLAGS ?= -O2",
        "CFLAGS = -O2",
        "CFLAGS += -O2",
        "LEVEL = 2\nCFLAGS ?= -O$(LEVEL)",
        "%.o: %.c\n\tgcc -O2 -c $< -o $@",
    ],
)
def test_a_makefile_keeps_its_optimisation(project, defaults):
    project.write({**OPTIMISED, "Makefile": f"{LINK}{defaults}\n"})
    report = project.repair("make", product="./app")
    assert "-fcommon" in report.details["changes"][-1]["change"]


def test_a_compiler_on_a_relative_path_is_wrapped(project):
    project.write(
        {
            **COMMON,
            "tools/own-cc": f'#!/bin/sh\nexec {need("gcc")} "$@"\n',
            "build.sh": "$CC main.c count.c -o app\n",
        }
    )
    project.env["CC"] = "tools/own-cc"
    project.repair("sh", "build.sh", product="./app")


def test_the_users_own_flags_stay(project):
    project.write({**OPTIMISED, "Makefile": LINK}).env["CFLAGS"] = "-O1"
    report = project.repair("make", product="./app")
    assert report.details["command"] == "rm -f count.o main.o && CFLAGS='-O1 -fcommon' make"


def test_flags_on_the_command_line_are_extended_there(project):
    project.write({**OPTIMISED, "Makefile": LINK})
    report = project.repair("make", "CFLAGS=-O1", product="./app")
    assert report.details["command"].endswith("&& make 'CFLAGS=-O1 -fcommon'")


def test_a_scripts_default_stays(project):
    project.write({**OPTIMISED, "build.sh": "cc ${CFLAGS:--O2} main.c count.c -o app\n"})
    assert outcomes(project.repair("sh", "build.sh", product="./app")) == ["fixed"]


@pytest.mark.full
def test_configure_keeps_its_default(project):
    need("autoconf")
    project.write(
        {
            **OPTIMISED,
            "configure.ac": "AC_INIT([app],[1])\nAC_PROG_CC\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n",
            "Makefile.in": f"CFLAGS = @CFLAGS@\n{LINK}",
        }
    ).shell("autoconf")
    report = project.fix("sh", "-c", "./configure && make")
    project.shell("./app")
    assert "CFLAGS='-g -O2 -fcommon'" in report.details["command"]


def test_setuptools_keeps_its_optimisation(project):
    project.venv()
    setup = "from setuptools import *\nsetup(name='m', ext_modules=[Extension('m', ['main.c', 'count.c'])])"
    load = "import ctypes, glob, sys; sys.exit(ctypes.CDLL(glob.glob('./m.*so')[0]).main())"
    project.write({**OPTIMISED, "setup.py": setup, "load.py": load})
    project.repair("python", "setup.py", "build_ext", "-i", product="python load.py")


def test_objects_from_an_earlier_build_are_compiled_again(project):
    project.write({**COMMON, "Makefile": LINK}).shell("make", check=False)
    assert outcomes(project.fix("make")) == ["fixed"]
    project.shell("./app")


@pytest.mark.parametrize("build", ["make", "cmake -B . && cmake --build ."])
def test_the_printed_command_works_in_the_tree_that_the_failed_build_left(project, build):
    need(build.split()[0])
    more = {f"m{number}.c": "int count;" for number in range(7)}
    objects = " ".join(name.replace(".c", ".o") for name in more)
    makefile = f"{LINK}app: vendor.o {objects}\n"
    project.write({**COMMON, **more, "Makefile": makefile, "CMakeLists.txt": CMAKE})
    project.shell("echo 'int vendor;' | cc -xc -c - -o vendor.o && cp -a . ../untouched")
    report = project.fix("sh", "-c", build)
    assert "earlier objects again" in shown(report)
    project.shell("rm -r ./* && cp -a ../untouched/. .")
    assert project.shell(build, check=False).returncode
    project.shell(f"{report.details['command']} && ./app && test -e vendor.o")


def test_a_vendors_object_keeps_its_content_and_date(project):
    project.write({**COMMON, "v.c": "int vendor;", "Makefile": LINK + "app: vendor.o\n"})
    project.shell("cc -c v.c -o vendor.o && rm v.c && touch -d 2020-01-01 vendor.o")
    vendor = project / "vendor.o"
    before = vendor.read_bytes(), vendor.stat().st_mtime_ns
    project.fix("make")
    assert (vendor.read_bytes(), vendor.stat().st_mtime_ns) == before


def test_a_cmake_cache_takes_the_flag_and_keeps_its_options(project):
    need("cmake")
    project.write({**OPTIMISED, "CMakeLists.txt": CMAKE})
    project.shell("cmake -S . -B build -DCMAKE_C_FLAGS=-O2")
    report = project.repair("cmake", "--build", "build", product="build/app")
    assert "cmake '-DCMAKE_C_FLAGS=-O2 -fcommon' build &&" in report.details["command"]


def test_a_static_library_becomes_position_independent(project):
    need("ninja")
    project.write(
        {
            "helper.c": "int total = 40; int bump(void) { return total += 2; }",
            "ops.c": "int bump(void); int answer(void) { return bump(); }",
            "main.c": "int answer(void); int main(void) { return answer() != 42; }",
            "CMakeLists.txt": """
                cmake_minimum_required(VERSION 3.13)
                project(ops C)
                add_library(helper STATIC helper.c)
                add_library(ops SHARED ops.c)
                target_link_libraries(ops PRIVATE helper)
                add_executable(app main.c)
                target_link_libraries(app ops)
            """,
        }
    )
    build = "cmake -S . -B build -G Ninja && cmake --build build"
    assert outcomes(project.repair("sh", "-c", build, product="build/app")) == ["fixed"]


@pytest.mark.parametrize(
    "recipe", ["g++ -std=c++11 $(CXXFLAGS) $< -o $@", "g++ $(CXXFLAGS) -std=c++11 $< -o $@"]
)
def test_the_cxx_standard_is_raised(project, recipe):
    project.write({"main.cc": NEEDS_17, "Makefile": f"app: main.cc\n\t{recipe}\n"})
    project.repair("make", product="./app")


def test_a_standard_in_the_users_flags_is_overridden(project):
    project.write({"main.cc": NEEDS_17, "build.sh": "g++ $CXXFLAGS main.cc -o app"})
    project.env["CXXFLAGS"] = "-O1 -std=c++11"
    report = project.repair("sh", "build.sh", product="./app")
    assert "-O1 -std=c++11 -std=c++17" in report.details["command"]


@pytest.mark.parametrize("configured", [pytest.param(False, marks=pytest.mark.full), True])
def test_a_standard_that_cmakelists_fixes_is_raised(project, configured):
    need("cmake")
    lists = "cmake_minimum_required(VERSION 3.13)\nproject(a CXX)\nset(CMAKE_CXX_STANDARD 11)\nadd_executable(app main.cc)\n"
    project.write({"main.cc": NEEDS_17, "CMakeLists.txt": lists})
    project.shell("cmake -B build" if configured else "true")
    project.repair("sh", "-c", "cmake -S . -B build && cmake --build build", product="build/app")


@pytest.mark.parametrize(
    "link", ["$(CC) $(LDFLAGS) $^", "$(CC) $^ $(LDLIBS)", "cc -Wl,--as-needed $^"]
)
def test_libatomic_is_linked_wherever_the_flags_stand(project, link):
    project.write({"main.c": ATOMIC, "Makefile": f"app: main.o\n\t{link} -o $@\n"})
    report = project.repair("make", product="./app")
    assert "-latomic" in report.details["changes"][-1]["change"]


def test_only_the_warnings_that_fail_are_demoted(project):
    project.write(
        {
            "main.c": "static int unused(void) { return 1; }\nint main(void) { int spare; return 0; }",
            "Makefile": "app: main.c\n\t$(CC) -Wall -Werror $(CFLAGS) $< -o $@\n",
        }
    )
    command = project.repair("make", product="./app").details["command"]
    assert "-Wno-error=unused-variable" in command
    assert "-Wno-error=unused-function" in command


@pytest.mark.full
def test_gcc_14s_new_errors_are_warnings_again(project):
    project.env["CC"] = str(toolset("gcc14") / "gcc")
    project.write(
        {
            "app.c": "int main(void) { long n = 42; int *p = &n; return abs(*p) != 42; }",
            "Makefile": "app: app.c\n",
        }
    )
    project.repair("make", product="./app")


@pytest.mark.full
@pytest.mark.parametrize("clean", ["rm -rf build; ", ""])
def test_cmake_4_accepts_an_old_project(project, clean):
    project.on_path(toolset("cmake4"))
    lists = "cmake_minimum_required(VERSION 2.8.12)\nproject(old C)\nadd_executable(app main.c)\n"
    project.write({"main.c": "int main(void) { return 0; }", "CMakeLists.txt": lists})
    build = f"{clean}cmake -S . -B build && cmake --build build"
    report = project.repair("sh", "-c", build, product="build/app")
    assert "CMAKE_POLICY_VERSION_MINIMUM=3.5 sh" in report.details["command"]


def test_the_printed_command_remakes_an_archive_that_has_no_objects(project):
    rules = "app: main.o count.o libv.a\n\t$(CC) $^ -o $@\n"
    rules += "libv.a: v.c\n\t$(CC) $(CFLAGS) -c v.c && ar rcs $@ v.o && rm v.o\n"
    project.write({**COMMON, "Makefile": rules, "v.c": "int v;"}).shell("make libv.a")
    project.repair("make", product="./app && nm libv.a | grep ' C v'")
