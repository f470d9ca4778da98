"""Size and shape of each region, and how the nucleus sits in its cell, from the masks at the image's own resolution."""

import math

import cv2
import numpy as np

from smearflow.arrays import Array
from smearflow.features import geometry
from smearflow.features.catalogue import (
    CASCADE,
    FINE_TUNE,
    SELECTED_SVM,
    TEXTURE_SVM,
    Choice,
    Column,
    Statistic,
    grid,
)
from smearflow.features.cell import Cell
from smearflow.scale import RED_CELL_UM

_PROFILE_RADIUS_UM = 1.5
PER_REGION = (
    Statistic("area_um2", "µm²", "Area, A.", CASCADE),
    Statistic("perimeter_um", "µm", "Crofton's perimeter from four directions, P, holes included.", CASCADE),
    Statistic("diameter_um", "µm", "Diameter of the disc of equal area.", TEXTURE_SVM),
    Statistic("major_axis_um", "µm", "Long axis of the ellipse with the same second moments.", TEXTURE_SVM),
    Statistic("minor_axis_um", "µm", "Short axis of that ellipse.", TEXTURE_SVM),
    Statistic("eccentricity", "1", "Eccentricity of that ellipse: 0 for a disc.", TEXTURE_SVM),
    Statistic(
        "orientation_deg", "deg", "Long axis from the image's vertical, against the clock, −90 to 90.", TEXTURE_SVM
    ),
    Statistic("extent", "1", "A over the area of the upright bounding box.", TEXTURE_SVM),
    Statistic("euler_number", "1", "Pieces (8-connected) less holes.", TEXTURE_SVM),
    Statistic("convex_area_um2", "µm²", "Area of the convex hull.", TEXTURE_SVM),
    Statistic("solidity", "1", "A over the convex area.", CASCADE),
    Statistic("convexity", "1", "The convex hull's perimeter over P.", CASCADE),
    Statistic("circularity", "1", "4πA / P²: 1 for a disc. The paper prints the inverse, but uses this.", CASCADE),
    Statistic("compactness", "1", "P² / A: 4π for a disc.", SELECTED_SVM),
    Statistic("relative_area", "1", "A / πr², r reaching from the centroid past the farthest pixel.", FINE_TUNE),
    Statistic("relative_perimeter", "1", "P / 2πr, with the same r.", FINE_TUNE),
    *(Statistic(f"hu{order}", "1", f"Hu's invariant moment {order} of the mask.", CASCADE) for order in range(1, 7)),
    Statistic("hu7", "1", "Hu's invariant moment 7, without the sign that a mirror would change.", CASCADE),
)
PER_CELL = (
    Statistic(
        "nucleus_lobes",
        "1",
        "The most parts left when 30%, 45% or 60% of the nucleus's greatest depth is peeled off, "
        "counting parts at least 1.35 times as deep as the peel.",
        CASCADE,
    ),
    Statistic(
        "nucleus_dents",
        "1",
        "Concave stretches that turn by 20° or more, on the largest piece's outline cut to 12 Fourier harmonics.",
        CASCADE,
    ),
    Statistic("nucleus_to_cytoplasm_ratio", "1", "Ratio of the areas.", SELECTED_SVM),
    Statistic("cytoplasm_to_nucleus_ratio", "1", "Ratio of the areas.", FINE_TUNE),
    Statistic("nucleus_to_cell_ratio", "1", "Ratio of the areas.", CASCADE),
    Statistic("nucleus_to_red_cell_ratio", "1", "The nucleus's area over that of a red cell 7.5 µm across.", CASCADE),
    Statistic("nucleus_relative_roundness", "1", "The nucleus's circularity over the cell's.", FINE_TUNE),
    Statistic("nucleus_offset_um", "µm", "Distance between the centroids of nucleus and cell.", SELECTED_SVM),
    Statistic("nucleus_relative_offset", "1", "That distance over the cell's radius.", SELECTED_SVM),
    Statistic(
        "cytoplasmic_profile_um2",
        "µm²",
        "Area of the cell's projections: what lies over a pixel beyond the reach of a disc of 1.5 µm radius inside it.",
        SELECTED_SVM,
    ),
)
STATISTICS = PER_REGION + PER_CELL
_NAMES = [statistic.name for statistic in PER_REGION]
_AREA, _DIAMETER, _CIRCULARITY = map(_NAMES.index, ("area_um2", "diameter_um", "circularity"))


def of_region(mask: Array, px_per_um: float) -> tuple[list[float], complex]:
    """The size and shape of one region.

    Parameters
    ----------
    mask : (height, width) uint8 array
        1 in the region, with a rim of zeros.
    px_per_um : float
        The image's scale, in px/µm.

    Returns
    -------
    values : list of float
        In the order and units of PER_REGION.
    centroid : complex
        x + iy, in µm.

    Examples
    --------
    >>> values, centroid = of_region(np.pad(np.ones((21, 10), np.uint8), 10), px_per_um=10)
    >>> values[0], centroid  # 2.1 × 1 µm
    (2.1, (1.45+2j))
    """
    moments, points = cv2.moments(mask), geometry.edge_points(mask)
    area = moments["m00"]
    x, y, xx, yy, xy = (moments[name] / area for name in ("m10", "m01", "mu20", "mu02", "mu11"))
    spread = math.hypot(xx - yy, 2 * xy)
    major, minor = (4 * math.sqrt(max(xx + yy + sign * spread, 0) / 2) for sign in (1, -1))
    perimeter, euler = geometry.perimeter_and_euler(mask)
    hull = geometry.convex_hull(points, mask.shape)
    hull_area, (_, _, width, height) = cv2.countNonZero(hull), cv2.boundingRect(points)
    reach = np.hypot(points[:, 0] - x, points[:, 1] - y).max() + 0.5
    hu = cv2.HuMoments(moments).ravel().tolist()
    values = [
        area / px_per_um**2,
        *(length / px_per_um for length in (perimeter, math.sqrt(4 * area / math.pi), major, minor)),
        math.sqrt(1 - (minor / major) ** 2),
        math.degrees(math.atan2(2 * xy, yy - xx) / 2),
        area / (width * height),
        euler,
        hull_area / px_per_um**2,
        area / hull_area,
        geometry.perimeter_and_euler(hull)[0] / perimeter,
        4 * math.pi * area / perimeter**2,
        perimeter**2 / area,
        area / (math.pi * reach**2),
        perimeter / (2 * math.pi * reach),
        *hu[:6],
        abs(hu[6]),
    ]
    return values, complex(x, y) / px_per_um


def columns(choice: Choice) -> list[Column]:
    """This family's columns, in the order in which `measure` gives their values.

    Parameters
    ----------
    choice : Choice
        Not read: shape has no channels.

    Returns
    -------
    list of Column
        PER_REGION for the nucleus, the cytoplasm and the whole cell, and then PER_CELL.

    Examples
    --------
    >>> columns(Choice())[0].name
    'nucleus_area_um2'
    """
    return grid("shape", "", [""], PER_REGION) + [
        Column(statistic.name, "shape", "", "", statistic) for statistic in PER_CELL
    ]


def measure(cell: Cell, choice: Choice) -> Array:
    """One cell's value for each of `columns(choice)`, in that column's unit. NaN stands for null.

    Parameters
    ----------
    cell : Cell
        Only its masks and its scale are read.
    choice : Choice
        Not read: shape has no channels.

    Returns
    -------
    (columns,) float array

    Examples
    --------
    >>> radius_px = np.hypot(*(np.indices((121, 121)) - 60))
    >>> cell = Cell.cut(np.zeros((121, 121, 3), np.uint8), radius_px < 60, radius_px < 40, px_per_um=10)
    >>> round(measure(cell, Choice())[0])  # the nucleus is a disc of radius 4 µm
    50
    """
    absent = [math.nan] * len(PER_REGION), complex(math.nan)
    (nucleus, nucleus_at), (cytoplasm, _), (whole, whole_at) = (
        of_region(mask, cell.px_per_um) if present else absent
        for mask, present in zip(cell.masks, cell.present, strict=True)
    )
    has_nucleus, _, has_cell = cell.present
    offset = math.hypot((nucleus_at - whole_at).real, (nucleus_at - whole_at).imag)
    profile = geometry.projections(cell.masks[2], _PROFILE_RADIUS_UM * cell.px_per_um) if has_cell else math.nan
    relations = [
        geometry.lobes(cell.masks[0]) if has_nucleus else math.nan,
        geometry.dents(cell.masks[0]) if has_nucleus else math.nan,
        nucleus[_AREA] / cytoplasm[_AREA],
        cytoplasm[_AREA] / nucleus[_AREA],
        nucleus[_AREA] / whole[_AREA],
        nucleus[_AREA] / (math.pi * RED_CELL_UM**2 / 4),
        nucleus[_CIRCULARITY] / whole[_CIRCULARITY],
        offset,
        2 * offset / whole[_DIAMETER],
        profile / cell.px_per_um**2,
    ]
    return np.array(nucleus + cytoplasm + whole + relations)
