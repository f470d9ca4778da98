"""Turn the science's results for one image into rows of the store's tables."""

from typing import Any

import cv2
import numpy as np

from smearflow.analysis.segmenting import Segmented
from smearflow.arrays import Array, Columns, Rgb
from smearflow.differential import repeats
from smearflow.images.encode import jpeg
from smearflow.images.resample import square_around
from smearflow.networks.shipped import CROP_PX, CROP_UM
from smearflow.storage.schemas import RADIUS_STEP_UM
from smearflow.tasks.placement import Placement

_SMALL_UM, _SMALL_PX = 13.0, 64
_OUTLINE_TOLERANCE_PX = 0.6
_MOST_SCHISTOCYTES = 4


def _rings(mask: Array, corner: complex, step: int) -> list[Array]:
    """The outer outlines, largest first, each as x, y, x, y, ... in the pixels of the file."""
    found, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    rings = [
        cv2.approxPolyDP(ring, _OUTLINE_TOLERANCE_PX, True) for ring in sorted(found, key=cv2.contourArea, reverse=True)
    ]
    return [(ring[:, 0] * step + (corner.real, corner.imag)).astype(np.float32).ravel() for ring in rings]


def _shown(rgb: Rgb, x: float, y: float, side_px: float, size: int, quality: int) -> bytes:
    """People must not be shown the mirrored half-cells that the networks see past an image's edge."""
    return jpeg(square_around(rgb, float(x), float(y), side_px, size, mirror=False), quality)


def outlines(found: Segmented, cells: Columns, rgb: Rgb, placement: Placement) -> dict[str, list[Any]]:
    """The crop, the outlines and the surrounding landmarks of some of an image's `cells`."""
    points = np.concatenate([table["x"] + 1j * table["y"] for table in (found.red_cells, found.platelets)])
    columns: dict[str, list[Any]] = {"outline": [], "nucleus_outlines": [], "landmarks_um": [], "crop": []}
    for index, number in enumerate(cells["cell"].tolist()):
        box = found.boxes[number]
        crop_x, crop_y = cells["crop_x"][index], cells["crop_y"][index]
        columns["crop"].append(_shown(rgb, crop_x, crop_y, CROP_UM * found.px_per_um, CROP_PX, 92))
        corner = complex(*placement.origin) + placement.step * complex(box[1].start, box[0].start)
        columns["outline"].append(_rings(found.cell_mask[box] == number, corner, placement.step)[0])
        columns["nucleus_outlines"].append(_rings(found.nucleus_mask[box] == number, corner, placement.step))
        centre = complex(cells["x"][index], cells["y"][index])
        columns["landmarks_um"].append(repeats.landmarks(centre, points, found.px_per_um))
    return columns


def packed_radii(red: Columns) -> Array:
    """Each red cell's 32 radii as 32 bytes."""
    steps = np.clip(np.rint(red["radii_um"].astype(np.float32) / RADIUS_STEP_UM), 0, 255).astype(np.uint8)
    return np.asarray(steps.view(f"V{steps.shape[1]}")[:, 0])


def gallery(rgb: Rgb, red: Columns, platelets: Columns, px_per_um: float) -> dict[str, list[Any]]:
    """Pictures of a few of an image's red cells and platelets: the clearest of each shape.

    All would swell the store.
    """
    order = np.flatnonzero(red["free"])
    order = order[np.argsort(-red["confidence"][order])]
    shapes = red["counted_as"][order]
    _, first_of_each = np.unique(shapes, return_index=True)
    picks = {*first_of_each, *np.flatnonzero(shapes == "schistocyte")[:_MOST_SCHISTOCYTES]}
    spots = [(str(shapes[at]), red["x"][order[at]], red["y"][order[at]]) for at in sorted(picks)]
    for in_clump in np.unique(platelets["in_clump"]):
        alike = np.flatnonzero(platelets["in_clump"] == in_clump)
        at = alike[len(alike) // 2]  # they come from top to bottom, and the first is often cut by the edge
        spots.append(("platelet_clump" if in_clump else "platelet", platelets["x"][at], platelets["y"][at]))
    pictures = [_shown(rgb, x, y, _SMALL_UM * px_per_um, _SMALL_PX, 80) for _, x, y in spots]
    return {"subject": [subject for subject, _, _ in spots], "jpeg": pictures}
