import pytest

from buildmedic.model.amounts import listed


@pytest.mark.parametrize(
    ("items", "text"),
    [("", ""), ("aa", "a"), ("abcd", "a, b, c and d"), ("abcde", "a, b, c and 2 more")],
)
def test_a_list_counts_its_rest_only_when_that_is_shorter(items, text):
    assert listed(items) == text
