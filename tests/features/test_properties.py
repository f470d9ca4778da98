from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from drawing import field, single
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import smearflow
from smearflow.features import manual
from smearflow.features.sets import feature_set
from smearflow.images.resample import rescale

LABELS = st.sampled_from(["segmented_neutrophil", "eosinophil", "lymphocyte", "monocyte", "blast"])


def measured(rgb, cells, nuclei, features="full", size=0.1):
    return smearflow.measure(rgb, cells, nuclei, features, size).iloc[0].drop("cell")


def arrays(label, seed=0):
    drawn = single(label, seed)
    return drawn.rgb, drawn.cell_mask, drawn.nucleus_mask


@settings(max_examples=10)
@given(LABELS, st.integers(0, 3), st.booleans(), st.integers(0, 50), st.integers(0, 50))
def test_turning_flipping_and_shifting_change_only_the_orientation(label, turns, flip, down, across):
    before = measured(*arrays(label))
    after = measured(*(np.rot90(array[down:, across:][:: -1 if flip else 1], turns) for array in arrays(label)))
    if turns % 2:
        after = after.rename(
            lambda name: name.replace("h_", "V_").replace("v_", "h_").replace("V_", "v_") if "haar" in name else name
        )
    kept = [name for name in before.index if "orientation" not in name]
    pd.testing.assert_series_equal(before[kept], after[kept], rtol=1e-6, atol=1e-9)


@settings(max_examples=6)
@given(LABELS, st.sampled_from([0.05, 0.093, 0.1, 0.21]))
def test_pixels_outside_a_region_do_not_count_at_any_scale(label, size):
    rgb, cells, nuclei = arrays(label)
    noise = np.random.default_rng(0).integers(0, 256, rgb.shape, np.uint8)
    before, after = (
        measured(image, cells, nuclei, size=size) for image in (rgb, np.where(nuclei[..., None], rgb, noise))
    )
    pd.testing.assert_series_equal(before.filter(regex="^nucleus_"), after.filter(regex="^nucleus_"))


def test_two_magnifications_give_comparable_numbers():
    rgb, cells, nuclei = arrays("monocyte")
    doubled = measured(rescale(rgb, 2), *(mask.repeat(2, 0).repeat(2, 1) for mask in (cells, nuclei)), "standard", 0.05)
    names = [
        "cell_area_um2",
        "nucleus_diameter_um",
        "nucleus_grey_mean",
        "nucleus_grey_glcm_entropy",
        "nucleus_grey_glrlm_runs_per_pixel",
    ]
    assert doubled[names].tolist() == pytest.approx(measured(rgb, cells, nuclei, "standard")[names].tolist(), rel=0.1)


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.floats(0.02, 1), st.floats(0, 1), st.sampled_from([0.02, 0.1, 0.9]), st.booleans())
def test_any_mask_gives_numbers_or_nulls_but_never_infinity(seed, cover, nuclear, size, flat):
    rng = np.random.default_rng(seed)
    cells = np.zeros((24, 24), int)
    height, width = rng.integers(1, 25, 2)
    cells[:height, :width] = rng.random((height, width)) < cover
    rgb = np.full((24, 24, 3), (90, 40, 150), np.uint8) if flat else rng.integers(0, 256, (24, 24, 3), np.uint8)
    table = smearflow.measure(rgb, cells, cells * (rng.random(cells.shape) < nuclear), "full", size)
    assert bool(len(table)) == cells.any()
    assert not np.isinf(table.to_numpy(float)).any()


def test_a_missing_region_is_null_and_the_others_are_not():
    rgb, cells, _ = arrays("lymphocyte")
    speck = np.zeros_like(cells)
    speck[180, 180] = 1
    bare, empty = measured(rgb, cells, cells), measured(rgb, cells, speck)
    assert bare.filter(regex="^cytoplasm_").isna().all()
    assert bare.nucleus_to_cell_ratio == 1
    assert empty.filter(regex="^nucleus_").isna().all()
    assert bare.filter(regex="^cell_").notna().all()
    assert empty.filter(regex="^cell_").notna().all()


def test_a_thin_rim_of_cytoplasm_has_every_feature():
    rgb, cells, _ = arrays("lymphocyte")
    assert measured(rgb, cells, ndimage.binary_erosion(cells, iterations=2)).notna().all()


def test_cells_keep_their_numbers_whatever_the_gaps_and_the_nuclei_are_numbered():
    drawn = field("blast", "lymphocyte", "monocyte")
    plain = smearflow.measure(drawn.rgb, drawn.cell_mask, drawn.nucleus_mask, pixel_size_um=0.1)
    gapped = smearflow.measure(
        drawn.rgb, np.array([0, 3, 70, 2**40])[drawn.cell_mask], drawn.nucleus_mask > 0, pixel_size_um=0.1
    )
    binary = smearflow.measure(drawn.rgb, 255 * (drawn.cell_mask > 0), drawn.nucleus_mask, pixel_size_um=0.1)
    assert sorted(binary.cell_area_um2) == sorted(plain.cell_area_um2)
    assert gapped.cell.tolist() == [3, 70, 2**40]
    pd.testing.assert_frame_equal(plain.drop(columns="cell"), gapped.drop(columns="cell"))


def test_without_a_pixel_size_the_scale_is_estimated_and_says_so():
    rgb, cells, nuclei = arrays("blast")
    table = smearflow.measure(rgb, cells, nuclei)
    assert table.cell_area_um2[0] == pytest.approx(cells.sum() / 100, rel=0.2)
    assert table.attrs["pixel_size_source"] == "estimated"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda rgb, cells, nuclei: (rgb, cells[1:], nuclei), "must be of one size"),
        (lambda rgb, cells, nuclei: (rgb, cells, np.roll(nuclei, 150, 0)), "outside every cell"),
        (lambda rgb, cells, nuclei: (rgb, cells / 2, nuclei), "whole number"),
        (lambda rgb, cells, nuclei: (rgb, cells, nuclei, "textur"), "no feature set or family 'textur'"),
        (lambda rgb, cells, nuclei: (rgb, cells, nuclei, "standard", 10), "at 10 pixels per µm that is 0.1"),
    ],
)
def test_bad_arguments_are_named(change, words):
    with pytest.raises(smearflow.InputError, match=words):
        smearflow.measure(*change(*arrays("lymphocyte")))


def test_the_sets_have_their_promised_sizes_and_every_column_is_described():
    standard, full = feature_set("standard"), feature_set("full")
    assert 150 <= len(standard.columns) <= 250
    assert len(full.columns) >= 2379
    assert set(standard.index) < set(full.index)
    assert all(all(column.statistic) and column.name == column.name.lower() for column in full.columns)
    pd.testing.assert_series_equal(measured(*arrays("blast"), "standard"), measured(*arrays("blast"))[standard.index])


def test_the_docs_show_todays_catalogue():
    assert (Path(__file__).parents[2] / "docs" / "feature-catalogue.md").read_text(
        encoding="utf-8"
    ) == manual.markdown() + "\n"
