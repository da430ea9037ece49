"""Time `inspect` against `nm -D`, and `link` against GNU ld, in CPU seconds within one run.

Usage: python benchmarks/binaries.py [--library FILE] [--objects N] [--keep DIR]

The library defaults to torch's libtorch_cpu.so under .tools/torch. The objects are C++ that uses
the standard containers, built with -g -O0.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILDMEDIC = [sys.executable, "-m", "buildmedic"]
RUNS = 3
SHAPES = 6
PLACEHOLDER = b"unit0000"

# Each object has templates that all share, templates of its own, and a call into the next one.
SOURCE = """
#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <sstream>
#include <string>
#include <unordered_map>
#include <vector>

namespace next0000 { int run(const std::string &); }
namespace unit0000 {
struct Item { std::string name; %(value)s weight; };
int run(const std::string &text) {
  std::map<std::string, %(value)s> totals;
  std::unordered_map<int, std::vector<%(value)s>> buckets;
  std::vector<Item> items{{text, 1}, {text + "x", 2}};
  auto shared = std::make_shared<Item>(items[0]);
  std::function<%(value)s(const Item &)> weigh = [](const Item &item) { return item.weight; };
  for (auto &item : items) buckets[item.name.size()].push_back(totals[item.name] += weigh(item));
  std::sort(buckets[1].begin(), buckets[1].end());
  std::ostringstream out;
  out << shared->name << totals.size();
  return text.empty() ? 0 : next0000::run(out.str().substr(text.size() + 1));
}
}
"""


def measure(command: list[str], cwd: Path | None = None) -> tuple[float, float]:
    """The least CPU seconds of a few runs, children included, and the peak memory in MB."""
    results = []
    for _ in range(RUNS):
        child = subprocess.Popen(command, cwd=cwd, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode:
            sys.exit(f"{' '.join(command[:6])} ... exited with {child.returncode}")
        results.append((usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6))
    return min(seconds for seconds, _ in results), max(memory for _, memory in results)


def build_objects(folder: Path, count: int) -> list[str]:
    """Compiling them all would take half an hour, so a few are copied with their names changed."""
    shapes = []
    for value in ("int", "long", "double", "float", "short", "unsigned")[:SHAPES]:
        if not (path := folder / f"shape-{value}.obj").exists():
            compile_ = ["g++", "-g", "-O0", "-fPIC", "-xc++", "-c", "-", "-o", str(path)]
            subprocess.run(compile_, input=SOURCE % {"value": value}, text=True, check=True)
        shapes.append(path.read_bytes())
    names = [f"unit{number:04}.o" for number in range(count)]
    for number, name in enumerate(names):
        data = shapes[number % SHAPES].replace(PLACEHOLDER, b"unit%04d" % number)
        (folder / name).write_bytes(data.replace(b"next0000", b"unit%04d" % ((number + 1) % count)))
    return names


def compare(name: str, ours: tuple[float, float], tool: str, theirs: tuple[float, float]) -> None:
    print(
        f"{name}: {ours[0]:.2f} s, {ours[1]:.0f} MB; {tool}: {theirs[0]:.2f} s, {theirs[1]:.0f} MB;"
        f" {ours[0] / theirs[0]:.2f} times as long"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    torch = next(ROOT.glob(".tools/torch/lib/*/site-packages/torch/lib/libtorch_cpu.so"), None)
    parser.add_argument("--library", type=Path, default=torch)
    parser.add_argument("--objects", type=int, default=1200)
    parser.add_argument("--keep", type=Path, help="build the objects here, and leave them")
    options = parser.parse_args()

    if options.library:
        ours = measure([*BUILDMEDIC, "inspect", str(options.library)])
        theirs = measure(["nm", "-D", str(options.library)])
        compare(f"inspect {options.library.name}", ours, "nm -D", theirs)
    else:
        print("inspect: skipped; give --library, or install torch with `make test-full`")

    folder = options.keep or Path(tempfile.mkdtemp())
    try:
        folder.mkdir(exist_ok=True)
        objects = build_objects(folder, options.objects)
        size = sum((folder / name).stat().st_size for name in objects)
        line = ["g++", "-fuse-ld=bfd", "-shared", "-Wl,-z,defs", "-o", "libbig.so", *objects]
        ours = measure([*BUILDMEDIC, "link", "--", *line], folder)
        compare(
            f"link {len(objects)} objects ({size / 1e6:.0f} MB)", ours, "ld", measure(line, folder)
        )
    finally:
        if not options.keep:
            shutil.rmtree(folder)


if __name__ == "__main__":
    main()
