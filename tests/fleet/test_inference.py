"""Each statistic against its definition, worked out the slow way in exact arithmetic."""

import math
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from autogen_policies.fleet.inference import (
    Share,
    difference_interval,
    fisher_p,
    holm,
    median_interval,
    percentile,
    split_at_median,
)

shares = st.integers(1, 60).flatmap(lambda total: st.builds(Share, st.integers(0, total), st.just(total)))


@given(shares)
def test_the_ends_of_an_interval_are_where_the_score_test_rejects(share):
    low, high = share.interval()
    assert 0 <= low <= share.value <= high <= 1
    assert low < high
    for end in {low, high} - {0, 1}:
        assert abs(share.value - end) / math.sqrt(end * (1 - end) / share.total) == pytest.approx(1.959964)


@pytest.mark.parametrize(("before", "after", "size"), [(0.5, 0.5, 20), (0.9, 0.6, 30), (0.98, 0.9, 50)])
def test_the_interval_of_a_difference_covers_the_truth_about_95_times_in_100(before, after, size):
    def chance(hits, rate):
        return math.comb(size, hits) * rate**hits * (1 - rate) ** (size - hits)

    covered = 0
    for a in range(size + 1):
        for b in range(size + 1):
            low, high = difference_interval(Share(a, size), Share(b, size))
            covered += chance(a, before) * chance(b, after) * (low <= after - before <= high)
    assert 0.935 < covered < 0.98


@given(shares, shares)
def test_fishers_p_is_twice_the_smaller_hypergeometric_tail(first, second):
    hits = first.hits + second.hits
    ways = [math.comb(first.total, k) * math.comb(second.total, hits - k) for k in range(hits + 1)]
    tail = Fraction(min(sum(ways[: first.hits + 1]), sum(ways[first.hits :])), sum(ways))
    assert fisher_p(first, second) == pytest.approx(float(min(1, 2 * tail)))


def test_fishers_p_meets_the_normal_one_on_a_million_runs():
    z = 0.002 / math.sqrt(0.801 * 0.199 * 2 / 500_000)
    assert fisher_p(Share(400_000, 500_000), Share(401_000, 500_000)) == pytest.approx(math.erfc(z / 2**0.5), rel=0.02)
    assert fisher_p(Share(0, 500_000), Share(500_000, 500_000)) == 0


def test_holm_multiplies_by_the_tests_left_and_keeps_the_order():
    assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])


def test_a_percentile_is_a_value_that_some_run_had():
    assert [percentile(range(1, 11), percent) for percent in (0, 50, 51, 90, 99, 100)] == [1, 5, 6, 9, 10, 10]


@pytest.mark.parametrize("size", [6, 9, 20, 101, 1000])
def test_the_medians_interval_is_the_narrowest_that_covers_95_percent(size):
    def coverage(rank):
        return Fraction(sum(math.comb(size, k) for k in range(rank, size - rank + 1)), 2**size)

    low, high = median_interval(range(1, size + 1))
    assert high == size + 1 - low
    assert coverage(low) >= 0.95 > coverage(low + 1)


def test_five_values_give_no_interval_for_the_median():
    assert median_interval(range(5)) is None


def test_ties_at_the_top_do_not_hide_a_difference():
    assert split_at_median([2, 2, 2, 9], [9, 9, 9, 9]) == (2, Share(1, 4), Share(4, 4))
    assert split_at_median([3, 3], [3]) == (3, Share(0, 2), Share(0, 1))
