"""Every family beside an outside implementation, or a worked example, on the same pixels."""

from itertools import groupby

import cv2
import mahotas
import numpy as np
import pytest
import pywt
from drawing import single
from scipy import ndimage, stats
from skimage import color, draw, measure
from skimage.feature import graycoprops

import smearflow
from smearflow.features.cooccurrence import HARALICK_13

REGIONS = ("nucleus", "cytoplasm", "cell")


@pytest.fixture(scope="module", params=["segmented_neutrophil", "monocyte"])
def cell(request):
    drawn = single(request.param)
    row = smearflow.measure(drawn.rgb, drawn.cell_mask, drawn.nucleus_mask, "full", 0.1).iloc[0]
    whole, nucleus = drawn.cell_mask > 0, drawn.nucleus_mask > 0
    return drawn.rgb, dict(zip(REGIONS, (nucleus, whole & ~nucleus, whole), strict=True)), row


@pytest.mark.parametrize("region", REGIONS)
def test_shape_agrees_with_scikit_image(cell, region):
    _, masks, row = cell
    (own,) = measure.regionprops(masks[region].astype(int))
    expected = {
        "area_um2": own.area / 100,
        "perimeter_um": own.perimeter_crofton / 10,
        "diameter_um": own.equivalent_diameter_area / 10,
        "major_axis_um": own.axis_major_length / 10,
        "minor_axis_um": own.axis_minor_length / 10,
        "eccentricity": own.eccentricity,
        "orientation_deg": np.degrees(own.orientation),
        "extent": own.extent,
        "euler_number": own.euler_number,
        "convex_area_um2": own.area_convex / 100,
        "solidity": own.solidity,
        "convexity": measure.perimeter_crofton(own.image_convex) / own.perimeter_crofton,
        "circularity": 4 * np.pi * own.area / own.perimeter_crofton**2,
    } | {f"hu{order}": value for order, value in enumerate([*own.moments_hu[:6], abs(own.moments_hu[6])], 1)}
    assert {name: row[f"{region}_{name}"] for name in expected} == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("region", REGIONS)
def test_first_order_statistics_agree_with_scipy(cell, region):
    rgb, masks, row = cell
    values = rgb[..., 1][masks[region]].astype(float)
    shares = np.bincount(values.astype(int)) / len(values)
    expected = {
        "mean": values.mean(),
        "sd": values.std(),
        "variance": values.var(),
        "skewness": stats.skew(values),
        "kurtosis": stats.kurtosis(values),
        "energy": shares @ shares,
        "entropy": stats.entropy(shares, base=2),
    } | dict(zip(("p10", "median", "p90"), np.quantile(values, (0.1, 0.5, 0.9), method="inverted_cdf"), strict=True))
    assert {name: row[f"{region}_green_{name}"] for name in expected} == pytest.approx(expected)


def test_colour_spaces_agree_with_scikit_image_within_their_eight_bits(cell):
    rgb, masks, row = cell
    pixels = rgb[masks["nucleus"]]
    hue, saturation, value = color.rgb2hsv(pixels).mean(axis=0)
    assert row[[f"nucleus_lab_{axis}_mean" for axis in "lab"]].tolist() == pytest.approx(
        color.rgb2lab(pixels).mean(axis=0), abs=0.3
    )
    assert row.nucleus_hue_mean_deg == pytest.approx(360 * hue, abs=0.5)
    assert [row.nucleus_saturation_mean, row.nucleus_value_mean] == pytest.approx([saturation, value], abs=0.002)
    assert row.nucleus_magenta_mean == pytest.approx((1 - pixels[:, 1] / pixels.max(axis=1)).mean(), abs=0.002)
    assert row.nucleus_black_mean == pytest.approx(1 - value)


def haralick(levels, mask):
    """mahotas leaves out the level 0, so ours are raised by one, which adds 2 to the sum average."""
    values = mahotas.features.haralick(
        ((levels + 1) * mask).astype(np.uint8), ignore_zeros=True, return_mean=True, use_x_minus_y_variance=True
    )
    return dict(zip(HARALICK_13, values - 2 * (np.array(HARALICK_13) == "sum_average"), strict=True))


@pytest.mark.parametrize("region", REGIONS)
def test_cooccurrence_agrees_with_mahotas_and_scikit_image(cell, region):
    rgb, masks, row = cell
    levels = rgb[..., 1] >> 2
    expected = haralick(levels, masks[region])
    matrices = np.stack(
        [mahotas.features.texture.cooccurence((levels + 1) * masks[region], way)[1:, 1:] for way in range(4)], -1
    )
    named = {"dissimilarity": "dissimilarity", "root_asm": "energy", "joint_average": "mean"}
    expected |= {ours: graycoprops(matrices[:, :, None], theirs).mean() for ours, theirs in named.items()}
    p = matrices / matrices.sum(axis=(0, 1))
    i, j = np.indices(p.shape[:2])[..., None]
    centred, gap = i + j - 2 * (i * p).sum(axis=(0, 1)), np.abs(i - j)
    weights = {
        "autocorrelation": i * j,
        "cluster_shade": centred**3,
        "cluster_prominence": centred**4,
        "equal_share": gap == 0,
    }
    weights |= {"inverse_difference": 1 / (1 + gap), "idn": 1 / (1 + gap / 64), "idmn": 1 / (1 + (gap / 64) ** 2)}
    weights |= {"inverse_variance": (gap > 0) / np.maximum(gap, 1) ** 2, "covariance": (centred**2 - gap**2) / 4}
    expected |= {name: (weight * p).sum(axis=(0, 1)).mean() for name, weight in weights.items()}
    expected |= {
        "max_probability": p.max(axis=(0, 1)).mean(),
        "marginal_entropy": stats.entropy(p.sum(axis=0), base=2).mean(),
    }
    together = matrices.sum(axis=2)[np.ix_(*[matrices.any(axis=(0, 2))] * 2)]
    step = together / together.sum(axis=1, keepdims=True)
    expected["max_correlation"] = np.sort(np.linalg.eigvals(step @ step).real)[-2] ** 0.5
    assert {name: row[f"{region}_green_glcm_{name}"] for name in expected} == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("region", REGIONS)
def test_run_lengths_agree_with_a_plain_count(cell, region):
    rgb, masks, row = cell
    levels = (((rgb[..., 1] >> 3) + 1) * masks[region])[90:270, 90:270].astype(int)
    diagonals = [[turned.diagonal(k) for k in range(-179, 180)] for turned in (levels, levels[::-1])]
    found = []
    for lines in (levels, levels.T, *diagonals):
        g, r = np.array([(level, len(list(run))) for line in lines for level, run in groupby(line.tolist()) if level]).T
        means = {"short_runs": r**-2.0, "long_runs": r**2, "low_levels": g**-2.0, "high_levels": g**2}
        means |= {
            "short_low": (r * g) ** -2.0,
            "short_high": (g / r) ** 2,
            "long_low": (r / g) ** 2,
            "long_high": (r * g) ** 2,
        }
        means |= {"level_nonuniformity": np.bincount(g)[g], "length_nonuniformity": np.bincount(r)[r]}
        found.append({name: values.mean() for name, values in means.items()} | {"runs_per_pixel": len(r) / r.sum()})
    expected = {name: np.mean([one[name] for one in found]) for name in found[0]}
    assert {name: row[f"{region}_green_glrlm_{name}"] for name in expected} == pytest.approx(expected)


def test_feature_matrix_of_a_ramp_is_as_worked_by_hand():
    # Levels rise by 2 a column and 1 a row, so D(dy, dx) = |2 dx + dy|: 0 at (2, -1), and linear along both axes.
    rgb = np.zeros((40, 40, 3), np.uint8) + np.uint8([0, 0, 200])
    rgb[..., 1] = 2 * np.arange(40) + np.arange(40)[:, None]
    mask = np.ones((40, 40), int)
    row = smearflow.measure(rgb, mask, 0 * mask, "feature_matrix", 0.1).iloc[0].filter(like="cell_green_sfm")
    mean = np.mean([abs(2 * dx + dy) for dy in range(5) for dx in range(-4, 5) if (dy, dx) > (0, 0)])
    assert row.tolist() == pytest.approx([100 / (1 + mean), ((4 + 1) / 2) ** 0.5, 1, 2])


@pytest.mark.parametrize("region", REGIONS)
def test_wavelet_statistics_agree_with_pywavelets(cell, region):
    rgb, masks, row = cell
    plane = 255.0 - rgb.max(axis=2)
    for level, (_, details) in zip((2, 1), pywt.swt2(plane, "haar", 2), strict=True):
        inside = ndimage.binary_erosion(masks[region], np.ones((2**level,) * 2), origin=-(2 ** (level - 1)))
        for direction, detail in zip("hvd", details, strict=True):
            name, values = f"{region}_black_haar{level}{direction}", np.abs(detail).round(6)
            assert [row[f"{name}_mean"], row[f"{name}_sd"]] == pytest.approx(
                [values[inside].mean(), values[inside].std()]
            )
            assert row[f"{name}_glcm_entropy"] == pytest.approx(
                haralick(np.minimum(values, 63).astype(int), inside)["entropy"]
            )


@pytest.mark.parametrize("region", REGIONS)
def test_granulometry_agrees_with_scipy_morphology(cell, region):
    rgb, masks, row = cell
    mask, plane = masks[region], 255.0 - rgb.max(axis=2)
    probes = [ndimage.generate_binary_structure(2, 1 + step % 2) for step in range(3)]

    def erode(image, probe):
        return ndimage.grey_erosion(np.where(mask, image, np.inf), footprint=probe)

    for shade, image in (("bright", plane), ("dark", -plane)):
        eroded, openings = [image], [image]
        for step, probe in enumerate(probes):
            eroded.append(opened := erode(eroded[-1], probe))
            for back in probes[step::-1]:
                opened = -erode(-opened, back)
            openings.append(opened)
        for curve, images in (("gran", openings), ("pseudogran", eroded)):
            expected = -np.diff([one[mask].mean() for one in images])
            assert [row[f"{region}_black_{curve}_{shade}{step}"] for step in (1, 2, 3)] == pytest.approx(expected)


def discs(*circles):
    mask = np.zeros((200, 200), np.uint8)
    for x, y, radius in circles:
        mask[draw.disk((y, x), radius)] = 1
    return mask


def shape_of(cell_mask, nucleus_mask):
    return smearflow.measure(single("blast").rgb[:200, :200], cell_mask, nucleus_mask, "shape", 0.1).iloc[0]


def test_a_disc_within_a_disc_has_the_ratios_of_geometry():
    row = shape_of(discs((100, 100, 80)), discs((120, 100, 40)))
    expected = {
        "cell_circularity": 1,
        "cell_relative_area": 1,
        "cell_relative_perimeter": 1,
        "nucleus_relative_roundness": 1,
    }
    expected |= {
        "nucleus_to_cell_ratio": 1 / 4,
        "nucleus_to_cytoplasm_ratio": 1 / 3,
        "nucleus_to_red_cell_ratio": (8 / 7.5) ** 2,
    }
    expected |= {
        "nucleus_offset_um": 2,
        "nucleus_relative_offset": 1 / 4,
        "nucleus_lobes": 1,
        "nucleus_dents": 0,
        "cytoplasmic_profile_um2": 0,
    }
    assert row[list(expected)].to_dict() == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("count", [3, 4, 5])
def test_a_flower_has_as_many_dents_as_petals_and_a_chain_as_many_lobes_as_beads(count):
    angles = 2 * np.pi * np.arange(count) / count
    flower = discs((100, 100, 24), *((100 + 36 * np.cos(a), 100 + 36 * np.sin(a), 24) for a in angles))
    chain = cv2.line(
        discs(*((28 + 36 * bead, 100, 15) for bead in range(count))), (28, 100), (36 * count - 8, 100), 1, 4
    )
    assert shape_of(discs((100, 100, 95)), flower).nucleus_dents == count
    assert shape_of(discs((100, 100, 95)), chain).nucleus_lobes == count


def test_the_cytoplasmic_profile_is_the_area_of_a_hair():
    hairy = discs((100, 100, 60))
    hairy[97:103, 160:190] = 1
    assert shape_of(hairy, discs((100, 100, 30))).cytoplasmic_profile_um2 == pytest.approx(0.6 * 3, rel=0.1)
