"""`buildmedic build` on a small extension, against `python -m build --wheel` in the same run."""

import argparse
import compileall
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import buildmedic

PROJECT = {
    "pyproject.toml": '[build-system]\nrequires = ["setuptools"]\n'
    'build-backend = "setuptools.build_meta"\n',
    "setup.py": "from setuptools import Extension, setup\n"
    'setup(name="small", version="1", ext_modules=[Extension("small", ["small.c"])])\n',
    "small.c": "#include <Python.h>\n"
    'static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "small"};\n'
    "PyMODINIT_FUNC PyInit_small(void) { return PyModule_Create(&module); }\n",
}


def timed(argv, folder):
    started = time.perf_counter()
    done = subprocess.run(argv, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(argv)} failed:\n{done.stdout}{done.stderr}")
    return time.perf_counter() - started, done.stdout


def one_round(scratch):
    """Each builder gets a new copy of the project, and buildmedic an empty work folder."""
    for copy in ("theirs", "ours"):
        shutil.rmtree(scratch / copy, ignore_errors=True)
        (scratch / copy).mkdir()
        for name, text in PROJECT.items():
            (scratch / copy / name).write_text(text)
    shutil.rmtree(scratch / "work", ignore_errors=True)
    ours = [sys.executable, "-m", "buildmedic", "build", "--python", sys.executable, "--json"]
    ours += ["--installer", "uv", "--work-dir", str(scratch / "work")]
    baseline, _ = timed([sys.executable, "-m", "build", "--wheel"], scratch / "theirs")
    first, report = timed(ours, scratch / "ours")
    again, _ = timed(ours, scratch / "ours")
    steps = json.loads(report)["details"]["interpreters"][0]["steps"]
    return {"baseline": baseline, "first": first, "again": again} | {
        step["name"]: step["seconds"] for step in steps
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    compileall.compile_dir(os.path.dirname(buildmedic.__file__), quiet=1)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["BUILDMEDIC_STATE"] = os.path.join(scratch, "state")
        # The first round fills pip's and uv's download caches, and is not counted.
        measured = [one_round(Path(scratch)) for _ in range(rounds + 1)][1:]
    median = {name: statistics.median(each[name] for each in measured) for name in measured[0]}
    baseline, first, again = (median.pop(name) for name in ("baseline", "first", "again"))
    print(f"python -m build --wheel  {baseline:6.2f} s")
    print(f"buildmedic build         {first:6.2f} s  {first / baseline:.2f}x (goal: at most 1.5)")
    for name, seconds in median.items():
        print(f"  {name:<22} {seconds:6.2f} s")
    print(f"unchanged rerun          {again:6.2f} s  {again / first:.2f}x (goal: at most 0.2)")


if __name__ == "__main__":
    main()
