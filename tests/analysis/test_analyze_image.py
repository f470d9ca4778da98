import subprocess
import sys

import numpy as np
import pytest
from drawing import field, single
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage
from skimage import data

import smearflow
from smearflow.images.resample import rescale
from smearflow.segmentation import segmenters
from smearflow.simulator import smear

MIXED = ("blast", "segmented_neutrophil", "eosinophil", "monocyte")


def dice(a, b):
    return 2 * ((a > 0) & (b > 0)).sum() / ((a > 0).sum() + (b > 0).sum())


def labels_in_order(result, points):
    found = result.cells.x + 1j * result.cells.y
    return [result.cells.label[(found - point).abs().idxmin()] for point in points]


def test_a_fields_cells_are_found_outlined_and_typed():
    drawn = field(*MIXED)
    result = smearflow.analyze_image(drawn.rgb)
    assert labels_in_order(result, drawn.white_cells) == list(MIXED)
    assert result.cells.counted.tolist() == [True] * 4
    assert dice(result.cell_mask, drawn.cell_mask) > 0.95
    assert dice(result.nucleus_mask, drawn.nucleus_mask) > 0.92
    assert np.array_equal(result.nucleus_mask, result.cell_mask * (result.nucleus_mask > 0))
    assert (result.problem, result.pixel_size_source) == ("", "estimated")


@settings(max_examples=8)
@given(st.floats(0.4, 2), st.integers(0, 3))
def test_magnification_and_turning_change_neither_cells_nor_true_size(zoom, turns):
    result = smearflow.analyze_image(np.rot90(rescale(field(*MIXED).rgb, zoom), turns))
    assert sorted(result.cells.group) == ["blast", "eosinophil", "monocyte", "neutrophil"]
    assert result.pixel_size_um == pytest.approx(0.1 / zoom, rel=0.1)


def test_an_analysers_neighbour_and_a_fields_cut_cell_are_not_counted():
    rng = np.random.default_rng(0)
    picture = smear.draw(rng, ["monocyte", "blast"], 360, 360, places=[180 + 180j, 290 + 75j]).rgb
    assert smearflow.analyze_image(picture).cells.set_index("label").counted.to_dict() == {
        "monocyte": True,
        "blast": False,
    }
    assert smearflow.analyze_image(picture, count="all").cells.counted.all()
    cut = smear.draw(rng, ["monocyte", "blast"], 720, 540, places=[500 + 200j, 20 + 300j]).rgb
    assert smearflow.analyze_image(cut).cells.sort_values("x").counted.tolist() == [False, True]


def test_a_small_field_with_nothing_at_its_centre_still_counts_its_cell():
    picture = smear.draw(np.random.default_rng(0), ["blast"], 400, 400, places=[100 + 100j]).rgb
    assert smearflow.analyze_image(picture).cells.counted.tolist() == [True]


def test_touching_blasts_come_apart():
    places = [250 + 200j, 380 + 200j, 315 + 312j, 445 + 312j]
    result = smearflow.analyze_image(smear.draw(np.random.default_rng(0), ["blast"] * 4, 720, 540, places=places).rgb)
    assert len(result.cells) == len({result.cell_mask[int(p.imag), int(p.real)] for p in places} - {0}) == 4


def test_red_cells_and_platelets_are_counted_within_three_percent():
    drawn = field("monocyte", size=(2400, 1800))
    result = smearflow.analyze_image(drawn.rgb)
    assert len(result.red_cells) == pytest.approx(len(drawn.red_cells), rel=0.03)
    assert len(result.platelets) == pytest.approx(len(drawn.platelets), rel=0.03)
    free = result.red_cells[result.red_cells.free]
    assert free.diameter.median() == pytest.approx(75, rel=0.05)
    assert (free.counted_as == "normal").mean() > 0.95
    assert result.red_cell_outlines.shape == (len(result.red_cells), 32, 2)


@pytest.mark.parametrize(
    ("shapes", "count"), [([(0, 55, 55)], 1), ([(0, 60, 42)], 1), ([(-22, 38, 38), (22, 38, 38)], 2)]
)
def test_one_large_red_cell_stays_whole_and_an_overlapping_pair_comes_apart(shapes, count):
    drawn = field("monocyte")
    rgb, (y, x) = drawn.rgb.copy(), np.indices(drawn.cell_mask.shape)
    z = x + 1j * y - 200 - 200j
    rgb[np.abs(z) < 110] = 253, 229, 205
    for shift, width, height in shapes:
        rgb[np.hypot((z.real - shift) / width, z.imag / height) < 1] = 205, 165, 165
    red = smearflow.analyze_image(ndimage.gaussian_filter(rgb, (1, 1, 0)), 0.1).red_cells
    assert (np.hypot(red.x - 200, red.y - 200) < 60).sum() == count


def test_an_eyepiece_uneven_light_a_cast_and_a_scale_bar_leave_the_cells():
    places = [330 + 330j, 560 + 350j, 350 + 560j, 560 + 570j]
    rgb = smear.draw(np.random.default_rng(1), MIXED, 900, 900, places=places).rgb
    radius = np.hypot(*(np.indices((900, 900)) - 450))
    light = ndimage.gaussian_filter((radius < 430) * (1 - 0.35 * (radius / 430) ** 2), 4)[..., None] * (
        0.85,
        0.97,
        1.05,
    )
    photo = (rgb * light).astype(np.uint8)
    photo[760:772, 380:520] = 0
    result = smearflow.analyze_image(photo)
    assert len(result.cells) == 4
    assert labels_in_order(result, places) == list(MIXED)


@pytest.mark.parametrize(
    "rgb",
    [
        np.zeros((480, 640, 3), np.uint8),
        np.random.default_rng(0).normal((236, 228, 220), 2, (480, 640, 3)).astype(np.uint8),
        data.astronaut(),
    ],
)
def test_what_is_no_smear_has_no_cell_and_says_so(rgb):
    result = smearflow.analyze_image(rgb)
    assert (len(result.cells), result.cell_mask.any(), result.problem) == (0, False, "no smear")


@pytest.mark.parametrize(
    ("spoil", "size_um", "problem"),
    [
        (lambda rgb: ndimage.gaussian_filter(rgb, (12, 12, 0)), None, "out of focus"),
        (lambda rgb: rescale(rgb, 0.18), None, "too coarse"),
        (lambda rgb: rgb[..., ::-1], None, "red and blue channels swapped"),
        (lambda rgb: rgb, 0.2, "pixel size does not fit the cells"),
    ],
)
def test_an_unfit_image_is_marked_with_the_reason(spoil, size_um, problem):
    assert smearflow.analyze_image(spoil(field(*MIXED).rgb), size_um).problem == problem


@pytest.mark.parametrize("name", segmenters.NAMES[1:])
def test_each_published_segmenter_outlines_a_clean_cell_and_survives_blank_glass(name):
    drawn = single("blast")
    result = smearflow.analyze_image(drawn.rgb, 0.1, segmenter=name)
    assert dice(result.cell_mask, drawn.cell_mask) > 0.8
    assert dice(result.nucleus_mask, drawn.nucleus_mask) > 0.7
    assert smearflow.analyze_image(np.full((64, 64, 3), 230, np.uint8), 0.1, segmenter=name).cells.empty


def test_an_error_names_the_file(tmp_path):
    with pytest.raises(smearflow.ImageError, match=r"gone\.jpg: No such file"):
        smearflow.analyze_image(tmp_path / "gone.jpg")


def test_one_image_needs_no_server_cluster_or_compiler(tmp_path):
    Image.fromarray(single("blast").rgb).save(tmp_path / "a.png")
    script = "import sys, smearflow; print(smearflow.analyze_image(sys.argv[1]).cells.label[0], *sys.modules)"
    printed = subprocess.run(
        [sys.executable, "-c", script, tmp_path / "a.png"], capture_output=True, text=True, check=True
    ).stdout.split()
    assert printed[0] == "blast"
    assert not {"prefect", "mlflow", "distributed", "dask", "torch", "numba", "sklearn"} & set(printed)
