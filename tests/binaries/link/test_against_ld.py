"""Random links must get the verdict of the real linker, and the same archive members."""

import pytest

from support.binaries import on_x86_64
from support.random_links import agree, generate, predicted_outcome, real_outcome
from support.tools import need

pytestmark = on_x86_64


def compare(seeds, tmp_path):
    need("as")
    verdicts = set()
    for seed in seeds:
        (folder := tmp_path / str(seed)).mkdir()
        arguments = generate(seed, folder)
        real, ours = (
            real_outcome("ld", arguments, folder),
            predicted_outcome("ld", arguments, folder),
        )
        assert agree(real, ours), f"seed {seed}: ld {' '.join(arguments)}\n{real}\n{ours}"
        verdicts.add(real.links)
    assert verdicts == {True, False}


@pytest.mark.parametrize("first", range(0, 50, 25))
def test_agrees_with_gnu_ld(first, tmp_path):
    compare(range(first, first + 25), tmp_path)


@pytest.mark.full
@pytest.mark.parametrize("first", range(0, 2000, 100))
def test_agrees_with_gnu_ld_on_two_thousand_links(first, tmp_path):
    compare(range(first, first + 100), tmp_path)
