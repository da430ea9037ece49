"""Without isolation, the clean environment borrows what the wheel asks for, and nothing else."""

import subprocess
import sys

from support.projects import build, contents, pure_project, statuses, step, write


def environment_with(folder, packages):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    site = next(folder.glob("lib/*/site-packages"))
    for name, needs in packages.items():
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0+local\n{needs}"
        info = f"{name}-1.0+local.dist-info"
        write(
            site,
            {
                f"{name}/__init__.py": "",
                f"{info}/METADATA": metadata,
                f"{info}/RECORD": f"{name}/__init__.py,,\n",
            },
        )
    return site


def test_only_declared_dependencies_are_lent(tmp_path):
    site = environment_with(
        tmp_path / "env", {"frame": "Requires-Dist: inner\n", "inner": "", "stray": ""}
    )
    source = pure_project(
        tmp_path / "src", package="import frame, inner", before="import stray", needs=["frame"]
    )
    options = {
        "python": tmp_path / "env",
        "no_isolation": True,
        "variables": {"PIP_NO_INDEX": "1", "PYTHONDONTWRITEBYTECODE": "1"},
    }
    before = contents(site)

    report = build(source, tmp_path, **options)
    assert (report.verdict, step(report, "verify")["borrowed"]) == (
        "passed",
        {"frame": "1.0+local", "inner": "1.0+local"},
    )
    assert statuses(build(source, tmp_path, expect="stray", **options))["verify"] == "failed"
    assert contents(site) == before
