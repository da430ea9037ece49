"""What `run` costs: time on a one-minute compile, and memory under a gigabyte of output.

On a busy machine the wall times differ by more than the cost. The processor time of buildmedic's
own process is the steadier figure, and an upper bound: most of it runs beside the compile.

    python benchmarks/watching.py [SECONDS]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SOURCE = """
#include <map>
#include <regex>
int matches(const std::string &text) { return std::regex_match(text, std::regex("a+b*")); }
"""
# The command line itself, with its own process's counters written as it exits.
MEASURED = """
import atexit, json, resource, sys
from buildmedic.cli import main

def record():
    usage = resource.getrusage(resource.RUSAGE_SELF)
    with open("usage.json", "w") as file:
        json.dump([usage.ru_utime + usage.ru_stime, usage.ru_maxrss >> 10], file)

atexit.register(record)
main()
"""


def timed(argv: list[str], folder: Path) -> float:
    env = {**os.environ, "BUILDMEDIC_STATE": str(folder / "state")}
    started = time.monotonic()
    subprocess.run(argv, cwd=folder, env=env, stdout=subprocess.DEVNULL, check=True)
    return time.monotonic() - started


def watched(argv: list[str], folder: Path) -> tuple[float, float, int]:
    """Wall seconds, our own processor seconds, and our peak memory in MiB."""
    wall = timed([sys.executable, "-c", MEASURED, "run", "--log", "log", "--", *argv], folder)
    seconds, memory = json.loads((folder / "usage.json").read_text())
    return wall, seconds, memory


def main() -> None:
    wanted = float(sys.argv[1]) if sys.argv[1:] else 60
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "part.cc").write_text(SOURCE)
        (folder / "Makefile").write_text("%.o: part.cc\n\tg++ -O1 -c $< -o $@\n")
        count, plain = 0, 0.0
        while plain < wanted:
            count, plain = count + 1, plain + timed(["make", "-rB", "first.o"], folder)
        build = ["make", "-rB", *(f"{number}.o" for number in range(count))]
        wall, seconds, _ = watched(build, folder)
        print(f"{count} compiles: {plain:.1f} s alone, {wall:.1f} s watched")
        print(f"buildmedic's own processor time: {seconds:.2f} s, {seconds / wall:.1%}")
        line = "[12/345] Building CXX object src/CMakeFiles/core.dir/part.cc.o"
        for size in ("10M", "100M", "1G"):
            flood = ["sh", "-c", f"yes '{line}' | head -c {size}"]
            wall, _, memory = watched(flood, folder)
            print(f"{size}B of output: {wall:.1f} s, peak memory {memory} MiB")


if __name__ == "__main__":
    main()
