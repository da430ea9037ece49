"""The commands that we print, run by real shells."""

import os
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import buildmedic
from buildmedic.findings.fix_templates import make_fix
from buildmedic.model import Situation, Step
from buildmedic.tools.settings_file import Setting, add_setting, make_diff
from buildmedic.tools.shell import Shell, split_words
from support.builds import toolset
from support.tools import need

hostile = st.lists(
    st.sampled_from([*"'\"`$\\!;&|<> \n*a", "$(echo no)"]), min_size=1, max_size=8
).map("".join)
FORMS = [("set", "{}"), ("append-flag", "old {}"), ("prepend-path", "{}:old")]


def command_for(*steps, **situation):
    return make_fix("", steps, Situation(**situation)).command


def adapt(command, **situation):
    return make_fix("", (), Situation(**situation), command=command).command


def run(argv, cwd=None, **env):
    env = {"PATH": os.environ["PATH"], **env}
    return subprocess.run(argv, cwd=cwd, env=env, capture_output=True, text=True, input="")


@settings(max_examples=40)
@given(hostile, st.sampled_from(FORMS))
def test_any_value_reaches_the_build_as_text(value, form):
    command = command_for(Step(form[0], "NAME", value), retry="printenv NAME")
    assert run(["sh", "-c", command], NAME="old").stdout == form[1].format(value) + "\n"


@given(st.lists(hostile, max_size=4))
def test_splitting_undoes_joining(words):
    words = [word.replace("\\\n", "") or "a" for word in words]
    assert split_words(Shell().join(words), strict=True) == words


def test_an_unclosed_quote_is_an_error_only_on_request():
    assert split_words("-O2 it's here") == ["-O2", "it's", "here"]
    with pytest.raises(ValueError, match="unclosed quote"):
        split_words("-O2 it's here", strict=True)


def test_an_argument_for_cmake_goes_through_the_installer():
    step = Step("add-argument", "cmake", "-DA=1")
    assert (
        command_for(step, retry="pip install x") == 'CMAKE_ARGS="$CMAKE_ARGS -DA=1" pip install x'
    )
    assert command_for(step) == "cmake -B build -DA=1"


def test_a_variable_reaches_every_part_of_a_compound_command():
    command = command_for(Step("set", "NAME", "new"), retry="true && printenv NAME")
    assert run(["sh", "-c", command]).stdout == "new\n"


def test_a_constraint_overwrites_no_file_and_keeps_the_users_own(tmp_path):
    (tmp_path / "build-constraints.txt").write_text("mine")
    retry = "sh -c 'cat $PIP_CONSTRAINT'"
    command = command_for(Step("constrain-build", "", "Cython<3"), retry=retry)
    done = run(["sh", "-c", command], tmp_path, PIP_CONSTRAINT="build-constraints.txt")
    assert done.stdout == "mineCython<3\n"
    assert os.listdir(tmp_path) == ["build-constraints.txt"]


def test_cmd_gets_its_own_syntax_and_nothing_that_expands():
    assert command_for(Step("set", "A", 'b" & %c%'), os="windows") == 'set "A=b & c"'


@pytest.mark.parametrize(
    ("front_end", "command"),
    [
        ("pip", "pip install -U 'numpy<2'"),
        ("uv-pip", "uv pip install -U 'numpy<2'"),
        ("uv-project", "uv add 'numpy<2'"),
        ("poetry", "poetry add 'numpy<2'"),
        ("pdm", "pdm add 'numpy<2'"),
        ("pixi", "pixi add --pypi 'numpy<2'"),
    ],
)
def test_a_pin_goes_where_the_front_end_keeps_it(front_end, command):
    assert adapt("pip install -U 'numpy<2'", front_end=front_end) == command


def test_a_command_that_needs_a_posix_shell_is_not_shown_on_windows():
    assert adapt('export A="$(b)"', os="windows") is None
    assert adapt("A=1 pip install 'b<2'", shell="powershell") == "$env:A = '1'; pip install 'b<2'"


SETTING = Setting("pyproject.toml", ("tool", "uv", "extra-build-dependencies"), "a", ["b<2"])


@pytest.mark.parametrize(
    "old",
    [
        "[project]\nname = 'x'  # mine\n",
        "[project]\nname = 'x'",
        "[project]\r\nname = 'x'\r\n",
        "\ufeff[project]\nname = 'x'\n",
        "[tool.uv]\nextra-build-dependencies = { a = ['c'] }\n\n[tool.z]\n",
        "[tool.uv.extra-build-dependencies]\n# mine\nz = ['c']\n\n[project]\nname = 'x'\n",
    ],
)
def test_the_printed_edit_gives_the_same_file_as_the_applied_one(tmp_path, old):
    need("patch")
    new, file = add_setting(old, SETTING), tmp_path / SETTING.file
    file.write_bytes(old.encode())
    (command,) = Shell().patch(file.name, make_diff(file.name, old, new))
    assert run(["sh", "-c", command], tmp_path).returncode == 0
    assert file.read_bytes().decode() == new
    assert '"b<2"' in new and all(word in new for word in ("# mine", "'c'") if word in old)


def test_an_edit_made_without_the_file_never_writes_a_table_twice(tmp_path):
    steps = [Step("constrain-build", "", "b<2")]
    command = command_for(*steps, front_end="uv-project", package="a", retry="true")
    (tmp_path / "pyproject.toml").write_text("[tool.uv]\npackage = false")
    assert [run(["sh", "-c", command], tmp_path).returncode for _ in range(2)] == [0, 1]
    assert (tmp_path / "pyproject.toml").read_text().count("b<2") == 1


PRINT = "import os, sys; print(os.environ.get('NAME'), sys.argv[1:], *map(open(os.environ['PIP_CONSTRAINT'].split()[-1]).read().split().__getitem__, [0]))"
STEPS = [Step("append-flag", "NAME", "-b&c"), Step("constrain-build", "", "Cython<3")]


@pytest.mark.full
@pytest.mark.parametrize(("old", "new"), [({}, " -b&c"), ({"NAME": "a"}, "a -b&c")])
def test_powershell_runs_what_we_print(tmp_path, old, new):
    (tmp_path / "show.py").write_text(PRINT)
    retry = Shell().join([sys.executable, "show.py", "-DA=3.5", "it's $x"])
    command = command_for(*STEPS, shell="powershell", retry=retry)
    env = {"HOME": str(tmp_path), "POWERSHELL_TELEMETRY_OPTOUT": "1", **old}
    env |= {
        "POWERSHELL_UPDATECHECK": "Off",
        "DOTNET_ROOT": str(toolset("powershell").parent / "lib/dotnet"),
    }
    done = run([toolset("powershell") / "pwsh", "-NoProfile", "-Command", command], tmp_path, **env)
    assert done.stdout == f"""{new} ['-DA=3.5', "it's $x"] Cython<3\n""", done.stderr


@pytest.mark.full
def test_cmd_runs_what_we_print(tmp_path):
    wine = need("wine")
    command = command_for(*STEPS, os="windows", retry="call show.bat")
    (tmp_path / "show.bat").write_text("@set NAME\r\n@type %PIP_CONSTRAINT%\r\n")
    env = {"WINEPREFIX": str(tmp_path / "wine"), "WINEDEBUG": "-all"}
    env["WINEDLLOVERRIDES"] = "mscoree,mshtml="
    for before, value in (("", "-b&c"), ("set NAME=a", "a -b&c")):
        (tmp_path / "pasted.bat").write_text(f"@echo off\r\n{before}\r\n{command}\r\n")
        done = run([wine, "cmd", "/c", "pasted.bat"], tmp_path, **env)
        printed = [line.rstrip() for line in done.stdout.split("\n")]
        assert printed[:2] == [f"NAME={value}", "Cython<3"], done.stderr


WRAPPED_UV = """\
Using Python 3.11.7 environment at: env
error: Failed to build `oldtrack @
       file:///home/user/downloads/oldtrack-0.4.0.tar.gz`
  cause: The build backend returned an error
         Traceback (most recent call last):
           File "/home/user/.cache/uv/builds-v0/.tmpzMSLpN/lib/python3.11/site-packages/setuptools/build_meta.py", line 317, in run_setup
           File "<string>", line 1, in <module>
         ModuleNotFoundError: No module named 'six'
"""


def test_an_archive_is_named_although_uv_wrapped_its_line():
    command = buildmedic.explain(text=WRAPPED_UV).findings[0].fixes[0].command
    assert "uv pip install /home/user/downloads/oldtrack-0.4.0.tar.gz" in command
