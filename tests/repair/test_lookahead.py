"""What `run` adds by looking past the failure, under the real pip and uv."""

import io
import os
import sys
import sysconfig
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from buildmedic import UsageError
from buildmedic.catalog.tables.system_packages import find_provider
from buildmedic.host.interpreters import find_python
from buildmedic.host.system import read_machine_situation
from buildmedic.repair.lookahead import first_fix
from support.builds import shown, write_package
from support.tools import missing, need

# It takes a moment, as any real backend does, and needs no index.
BACKEND = """
import os, subprocess, time, zipfile

def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    time.sleep(0.8)
    {before}
    subprocess.run(["cc", "-shared", "-fPIC", "demo.c", "-o", "demo.so"], check=True)
    name = "demo-{version}-py3-none-any.whl"
    with zipfile.ZipFile(os.path.join(wheel_directory, name), "w") as wheel:
        wheel.writestr("demo.py", "VERSION = '{version}'")
        wheel.writestr("demo-{version}.dist-info/METADATA", open("PKG-INFO").read())
        wheel.writestr("demo-{version}.dist-info/WHEEL", "Wheel-Version: 1.0\\nTag: py3-none-any\\n")
        wheel.write("demo.so", "_demo.so")
        wheel.writestr("demo-{version}.dist-info/RECORD", "_demo.so,,\\n")
    return name
"""
RARE = ("mpfr.h", "leveldb/db.h", "ev.h", "portmidi.h", "mecab.h", "cups/cups.h", "zmq.h", "gmp.h")
# Gone since Python 3.8, and since 3.12.
ALWAYS = "time.clock()"
SINCE_3_12 = "import configparser; configparser.SafeConfigParser"

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")


@pytest.fixture(params=[pytest.param("pip", marks=pytest.mark.full), "uv"])
def install(request, project):
    """From a server, since pip takes an archive in a folder for the user's own project."""
    project.venv()
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=project.wheels))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    for name in ("PIP_FIND_LINKS", "PIP_NO_INDEX", "UV_FIND_LINKS", "UV_OFFLINE"):
        del project.env[name]
    tool = [need("uv"), "pip"] if request.param == "uv" else ["python", "-m", "pip"]
    yield [*tool, "install", "--no-index", "-f", f"http://127.0.0.1:{server.server_port}/"]
    server.shutdown()
    server.server_close()


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


def sources(version="1.0", source="", before="pass"):
    return {
        "build_it.py": BACKEND.format(version=version, before=before),
        "demo.c": source,
        "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "build_it"\n'
        'backend-path = ["."]\n',
        "PKG-INFO": f"Metadata-Version: 2.1\nName: demo\nVersion: {version}\n",
    }


def publish(project, version="1.0", **how):
    with tarfile.open(project.wheels / f"demo-{version}.tar.gz", "w:gz") as archive:
        for name, text in sources(version, **how).items():
            member = tarfile.TarInfo(f"demo-{version}/{name}")
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))


@pytest.fixture
def absent():
    """Two headers of our tables that this machine lacks, each with its package."""
    if read_machine_situation(os.environ).distro != "debian":
        pytest.skip("the expected command is Debian's")
    folders = ("/usr/include", "/usr/local/include", f"/usr/include/{os.uname().machine}-linux-gnu")
    names = [h for h in RARE if not any(os.path.exists(f"{f}/{h}") for f in folders)]
    return {name: find_provider("header", name).on("debian").name for name in names[:2]}


def including(headers):
    return "".join(f"#include <{header}>\n" for header in headers)


def test_one_command_installs_all_that_an_sdist_will_miss(project, install, absent):
    publish(project, source=including(absent))
    report = project.run(*install, "demo")
    first, second = report.findings[0].fixes[:2]
    assert installs(first) == f"apt-get install -y {' '.join(absent.values())}", shown(report)
    assert installs(second) == f"apt-get install -y {next(iter(absent.values()))}"
    assert f"{list(absent)[1]} (demo.c)" in shown(report)


def test_a_local_project_is_looked_at_too(project, absent):
    project.venv()
    project.write(sources(source=including(absent)))
    report = project.run(need("uv"), "pip", "install", ".")
    assert installs(report.findings[0].fixes[0]).endswith(" ".join(absent.values()))


def test_a_repair_installs_only_what_an_attempt_has_missed(project, absent):
    project.venv()
    publish(project, source=including(absent))
    report = project.run(need("uv"), "pip", "install", "demo", dry_run=True)
    needed, foreseen = absent.values()
    assert not any(foreseen in change["change"] for change in report.details["changes"])
    assert needed in str(report.details["changes"]) + str(report.details["skipped"])


def test_a_release_that_would_fail_next_on_this_python_is_replaced_first(project, absent):
    project.venv()
    header = next(iter(absent))
    publish(project, source=f"#include <{header}>\nvoid f(void) {{ PyImport_Cleanup(); }}\n")
    publish(project, "1.5")
    report = project.run(need("uv"), "pip", "install", "demo==1.0")
    first, second = report.findings[0].fixes[:2]
    assert first.command.startswith(f"apt-get install {absent[header]} && "), shown(report)
    assert first.command.endswith("pip install 'demo>1.0'")
    assert installs(second) == f"apt-get install -y {absent[header]}"
    assert "demo.c would fail next" in shown(report)


def test_a_library_that_the_script_asks_pkg_config_for_is_foreseen(project, absent):
    project.venv()
    if project.shell("pkg-config --exists smbclient", check=False).returncode == 0:
        pytest.skip("smbclient is installed")
    source = including([next(iter(absent)), "samba/libsmbclient_like.h"])
    publish(project, source=source, before='asked = ["pkg-config", "smbclient"]')
    report = project.run(need("uv"), "pip", "install", "demo")
    assert installs(report.findings[0].fixes[0]).endswith(" libsmbclient-dev"), shown(report)


def test_a_fault_in_looking_ahead_costs_neither_the_build_nor_its_report(
    project, absent, monkeypatch
):
    def broken(*_):
        raise RuntimeError("a bug")

    project.allow_suppressed_errors()
    monkeypatch.setattr("buildmedic.host.source_survey.survey_sources", broken)
    monkeypatch.setattr(first_fix, "look_ahead", broken)
    project.venv()
    publish(project, source=including(absent))
    report = project.run(need("uv"), "pip", "install", "demo")
    assert (
        installs(report.findings[0].fixes[0]) == f"apt-get install -y {next(iter(absent.values()))}"
    )


def test_an_optional_header_is_not_installed(project, absent):
    project.venv()
    first, second = absent
    publish(project, source=f"#include <{first}>\n#ifdef MORE\n#include <{second}>\n#endif\n")
    report = project.run(need("uv"), "pip", "install", "demo")
    assert installs(report.findings[0].fixes[0]) == f"apt-get install -y {absent[first]}"


@pytest.mark.parametrize("symbol", ["lzma_version_number", "_PyGone_Away"])
def test_an_sdist_that_installs_but_cannot_load_is_suspect(project, symbol):
    project.venv()
    publish(project, source=MODULE.replace("CALL", f"{symbol}()"))
    report = project.run(need("uv"), "pip", "install", "demo")
    assert (report.verdict, report.details["exit_status"]) == ("suspect", 0), shown(report)
    assert report.findings[0].values["unloadable"] == "_demo"
    assert symbol in shown(report)
    assert "Rebuild or reinstall" not in shown(report)


def test_an_sdist_that_loads_passes(project):
    project.venv()
    publish(project, source=MODULE.replace("CALL", "0"))
    assert project.run(need("uv"), "pip", "install", "demo").verdict == "passed"
    project.shell("python -c 'import _demo'")


MODULE = f"""
#include "{sysconfig.get_paths()["include"]}/Python.h"
unsigned lzma_version_number(void), _PyGone_Away(void);
static struct PyModuleDef module = {{PyModuleDef_HEAD_INIT, "_demo"}};
PyMODINIT_FUNC PyInit__demo(void) {{ return CALL ? NULL : PyModule_Create(&module); }}
"""


def kinds(report):
    return [fix.kind for fix in report.findings[0].fixes]


@pytest.mark.parametrize("install", ["pip", "uv"], indirect=True)
def test_a_newer_release_with_a_wheel_is_named_and_its_command_works(project, install):
    publish(project, before=ALWAYS)
    project.offer("demo", "2.0", {"demo.py": "VERSION = '2.0'"})
    report = project.run(*install, "demo==1.0")
    first = report.findings[0].fixes[0]
    assert (first.kind, first.command.split()[-1]) == ("wheel", "demo==2.0"), shown(report)
    project.shell(first.command)
    project.shell("python -c 'import demo; assert demo.VERSION == \"2.0\"'")


def test_a_newer_sdist_is_offered_as_a_chance(project, install):
    publish(project, before=ALWAYS)
    publish(project, "1.5")
    first = project.run(*install, "demo==1.0").findings[0].fixes[0]
    assert "built from source" in first.summary
    project.shell(first.command)
    project.shell("python -c 'import demo; assert demo.VERSION == \"1.5\"'")


def test_no_upgrade_is_offered_when_there_is_none(project, install):
    publish(project, before=ALWAYS)
    report = project.run(*install, "demo==1.0")
    assert "newer-release" not in kinds(report), shown(report)
    assert "the index has no release of demo after 1.0" in shown(report)


def test_a_package_that_only_the_log_names_is_not_looked_up(project):
    project.venv()
    publish(project, before=ALWAYS)
    project.write({"requirements.txt": "demo==1.0\n"})
    report = project.run(need("uv"), "pip", "install", "-r", "requirements.txt")
    assert "newer-release" in kinds(report)
    assert "the index has" not in shown(report)


def test_an_installed_older_python_gets_a_command_that_works(project, install):
    publish(project, before=SINCE_3_12)
    try:
        newer, _ = find_python("3.12"), find_python("3.11")
    except UsageError:
        missing("Pythons 3.11 and 3.12")
    folder = project.base / "newer"
    project.shell(f"{need('uv')} venv -q --python {newer} {folder}")
    (next(folder.glob("lib/*/site-packages")) / "pip.pth").write_text(f"{project.base}/borrowed\n")
    project.on_path(folder / "bin")
    project.env["VIRTUAL_ENV"] = str(folder)
    report = project.run(*install, "demo")
    first = report.findings[0].fixes[0]
    assert first.kind == "older-python", shown(report)
    project.shell(f"{first.command} && python -c 'import demo'")


def installs(fix):
    """The first command of the fix, which is followed by the build."""
    install, build = fix.command.split(" && ")
    assert " install " in build
    return install


def test_an_old_checkout_is_offered_the_releases_of_its_last_commit(project):
    project.venv()
    project.offer("engine", "2", {"engine/__init__.py": ""})
    write_package(project, package="from engine import gone")
    project.shell("sed -i \"s/packages=/install_requires=['engine'], &/\" setup.py && git init -q")
    commit = "git -c user.name=t -c user.email=t@example.org commit -qm x"
    project.shell(f"git add . && GIT_COMMITTER_DATE=2021-03-04T12:00:00 {commit}")
    fix = (
        project.run(need("uv"), "pip", "install", "--no-build-isolation", ".").findings[0].fixes[0]
    )
    assert fix.command == "buildmedic env create . --prefix venv-2021 --before 2021-03-04"


def test_a_project_for_another_python_is_offered_its_own_environment(project):
    project.venv()
    write_package(project, "modules = []")
    project.shell("sed -i \"s/packages=/python_requires='<3.8', &/\" setup.py")
    report = project.run("python", "-m", "pip", "install", "--no-build-isolation", ".")
    assert report.findings[0].fixes[0].command == "buildmedic env create . --prefix venv-new"
