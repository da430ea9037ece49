"""A compiler is killed whenever too many run at once, as the kernel would kill it."""

import re

import pytest

from support.builds import outcomes
from support.tools import need

PARTS = range(1, 6)
SOURCES = {f"part{n}.c": f"int part{n}(void) {{ return {n}; }}\n" for n in PARTS} | {
    "main.c": "int part1(void), part5(void);\nint main(void) { return part1() + part5() != 6; }\n"
}
OBJECTS = " ".join(name.replace(".c", ".o") for name in SOURCES)
MAKEFILE = f"app: {OBJECTS}\n\tcc $^ -o $@\n%.o: %.c\n\tcc -B box/ -c $< -o $@\n"
NINJA = (
    "rule cc\n  command = cc -B box/ -c $in -o $out\nrule link\n  command = cc $in -o $out\n"
    + "".join(f"build {name[:-1]}o: cc {name}\n" for name in SOURCES)
    + f"build app: link {OBJECTS}\n"
)


def gate(project, room, program):
    """A script that runs `program`, unless `room` copies of it are running already."""
    slots = " ".join(f"'{project.base}/slot{n}'" for n in range(room))
    return f"""
        #!/bin/sh
        for slot in {slots}; do
          exec 9> "$slot"
          if flock -n 9; then sleep 0.2; exec {program} "$@"; fi
        done
        kill -9 $$
    """


def cramped(project, room, files):
    compiler = project.shell("cc -print-prog-name=cc1").stdout.strip()
    return project.write({**SOURCES, "box/cc1": gate(project, room, compiler), **files})


@pytest.mark.parametrize("jobs", [["-j8"], ["-j", "8"], ["--jobs=8"], ["-j"]])
def test_makes_own_option_is_lowered(project, jobs):
    cramped(project, 1, {"Makefile": MAKEFILE + ".NOTINTERMEDIATE:\n"})
    report = project.fix("make", "-B", *jobs)
    project.shell("./app")
    assert re.fullmatch(r"make -B (-j ?|--jobs=)1", report.details["command"])


def test_makeflags_keeps_its_other_options(project):
    cramped(project, 1, {"Makefile": MAKEFILE}).env["MAKEFLAGS"] = "-B -j8 -s"
    command = project.repair("make", product="./app").details["command"]
    assert re.fullmatch(r"MAKEFLAGS='-B -j1 +-s' make", command)


def test_torchs_variable_steps_down_as_far_as_one(project):
    script = 'rm -f *.o; make -j"${MAX_JOBS:-4}"'
    cramped(project, 1, {"Makefile": MAKEFILE, "build.sh": script}).env["MAX_JOBS"] = "8"
    report = project.repair("sh", "build.sh", product="./app")
    assert report.details["command"] == "MAX_JOBS=1 sh build.sh"
    assert set(outcomes(report)[:-1]) <= {"unchanged"}


def test_a_scripts_own_variable_is_found(project):
    cramped(project, 1, {"Makefile": MAKEFILE, "build.sh": 'rm -f *.o; make -j"${JOBS:-6}"'})
    assert project.repair("sh", "build.sh", product="./app").details["command"].startswith("JOBS=1")


def test_a_count_that_a_script_fixes_is_overridden(project):
    cramped(project, 1, {"Makefile": MAKEFILE, "build.sh": "rm -f *.o; make -j6"})
    project.repair("sh", "build.sh", product="./app")


@pytest.mark.parametrize("command", [["ninja"], ["sh", "-c", "rm -f *.o; ninja"]])
def test_ninjas_default_is_lowered(project, command):
    need("ninja")
    cramped(project, 1, {"build.ninja": NINJA}).repair(*command, product="./app")


def test_cmakes_level_is_lowered(project):
    need("ninja")
    lists = f"""
        cmake_minimum_required(VERSION 3.13)
        project(app C)
        add_executable(app {" ".join(SOURCES)})
        target_compile_options(app PRIVATE -B{project.root}/box/)
    """
    cramped(project, 1, {"CMakeLists.txt": lists}).shell("cmake -S . -B build -G Ninja")
    report = project.fix("cmake", "--build", "build", "--clean-first")
    project.shell("build/app")
    assert report.details["command"].startswith("CMAKE_BUILD_PARALLEL_LEVEL=1 ")


@pytest.mark.full
def test_cargos_jobs_are_lowered(project):
    need("cargo")
    package = '[package]\nname = "{}"\nversion = "0.1.0"\nedition = "2021"\n'.format
    uses = "".join(f'p{n} = {{ path = "p{n}" }}\n' for n in PARTS)
    project.write({f"p{n}/Cargo.toml": package(f"p{n}") for n in PARTS})
    project.write({f"p{n}/src/lib.rs": f"pub const N: i32 = {n};" for n in PARTS})
    project.write(
        {
            "Cargo.toml": f"{package('app')}[dependencies]\n{uses}",
            "src/main.rs": "fn main() { assert_eq!(p1::N + p5::N, 6); }",
            "gate": gate(project, 1, ""),
        }
    )
    project.env |= {"RUSTC_WRAPPER": str(project / "gate"), "CARGO_BUILD_JOBS": "6"}
    report = project.repair("cargo", "build", "--offline", product="target/debug/app")
    assert report.details["command"] == "CARGO_BUILD_JOBS=1 cargo build --offline"


@pytest.mark.full
@pytest.mark.parametrize("in_script", [False, True])
def test_bazels_jobs_are_lowered(project, in_script):
    need("bazel")
    rules = "".join(
        f'genrule(name = "p{n}", srcs = ["part{n}.c"], outs = ["part{n}.o"], local = True,\n'
        f'        cmd = "cc -B {project.root}/box/ -c $< -o $@")\n'
        for n in PARTS
    )
    rules += (
        f'genrule(name = "link", srcs = ["main.c"] + {[f":p{n}" for n in PARTS]}, outs = ["app"],\n'
        '        local = True, cmd = "cc $(SRCS) -o $@")\n'
    )
    stubs = {f"stubs/{name}/WORKSPACE": "" for name in ("rules_cc", "rules_java")}
    stubs["stubs/rules_cc/cc/BUILD"] = stubs["stubs/rules_java/java/BUILD"] = ""
    names = ("cc_library", "cc_toolchain", "cc_toolchain_suite")
    stubs["stubs/rules_cc/cc/defs.bzl"] = "".join(
        f"def {name}(**k): native.{name}(**k)\n" for name in names
    )
    names = ("java_binary", "java_import", "java_library", "java_runtime", "java_toolchain")
    stubs["stubs/rules_java/java/defs.bzl"] = "".join(
        f"def {name}(**k): native.{name}(**k)\n" for name in names
    )
    options = "".join(
        f"build --override_repository={name}={project.root}/stubs/{name}\n"
        for name in ("rules_cc", "rules_java")
    )
    options += "build --experimental_repository_disable_download --local_cpu_resources=8 --jobs=6\n"
    options += f"startup --batch --output_user_root={project.base}/bazel\n"
    cramped(project, 1, {"WORKSPACE": "", "BUILD": rules, ".bazelrc": options, **stubs})
    command = ["bazel", "build", "//:link"]
    project.fix(*(["sh", "-c", " ".join(command)] if in_script else command))
    project.shell("bazel-bin/app")


def test_one_job_that_does_not_fit_is_not_tried_again(project):
    cramped(project, 0, {"Makefile": MAKEFILE})
    report = project.run("make", "-j4", fix=True)
    assert report.details["attempts"][-1]["argv"] == ["make", "-j1"]
    assert set(outcomes(report)) == {"unchanged"}
    assert (report.details["command"], report.details["exit_status"]) == ("make -j4", 2)


def test_advice_without_fix_is_the_users_own_command(project):
    cramped(project, 0, {"Makefile": MAKEFILE})
    fix = project.run("make", "-s", "-j2", "app").findings[0].fixes[0]
    assert fix.command == "make -s -j1 app"


def test_a_serial_build_is_never_made_parallel(project):
    cramped(project, 0, {"Makefile": MAKEFILE})
    assert len(project.run("make", fix=True).details["attempts"]) == 1
