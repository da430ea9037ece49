"""Time `buildmedic imports MODULE` against a bare import. It should take at most twice as long.

python benchmarks/imports.py [--python .tools/torch/bin/python] [--runs 5] [MODULE]
"""

import argparse
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path

LIMIT = 2.0
TORCH = Path(__file__).resolve().parents[1] / ".tools/torch/bin/python"


def measure(command: list[str]) -> tuple[float, float]:
    """Wall and processor seconds."""

    def used() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    started, before = time.perf_counter(), used()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started, used() - before


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("module", nargs="?", default="torch")
    parser.add_argument("--python", default=str(TORCH))
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    ours = [sys.executable, "-m", "buildmedic", "imports", options.module]
    commands = {
        f"python -c 'import {options.module}'": [options.python, "-c", f"import {options.module}"],
        f"buildmedic imports {options.module}": [*ours, "--python", options.python],
    }
    # The two alternate, so that both meet the same load. The first round only warms the caches.
    rounds = [[measure(command) for command in commands.values()] for _ in range(options.runs + 1)]
    medians = []
    for name, timings in zip(commands, zip(*rounds[1:], strict=True), strict=True):
        wall, processor = map(statistics.median, zip(*timings, strict=True))
        medians.append((wall, processor))
        print(f"{name:<32} {wall:6.2f} s wall {processor:6.2f} s processor")
    wall, processor = (ours / bare for bare, ours in zip(*medians, strict=True))
    print(f"{'ratio':<32} {wall:6.2f}        {processor:6.2f}   (limit {LIMIT})")
    return int(wall > LIMIT)


if __name__ == "__main__":
    sys.exit(main())
