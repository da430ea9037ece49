"""`env plan`, with the real uv and an index of our own."""

import socket

import pytest

import buildmedic
from buildmedic.checks.planning.records import SourceBuild
from buildmedic.checks.planning.toolchain import choose_tools
from buildmedic.environment import plan as plan_module
from buildmedic.host.requirements.source_projects import fetch_project
from buildmedic.host.resolver import Release
from support.projects import write


def test_old_pins_get_the_newest_python_with_wheels_and_the_dependencies_of_their_day(index):
    index.wheel("grid", "0.22", "2020-01-02", "base", pythons=(7, 8))
    index.wheel("flow", "1.15", "2020-03-01", pythons=(7, 8, 9))
    index.wheel("base", "1.18", "2020-02-01")
    index.wheel("base", "2.0", "2024-06-16")
    plan = index.plan("grid==0.22\nflow==1.15").details["plan"]
    assert (plan["python"], plan["before"]) == ("3.8", "2020-03-01")
    assert plan["releases"] == {"base": "1.18", "flow": "1.15", "grid": "0.22"}
    assert "grid 0.22" in plan["python_reason"] and "flow 1.15" in plan["before_reason"]


def test_a_dependency_that_would_be_compiled_lowers_the_python(index):
    index.wheel("app", "1", "2021-06-01", "numpy")
    index.wheel("numpy", "1.19", "2020-06-01", pythons=(8,))
    index.sdist("numpy", "1.19", "2020-06-01")
    plan = index.plan("app==1").details["plan"]
    assert (plan["python"], plan["builds"]) == ("3.8", ())


def test_sources_are_read_and_never_run(index):
    index.sdist("old", "1", "2020-06-01", "inner")
    index.sdist("inner", "1", "2019-01-01", "leaf<2")
    index.wheel("leaf", "1", "2018-01-01")
    index.wheel("leaf", "2", "2019-01-01")
    plan = index.plan("old==1").details["plan"]
    assert [build["name"] for build in plan["builds"]] == ["inner", "old"]
    assert (plan["releases"]["leaf"], plan["python"]) == ("1", "3.8")
    index.env["UV_NO_CONFIG"] = "1"
    assert index.plan("old==1", python="3.8").details["plan"]["releases"] == plan["releases"]
    assert not index.ran.exists()


def test_a_wheel_is_preferred_unless_it_is_years_older(index):
    index.wheel("app", "1", "2020-06-01", "near", "far")
    for name, day in (("near", "2020-01-01"), ("far", "2015-01-01")):
        index.wheel(name, "1", day)
        index.sdist(name, "2", "2020-05-01")
    releases = index.plan("app==1", python="3.8").details["plan"]["releases"]
    assert (releases["near"], releases["far"]) == ("1", "2")


def test_a_conflict_names_the_smallest_change_and_changes_nothing(index):
    index.wheel("frames", "1.5", "2023-01-01", "base>=1.20.3")
    index.wheel("frames", "0.9", "2019-01-01", "base")
    for version in ("1.20.1", "1.20.3", "1.26"):
        index.wheel("base", version, "2021-01-01")
    report = index.plan("frames==1.5\nbase==1.20.1", python="3.9")
    (finding,) = report.findings
    assert (report.verdict, report.details["plan"]) == ("failed", None)
    assert finding.fixes[0].summary == f"Change base==1.20.1 to base==1.20.3 ({index.file}:2)"
    assert "frames==0.9" in finding.fixes[1].summary


def test_two_pins_that_do_not_exist_are_both_changed(index):
    index.wheel("one", "1.1", "2021-01-01")
    index.wheel("two", "2.0", "2021-01-01")
    summary = index.plan("one==1.0\ntwo==2.1", python="3.9").findings[0].fixes[0].summary
    assert "one==1.1" in summary and "two==2.0" in summary


def test_the_command_of_a_change_gives_a_plan(index):
    index.wheel("torchaudio", "0.12.1", "2022-08-01")
    index.wheel("known", "1", "2021-01-01")
    file = index.file.with_name("environment.yml")
    file.write_text("dependencies: [known=1, only-conda, unzip, pip: [torchaudio==0.12.1+cu116]]")
    fix = buildmedic.env_plan(file, python="3.9", env=index.env).findings[0].fixes[0]
    assert fix.command.endswith("3.9 --pin=torchaudio==0.12.1 --without=only-conda")
    changes = {"pin": "torchaudio==0.12.1", "without": "only-conda"}
    report = buildmedic.env_plan(file, python="3.9", env=index.env, **changes)
    assert report.details["plan"]["releases"] == {"known": "1", "torchaudio": "0.12.1"}
    assert "--without=only-conda --prefix" in report.details["command"]


def test_an_unknown_name_is_reported_with_its_line(index):
    index.wheel("known", "1", "2021-01-01")
    (finding,) = index.plan("known==1\nmisspelt", python="3.9").findings
    assert (finding.subject, finding.evidence[0].line) == ("misspelt", 2)


def test_a_withdrawn_name_is_replaced_with_a_warning(index):
    index.wheel("scikit_learn", "1.0", "2021-09-24")
    report = index.plan("sklearn==0.0\npkg-resources==0.0.0", python="3.9")
    assert report.details["plan"]["releases"] == {"scikit-learn": "1.0"}
    assert [(f.subject, f.severity) for f in report.findings] == [
        ("sklearn", "warning"),
        ("pkg-resources", "warning"),
    ]


def test_without_dates_it_says_so_and_adds_known_limits_unless_a_pin_disagrees(index):
    index.wheel("tensorboardx", "2.4", None, "protobuf")
    index.wheel("protobuf", "3.20.3", None)
    index.wheel("protobuf", "4.23", None)
    report = index.plan("tensorboardX==2.4", python="3.9")
    assert [finding.problem for finding in report.findings] == ["index-without-dates"]
    assert report.details["plan"]["releases"]["protobuf"] == "3.20.3"
    pinned = index.plan("tensorboardX==2.4\nprotobuf==4.23", python="3.9").details["plan"]
    assert (pinned["releases"]["protobuf"], pinned["added"]) == ("4.23", ())


def test_an_index_that_is_down_is_not_taken_for_a_conflict(index):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://ann:hunter2-secret@127.0.0.1:{closed.getsockname()[1]}/index"
        index.env |= {"PIP_INDEX_URL": url, "UV_HTTP_RETRIES": "0"}
        report = index.plan("six==1.16.0")
    assert (report.verdict, report.findings[0].problem) == ("failed", "index-not-consulted")
    assert "hunter2" not in str(report)


def test_the_missing_extra_gets_one_line(index, monkeypatch):
    monkeypatch.setattr(plan_module, "find_uv", lambda env: None)
    with pytest.raises(buildmedic.UsageError, match=r"^this needs the extra `env`.*$"):
        index.plan("six")


@pytest.mark.parametrize(
    ("torch", "packages", "gap"),
    [
        ("2.1.2", {"cuda-version=12.1"}, ""),
        ("2.1.2+cpu", set(), ""),
        ("1.13.1+cu117", set(), "no nvcc before 12"),
    ],
)
def test_the_toolkit_matches_torch(tmp_path, monkeypatch, torch, packages, gap):
    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    setup = "import torch\nsetup(ext_modules=[CUDAExtension('a', ['a.cu'])])"
    write(tmp_path, {"setup.py": setup, "a.cu": ""})
    build = SourceBuild("a", "1", "", fetch_project(str(tmp_path), tmp_path, {}))
    env = {"PATH": str(tmp_path), "HOME": str(tmp_path)}
    tools, gaps = choose_tools([build], {"torch": Release("torch", torch, True)}, env)
    chosen = {name for tool in tools for name in tool.packages}
    assert {name for name in chosen if name.startswith("cuda-version")} == packages
    assert f"gxx_linux-64={ {'2.1.2': 12, '2.1.2+cpu': 14}.get(torch, 11) }" in chosen
    assert bool(gaps) == bool(gap) and gap in "".join(gaps)


def test_a_frozen_list_loses_backports_and_windows_packages_unless_a_marker_guards_them(index):
    index.wheel("known", "1", "2021-09-24")
    report = index.plan("known==1\nfutures==3.2.0\npywin32==227; os_name == 'nt'", python="3.9")
    assert report.details["plan"]["releases"] == {"known": "1"}
    assert [finding.subject for finding in report.findings] == ["futures"]


def test_a_release_that_needs_a_later_patch_of_python_fits(index):
    index.wheel("late", "1", "2020-03-18")
    page = index.root / "late/index.html"
    page.write_text(page.read_text().replace("<a ", '<a data-requires-python="&gt;=3.6.1" '))
    assert index.plan("late==1", python="3.6").details["plan"]["releases"] == {"late": "1"}


def test_a_release_that_left_the_index_is_explained_before_a_change_of_pin(index):
    index.wheel("jaxlib", "0.4.13", "2023-06-22")
    where, change = index.plan("jaxlib==0.1.59", python="3.9").findings[0].fixes
    assert "--find-links" in where.summary and "jaxlib==0.4.13" in change.summary


def test_the_pip_section_of_an_environment_file_wins_over_conda(index):
    index.wheel("numpy", "1.23.3", "2022-09-09")
    index.file = index.base / "environment.yml"
    text = "dependencies:\n- numpy-base=1.23.1=py310_0\n- pip:\n  - numpy==1.23.3\n"
    assert index.plan(text, python="3.10").details["plan"]["releases"] == {"numpy": "1.23.3"}
