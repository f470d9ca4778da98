import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import qmc

from smearflow.differential import repeats


@pytest.fixture(scope="module")
def film():
    """The middles of a monolayer's red cells, in µm, in a square of 400."""
    return 400 * qmc.PoissonDisk(2, radius=7 / 400, rng=0).fill_space() @ [1, 1j]


def seen(rng, film, cell, keep=lambda offsets: True, camera=1):
    """A picture's landmarks: a few are missed, and all are a little off."""
    offsets = film - cell
    offsets = offsets[(np.abs(offsets) > 8) & keep(offsets) & (rng.random(len(film)) > 0.05)]
    offsets = offsets * camera + rng.normal(0, 0.1, (len(offsets), 2)) @ [1, 1j]
    return repeats.landmarks(rng.normal(0, 0.2, 2) @ [1, 1j], offsets, 1)


def in_turn(*surroundings):
    return repeats.photographed_before(list(surroundings), np.arange(len(surroundings))).tolist()


@given(st.integers(0, 10**6), st.floats(-np.pi, np.pi), st.floats(0.85, 1.15))
def test_a_cell_is_known_again_from_a_shared_strip_at_any_turn_and_misjudged_scale(film, seed, turn, zoom):
    rng = np.random.default_rng(seed)
    cell = rng.uniform(100, 300, 2) @ [1, 1j]
    left = seen(rng, film, cell, lambda offsets: offsets.real < 18)
    right = seen(rng, film, cell, lambda offsets: offsets.real > -18, zoom * np.exp(1j * turn))
    assert in_turn(left, right) == [False, True]


def test_no_two_cells_of_a_large_sample_are_taken_for_one_not_even_neighbours(film):
    rng = np.random.default_rng(0)
    cells = (np.arange(50, 350, 12)[:, None] + 1j * np.arange(50, 350, 12)).ravel()
    assert not any(in_turn(*(seen(rng, film, cell) for cell in cells)))


def test_cells_beside_two_platelet_clumps_are_two():
    rng = np.random.default_rng(0)
    clumps = [repeats.landmarks(0, 12 + rng.normal(0, 2, (32, 2)) @ [1, 1j], 1) for _ in range(100)]
    assert not any(in_turn(*clumps))


def test_of_many_pictures_of_one_cell_only_the_first_counts(film):
    rng = np.random.default_rng(0)
    assert in_turn(*(seen(rng, film, 200 + 200j) for _ in range(40))) == [False] + [True] * 39
    assert in_turn(*[seen(rng, film, 200 + 200j)] * 40) == [False] + [True] * 39


def test_a_cell_with_nothing_around_it_always_counts():
    assert in_turn(*[np.empty(0, np.float32)] * 2, *[np.ones(8, np.float32)] * 2) == [False] * 4
