from buildmedic.render import render
from support.reports import FULL
from support.tools import buildmedic


def test_a_saved_report_is_drawn_as_the_original_was(tmp_path):
    (tmp_path / "saved.json").write_text(render(FULL, "json"))
    done = buildmedic(
        "report", "saved.json", "--format", "html", "--output", "r.html", cwd=tmp_path
    )
    assert (done.returncode, done.stdout, done.stderr) == (1, "", "")
    assert (tmp_path / "r.html").read_text("utf-8") == render(FULL, "html")


def test_the_saved_report_is_not_overwritten(tmp_path):
    saved = tmp_path / "saved.json"
    saved.write_text(render(FULL, "json"))
    done = buildmedic("report", saved, "--output", "./saved.json", cwd=tmp_path)
    assert done.returncode == 2
    assert saved.read_text() == render(FULL, "json")


def test_a_log_is_refused_in_one_line(tmp_path):
    (tmp_path / "build.log").write_text("make: *** [all] Error 1\n")
    done = buildmedic("report", "build.log", cwd=tmp_path)
    assert done.returncode == 2
    assert done.stderr.startswith("buildmedic: build.log: not a buildmedic report (save one with")
    assert done.stderr.count("\n") == 1
