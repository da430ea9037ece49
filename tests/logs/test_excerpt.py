import os
import random
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from buildmedic import explain
from buildmedic.logs.excerpt import BLOCK, CHUNK, ExcerptBuilder
from buildmedic.logs.literals import Hyperscan, WordIndex
from support.cases import CASES, explain_bytes
from support.tools import missing

TRIGGERS = [b"rror:", b"***", b"cannot open shared object", b"undefined reference to"]
NOISE = b"".join(
    b"[%d/90000] Building CXX object src/unit_%d.cpp.o\n" % (n, n) for n in range(30_000)
)


def hyperscan(literals):
    try:
        return Hyperscan(literals)
    except ImportError:
        missing("hyperscan")


def sieved(data, engine=WordIndex, step=CHUNK):
    sieve = ExcerptBuilder(lambda: TRIGGERS, engine, kept_whole=0)
    for at in range(0, len(data), step):
        sieve.feed(data[at : at + step])
    return sieve.finish()


def scattered(seed):
    rng = random.Random(seed)
    words = [b"x" * 30, b"\n", b"\n", b"y" * 900, b" ", b"z" * 20_000]
    parts = rng.choices(
        [*words, *TRIGGERS], weights=[300, 200, 200, 30, 100, 1, 1, 0.1, 0.1, 0.1], k=8000
    )
    return b"".join(parts)


few_letters = st.text("ab\n", min_size=1, max_size=40).map(str.encode)


@given(
    st.lists(few_letters, min_size=1, max_size=8, unique=True),
    st.lists(few_letters, max_size=6),
    st.data(),
)
def test_both_engines_find_exactly_the_literals_that_are_there(literals, filler, data):
    chunk = b"".join(data.draw(st.permutations([*filler, *literals[::2]])))
    expected = {literal for literal in literals if literal in chunk}
    assert WordIndex(literals).present(chunk) == expected
    assert hyperscan(literals).present(chunk) == expected


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.sampled_from([1000, 65_536, CHUNK, CHUNK + 1]))
def test_each_kept_piece_is_where_it_says_whatever_the_engine_and_the_reads(seed, step):
    data = scattered(seed)
    starts = [0, *(at + 1 for at, byte in enumerate(data) if byte == 10)]
    pieces = sieved(data, step=step)
    for piece in pieces:
        assert data.startswith(piece.data, starts[piece.number - 1] + piece.column)
    assert pieces == sieved(data, hyperscan)


@pytest.mark.parametrize("offset", range(-26, 2, 3))
def test_a_trigger_across_two_chunks_is_kept_with_what_follows(offset):
    data = NOISE[: 2 * CHUNK + offset] + b"cannot open shared object file: libz.so.1\n" + NOISE
    assert any(b"cannot open shared object file: libz.so.1" in piece.data for piece in sieved(data))


def test_of_endless_errors_the_first_and_last_are_kept_and_little_else():
    data = b"".join(b"a.c:%d: error: name_%x\n" % (n, n) for n in range(400_000))
    kept = b"".join(piece.data for piece in sieved(data))
    assert b"a.c:0: error" in kept
    assert b"a.c:399999: error" in kept
    assert len(kept) < 400 * BLOCK


@pytest.mark.parametrize(
    "case", [c for c in CASES if c.label["verdict"] == "failed"][::4], ids=lambda c: c.name
)
def test_a_cause_buried_in_a_long_log_is_found_at_its_line(case):
    short, long = explain_bytes(case.data), explain_bytes(NOISE + case.data + b"\n" + NOISE)
    assert long.findings[0].problem == short.findings[0].problem
    assert long.findings[0].evidence[0].line == short.findings[0].evidence[0].line + 30_000


def test_colour_inside_a_message_does_not_hide_it_in_a_long_log():
    coloured = b"\x1b[01ma.c:1:2:\x1b[m\x1b[K \x1b[01;31merror\x1b[0m: bad thing\n"
    assert explain_bytes(NOISE + coloured + NOISE).findings[0].summary == "a.c: bad thing"


def test_a_users_short_literal_is_found_in_a_long_log(tmp_path):
    rule = '[[problem]]\nid = "jam"\ntitle = "Paper jam"\n[[problem.wording]]\nliteral = "JAM 7"\n'
    (tmp_path / "rules.toml").write_text(rule)
    (tmp_path / "build.log").write_bytes(NOISE + b"JAM 7\n" + NOISE)
    assert (
        explain(tmp_path / "build.log", rules=[tmp_path / "rules.toml"]).findings[0].problem
        == "jam"
    )


def test_an_escape_near_the_end_loses_no_bytes():
    assert sieved(NOISE + b"\x1b(Brror: x\n")[-1].data.endswith(b"rror: x\n")


@pytest.mark.parametrize("rare_bytes", [0, 3, 5000])
@pytest.mark.parametrize("before", [0, 20_000])
def test_a_literal_is_found_however_often_its_rarest_byte_comes_first(before, rare_bytes):
    index, start = WordIndex([b"a FAIL"]), b"a FAI" * before + b" L" * rare_bytes
    assert index.present(start + b"a FAIL" + NOISE) == {b"a FAIL"}
    assert index.present(start + NOISE) == set()


def test_ctrl_c_during_a_search_loses_nothing_that_was_read():
    class Interrupted(WordIndex):
        stops = 1

        def present(self, chunk):
            self.stops -= 1
            if not self.stops:
                raise KeyboardInterrupt
            return super().present(chunk)

    excerpt = ExcerptBuilder(lambda: [b"error: "], Interrupted, kept_whole=0)
    with pytest.raises(KeyboardInterrupt):
        excerpt.feed(b"compiling\n" * 10_000 + b"error: odd\n" + b"compiling\n" * 40_000)
    assert any(b"error: odd" in piece.data for piece in excerpt.finish())


TWO_CORES = """
import os, signal
from buildmedic.logs.literals import TwoCores, WordIndex
literal, children = b"undefined reference to", f"/proc/self/task/{os.getpid()}/children"
engine = TwoCores(WordIndex([literal]), len(literal), chunks_alone=0)
def search():
    for at in range(100):
        assert engine.present(b"." * at + literal + b"." * (99 - at)) == {literal}, at
    assert engine.present(b"." * 100) == set()
search()
os.kill(int(open(children).read()), signal.SIGKILL)
search()
assert not open(children).read()
"""


def test_two_cores_find_a_literal_anywhere_even_if_one_process_is_killed():
    if not Path(f"/proc/self/task/{os.getpid()}/children").exists():
        pytest.skip("needs Linux's list of child processes")
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two processors")
    # The test runner has threads, and a process with threads does not fork.
    subprocess.run([sys.executable, "-c", TWO_CORES], check=True)
