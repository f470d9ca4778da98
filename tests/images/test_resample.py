import numpy as np
import pytest

from smearflow.images.resample import rescale

FACTORS = [0.9, 0.6, 0.4, 0.26, 0.16, 0.07]


@pytest.mark.parametrize("factor", FACTORS)
def test_a_reduced_spot_stays_in_its_place(factor):
    y, x = np.mgrid[:603, :801]
    spot = np.exp(-((x - 610) ** 2 + (y - 450) ** 2) / (2 * 25**2)).astype(np.float32)
    small = rescale(spot, factor)
    rows, columns = np.indices(small.shape) + 0.5
    place = np.average(columns, weights=small) / small.shape[1], np.average(rows, weights=small) / small.shape[0]
    assert place == pytest.approx((610.5 / 801, 450.5 / 603), abs=0.2 / small.shape[0])


@pytest.mark.parametrize("factor", FACTORS[2:])
def test_reducing_averages_noise_out(factor):
    noise = np.random.default_rng(0).normal(0, 1, (600, 800)).astype(np.float32)
    assert rescale(noise, factor).std() < 1.4 * factor  # a perfect average leaves `factor`
