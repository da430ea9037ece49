"""`buildmedic doctor` against `python -m torch.utils.collect_env`, which it must beat.

Usage: python benchmarks/doctor.py [PYTHON_WITH_TORCH] [ROUNDS]
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

DEFAULT_PYTHON = Path(__file__).resolve().parents[1] / ".tools/torch/bin/python"


def timed(command: list[str], folder: str) -> tuple[float, float]:
    """Wall and processor seconds."""
    before, started = os.times(), time.perf_counter()
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    wall, after = time.perf_counter() - started, os.times()
    return wall, sum(after[2:4]) - sum(before[2:4])


def main() -> int:
    python = os.path.abspath(sys.argv[1] if sys.argv[1:] else DEFAULT_PYTHON)
    rounds = int(sys.argv[2]) if sys.argv[2:] else 5
    if not os.path.exists(python):
        sys.exit("name a Python that has torch, or run scripts/setup-full.d/torch.sh")
    commands = {
        "buildmedic doctor": [sys.executable, "-m", "buildmedic", "doctor", "--python", python],
        "torch collect_env": [python, "-m", "torch.utils.collect_env"],
    }
    with tempfile.TemporaryDirectory() as folder:
        # They take turns, so that both meet the same load. The first round only warms the caches.
        runs = [[timed(c, folder) for c in commands.values()] for _ in range(rounds + 1)][1:]
    walls = []
    for name, times in zip(commands, zip(*runs, strict=True), strict=True):
        wall, cpu = (statistics.median(column) for column in zip(*times, strict=True))
        walls.append(wall)
        print(f"{name}: {wall:.2f} s wall, {cpu:.2f} s CPU (median of {rounds})")
    print(f"doctor takes {walls[0] / walls[1]:.2f} of the time; the target is below 1")
    return int(walls[0] >= walls[1])


if __name__ == "__main__":
    sys.exit(main())
