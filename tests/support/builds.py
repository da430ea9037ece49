"""Small real projects to break, repair and run."""

import os
import shutil
import site
import subprocess
import sys
import textwrap
import zipfile
from pathlib import Path

import buildmedic
from buildmedic.render import render
from support.projects import c_module
from support.tools import TOOLS, missing, need

_INHERITED = ("PATH", "HOME", "USER", "LANG", "CARGO_HOME", "RUSTUP_HOME", "PYENV_ROOT")
_BORROWED = ("pip", "setuptools", "_distutils_hack", "pkg_resources", "wheel", "packaging")


class Project:
    """A folder of files, and the environment of a user who has set no build variables."""

    def __init__(self, base):
        self.base, self.root = base, base / "project"
        self.root.mkdir()
        self.env = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        self.env |= {"BUILDMEDIC_STATE": str(base / "state"), "LC_ALL": "C.UTF-8"}

    def __truediv__(self, name):
        return self.root / name

    def write(self, files):
        for name, text in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(textwrap.dedent(text).lstrip("\n"))
            if path.read_text().startswith("#!"):
                path.chmod(0o755)
        return self

    def on_path(self, folder):
        self.env["PATH"] = f"{folder}{os.pathsep}{self.env['PATH']}"

    def shell(self, command, check=True):
        done = subprocess.run(
            command, shell=True, cwd=self.root, env=self.env, capture_output=True, text=True
        )
        assert not check or done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
        return done

    def run(self, *command, **options):
        return buildmedic.run(command, cwd=self.root, env=self.env, **options)

    def fix(self, *command, **options):
        """Repair a build that must fail first and pass in the end."""
        report = self.run(*command, **{"fix": True, "yes": True, **options})
        assert report.details["fixed"], shown(report)
        return report

    def repair(self, *command, product, **options):
        """Repair it, run the product, then prove the printed command on the files as they were."""
        untouched = self.base / "untouched"
        subprocess.run(["cp", "-a", self.root, untouched], check=True)
        report = self.fix(*command, **options)
        self.shell(product)
        shutil.rmtree(self.root)
        untouched.rename(self.root)
        self.shell(report.details["command"])
        self.shell(product)
        return report

    def venv(self):
        """A throw-away environment that borrows our pip and setuptools, and reaches no index."""
        folder = self.base / "venv"
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
        borrowed = self.base / "borrowed"
        borrowed.mkdir()
        for entry in Path(site.getsitepackages()[0]).iterdir():
            if entry.name.startswith(_BORROWED):
                (borrowed / entry.name).symlink_to(entry)
        packages = next(folder.glob("lib/python*/site-packages"))
        shim = "import _distutils_hack; _distutils_hack.add_shim()"
        (packages / "borrowed.pth").write_text(f"{borrowed}\n{shim}\n")
        self.wheels = self.base / "wheels"
        self.wheels.mkdir()
        self.on_path(folder / "bin")
        self.env |= {
            "VIRTUAL_ENV": str(folder),
            "PIP_NO_INDEX": "1",
            "PIP_FIND_LINKS": str(self.wheels),
            "PIP_CACHE_DIR": str(self.base / "pip-cache"),
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "UV_OFFLINE": "1",
            "UV_FIND_LINKS": str(self.wheels),
            "UV_CACHE_DIR": str(self.base / "uv-cache"),
        }
        return folder

    def offer(self, name, version, files):
        """Put a wheel where this environment's installers look."""
        info = f"{name}-{version}.dist-info"
        files = {
            **files,
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        }
        files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
        with zipfile.ZipFile(self.wheels / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
            for path, text in files.items():
                wheel.writestr(path, text)


def shown(report):
    logs = [Path(attempt["log"]).read_text()[-1500:] for attempt in report.details["attempts"]]
    return "\n".join([*logs, render(report)])


def outcomes(report):
    return [change["outcome"] for change in report.details["changes"]]


def toolset(name):
    """The programs that `make test-full` installs under this name."""
    folder = TOOLS / name / "bin"
    return folder if folder.is_dir() else missing(f".tools/{name}")


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


# Two files that each define one variable: gcc 10 and later link them only with -fcommon.
COMMON = {
    "count.c": "int count;\nvoid bump(void) { count += 42; }\n",
    "main.c": """
        int count;
        void bump(void);
        int main(void) {
        #if defined(WANT_OPTIMISED) && !defined(__OPTIMIZE__)
          return 2;
        #endif
          bump();
          return count != 42;
        }
    """,
}


def write_package(project, script="", source=None, package=""):
    setup = (
        "import os, shutil\nfrom setuptools import Extension, setup\n"
        f"modules = [Extension('tiny._fast', ['fast.c'])]\n{script}\n"
        "setup(name='tiny', version='1', packages=['tiny'], ext_modules=modules)\n"
    )
    project.write({"setup.py": setup, "fast.c": source or c_module(), "tiny/__init__.py": package})


def install(*words):
    return need("uv"), "pip", "install", "--no-build-isolation", *words


def assert_suspect(report, problem):
    assert (report.verdict, report.findings[0].problem) == ("suspect", problem), shown(report)
    assert (report.details["exit_status"], report.details["fixed"]) == (0, False)
    assert report.details["product"]["status"] == "wrong"


def assert_checked(report):
    assert (report.verdict, report.details["product"]["status"]) == ("passed", "checked"), shown(
        report
    )
    assert "not checked" not in report.headline


def assert_only_untested(report):
    """Nothing is amiss, but only a test could show that the product is whole."""
    (reason,) = report.details["product"]["not_checked"]
    assert report.verdict == "passed" and reason.endswith("test it with --check"), shown(report)


def list_unchecked(report):
    assert report.verdict == "passed"
    return " ".join(report.details["product"]["not_checked"])
