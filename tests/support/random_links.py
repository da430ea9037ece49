"""Seeded random links, and what a real linker and buildmedic each make of them."""

import random
import re
import subprocess
from dataclasses import dataclass

import buildmedic


@dataclass(frozen=True)
class Outcome:
    links: bool
    members: frozenset
    duplicates: frozenset
    undefined: frozenset


def _source(rng, names, *, shared=False):
    """x86-64 assembly that defines and uses a few of the names, in every way that a linker knows."""
    lines, uses = [], []
    for name in rng.sample(names, rng.randint(1, 4)):
        kinds = {"strong": 5, "variable": 2, "weak": 2, "use": 6, "weak use": 2}
        if not shared:
            kinds |= {"common": 2, "comdat": 3, "mention": 1, "hidden": 0.4, "hidden use": 0.3}
        kind = rng.choices(list(kinds), list(kinds.values()))[0]
        weak = kind in ("weak", "weak use") or (kind == "comdat" and rng.random() < 0.6)
        if kind == "common":
            lines.append(f".comm {name},8,8")
            continue
        lines.append(f".{'weak' if weak else 'globl'} {name}")
        if "hidden" in kind:
            lines.append(f".hidden {name}")
        if kind == "variable":
            lines += [f'.section .data.{name},"aw"', f".type {name},@object", f".size {name},8"]
            lines.append(f"{name}: .quad 1")
        elif "use" in kind:
            uses.append(name)
        elif kind != "mention":
            flags = f'"axG",@progbits,{name},comdat' if kind == "comdat" else '"ax"'
            lines += [f".section .text.{name},{flags}", f".type {name},@function", f"{name}: ret"]
            lines.append(f".size {name},1")
    # A use lands in whichever section came last, which may be a COMDAT group that is discarded.
    lines += [".text"] * (rng.random() < 0.5)
    lines += [f"mov {name}@GOTPCREL(%rip), %rax" for name in uses]
    return "\n".join(lines) + "\n"


def generate(seed, folder):
    """Build the inputs in `folder`, and return the arguments of the link."""
    rng = random.Random(seed)
    names = [f"s{number}" for number in range(rng.choice([5, 8, 12]))]

    def run(*words, source=None):
        subprocess.run(words, cwd=folder, input=source, text=True, check=True)

    def assemble(name, start="", **options):
        run("as", "--noexecstack", "-o", name, source=start + _source(rng, names, **options))
        return name

    units = [[assemble("main.o", ".globl _start\n_start: ret\n")]]
    units += [[assemble(f"o{number}.o")] for number in range(rng.choice([0, 0, 1, 2]))]
    for number in range(rng.randint(1, 3)):
        members = [assemble(f"m{number}{letter}.o") for letter in "abcd"[: rng.randint(1, 4)]]
        run("ar", rng.choice(["rcs", "rcs", "rcsT"]), f"liba{number}.a", *members)
        words = [rng.choice([f"liba{number}.a", f"-la{number}"])]
        whole = rng.random() < 0.08
        units.append(["--whole-archive", *words, "--no-whole-archive"] if whole else words)
        units += [words] * (rng.random() < 0.15)
    for number in range(rng.choice([0, 0, 1, 2])):
        run("ld", "-shared", "-o", f"libd{number}.so", assemble(f"d{number}.o", shared=True))
        units.append([rng.choice(["--as-needed", "--no-as-needed"]), f"-ld{number}"])
    fixed = rng.choice([0, 1, 1])
    units[fixed:] = rng.sample(units[fixed:], len(units) - fixed)
    if rng.random() < 0.35:
        start, end = sorted(rng.sample(range(len(units) + 1), 2))
        units[start:end] = [["--start-group"], *units[start:end], ["--end-group"]]
    options = rng.choice([[], [], ["-pie"], ["-shared"], ["-shared", "-z", "defs"]])
    options += ["--gc-sections"] * (rng.random() < 0.15)
    options += ["-u", rng.choice(names)] * (rng.random() < 0.1)
    return ["-o", "out", "-L.", *options, *(word for unit in units for word in unit)]


def real_outcome(linker, arguments, folder):
    done = subprocess.run(
        [linker, "-t", "-t", *arguments], cwd=folder, capture_output=True, text=True
    )
    undefined = r"(?:undefined reference to|undefined symbol:?|hidden symbol:?) `?(s\d+)"
    return Outcome(
        done.returncode == 0,
        frozenset(re.findall(r"m\d[a-d]\.o", done.stdout)),
        frozenset(
            re.findall(r"(?:multiple definition of|duplicate symbol:) `?(s\d+)", done.stderr)
        ),
        frozenset(re.findall(undefined, done.stderr)),
    )


def predicted_outcome(linker, arguments, folder):
    report = buildmedic.link([linker, *arguments], cwd=folder, env={})
    assert report.verdict in ("passed", "failed")
    return Outcome(
        report.verdict == "passed",
        frozenset(re.findall(r"m\d[a-d]\.o", " ".join(report.details["objects"]))),
        frozenset(duplicate["symbol"] for duplicate in report.details["duplicates"]),
        frozenset(symbol["symbol"] for symbol in report.details["undefined"] if symbol["fatal"]),
    )


def agree(real, ours):
    """ld stops early at some errors, so it may list fewer undefined symbols than there are."""
    same = (real.links, real.members, real.duplicates) == (
        ours.links,
        ours.members,
        ours.duplicates,
    )
    return same and real.undefined <= ours.undefined
