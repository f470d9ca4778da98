import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import fisher_exact

from smearflow.validation import statistics

# Two flow meters, from "Statistical methods for assessing agreement between two methods of clinical measurement"
WRIGHT = np.array([494, 395, 516, 434, 476, 557, 413, 442, 650, 433, 417, 656, 267, 478, 178, 423, 427.0])
MINI = np.array([512, 430, 520, 428, 500, 600, 364, 380, 658, 445, 432, 626, 260, 477, 259, 350, 451.0])


def test_bland_and_altmans_own_example():
    bias, lower, upper = statistics.bland_altman(MINI, WRIGHT)
    assert bias == pytest.approx((-2.1, -22.0, 17.8), abs=0.06)
    assert (lower.value, upper.value) == pytest.approx((-2.1 - 1.96 * 38.8, -2.1 + 1.96 * 38.8), abs=0.1)
    assert upper.high - upper.value == pytest.approx(2.12 * 38.8 * np.sqrt(3 / 17), rel=0.01)
    assert statistics.pearson(WRIGHT, MINI).value == pytest.approx(0.94, abs=0.005)


# From R's mcr 1.3.3.1: mcreg(x, y, method.reg = "PaBa", method.ci = "analytical", slope.measure = "tangent")
@pytest.mark.parametrize(
    ("x", "y", "slope", "intercept"),
    [
        (WRIGHT, MINI, (1.06481481, 0.837078652, 1.3968254), (-24.30555556, -178.031746032, 82.9382022)),
        (
            [0, 0, 0, 0, 1, 1, 2, 2, 3, 5, 5, 8, 12, 20, 31, 45],
            [0, 0, 1, 2, 0, 1, 1, 4, 2, 4, 9, 7, 16, 17, 36, 41],
            (1, 0.860465116, 1.214285714),
            (0, -0.714285714, 0.127906977),
        ),
        (
            [12, 55, 31, 8, 70, 44, 23, 61, 17, 38],
            [15, 49, 36, 6, 77, 40, 29, 58, 13, 45],
            (1.021276596, 0.78125, 1.28571429),
            (0.287234043, -6.57142857, 8.1875),
        ),
    ],
)
def test_passing_bablok_is_that_of_rs_mcr(x, y, slope, intercept):
    found = statistics.passing_bablok(np.array(x, float), np.array(y, float))
    assert (*found[0], *found[1]) == pytest.approx((*slope, *intercept), abs=1e-6)


@pytest.mark.filterwarnings("error")
@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2)), max_size=6))
def test_few_or_tied_samples_give_a_finite_figure_or_none(points):
    x, y = np.array(points, float).reshape(-1, 2).T
    estimates = [statistics.pearson(x, y), *statistics.passing_bablok(x, y), *statistics.bland_altman(x, y)]
    assert not np.isinf(estimates).any()


@given(st.integers(0, 50), st.integers(50, 300), st.integers(0, 50), st.integers(50, 300))
def test_the_envelope_is_fishers_test(hits_a, total_a, hits_b, total_b):
    table = [[hits_a, total_a - hits_a], [hits_b, total_b - hits_b]]
    expected = min(fisher_exact(table, side).pvalue for side in ("less", "greater")) >= 0.025
    assert statistics.inside_envelope(hits_a, total_a, hits_b, total_b) == expected


def test_two_faultless_counts_are_inside_the_envelope():
    first, second = np.random.default_rng(0).binomial(100, 0.3, (2, 400))
    assert 0.95 <= statistics.inside_envelope(first, 100, second, 100).mean() < 0.995
