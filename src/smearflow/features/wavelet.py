"""Statistics of the six detail images of a two-level Haar transform.

The transform is the stationary one and coefficients are taken without their sign, so that shifting or flipping a cell
changes nothing. A coefficient counts only if all the pixels under it lie in the region. `h`, `v` and `d` answer to
horizontal, vertical and diagonal edges; level 1 spans 0.2 µm and level 2 spans 0.4 µm. For co-occurrence the
coefficients are floored to whole numbers, and cut off at 63. A region too thin for a level, as a small
lymphocyte's cytoplasm can be, is widened by 0.2 µm with the local mean of its own pixels.
"""

import cv2
import numpy as np

from smearflow.arrays import Array
from smearflow.features import cooccurrence, intensity
from smearflow.features.catalogue import SELECTED_SVM, Choice, Column, grid
from smearflow.features.cell import MIXED, OUTSIDE, Cell
from smearflow.features.compiling import compiled

_FIRST_ORDER = 7
STATISTICS = tuple(
    statistic._replace(
        name=prefix + statistic.name,
        unit=statistic.unit.replace("the channel's, squared", "level²").replace("the channel's", "level"),
        definition=statistic.definition.replace("the 256 levels", "the values"),
        source=SELECTED_SVM,
    )
    for prefix, group in (("", intensity.STATISTICS[:_FIRST_ORDER]), ("glcm_", cooccurrence.STATISTICS[:13]))
    for statistic in group
)
SUBIMAGES = tuple(f"haar{level}{direction}" for level in (1, 2) for direction in "hvd")


@compiled()
def _haar_step(plane: Array, gap: int) -> Array:
    """The sum and the three absolute differences over each square of four pixels `gap` apart."""
    result = np.zeros((4, *plane.shape), np.int16)
    flat, below = plane.ravel(), gap * plane.shape[1]
    b, c, d = flat[gap:], flat[below:], flat[below + gap :]
    total, horizontal, vertical, diagonal = result[0].ravel(), result[1].ravel(), result[2].ravel(), result[3].ravel()
    for i in range(len(d)):
        total[i] = flat[i] + b[i] + c[i] + d[i]
        horizontal[i] = abs(flat[i] + b[i] - c[i] - d[i])
        vertical[i] = abs(flat[i] - b[i] + c[i] - d[i])
        diagonal[i] = abs(flat[i] - b[i] - c[i] + d[i])
    return result


def _regions_under(regions: Array, gap: int) -> Array:
    corners = np.stack([np.roll(regions, (-dy, -dx), (0, 1)) for dy in (0, gap) for dx in (0, gap)])
    least, most = corners.min(axis=0), corners.max(axis=0)
    return np.where((least == most) | (least == OUTSIDE), least, np.uint8(MIXED))


def columns(choice: Choice) -> list[Column]:
    """This family's columns for the chosen channels, in the order in which `measure` gives their values.

    Parameters
    ----------
    choice : Choice
        Only its `channels` are read.

    Returns
    -------
    list of Column
        Every statistic, of the nucleus, the cytoplasm and the whole cell.

    Examples
    --------
    >>> columns(Choice(("grey",)))[0].channel
    'grey_haar1h'
    """
    return grid("wavelet", "", [f"{name}_{subimage}" for name in choice.channels for subimage in SUBIMAGES], STATISTICS)


def _statistics(texture: Cell, channels: tuple[str, ...]) -> Array:
    """(sub-images of all channels, regions, STATISTICS)."""
    first, values = _regions_under(texture.regions, 1), []
    under = {1: first, 2: _regions_under(first, 2)}
    for name in channels:
        smooth = texture.channel(name).astype(np.int16)
        for level, regions in under.items():
            smooth, *details = _haar_step(smooth, level)
            for detail in details:  # integer sums: the coefficient times 2 to the level
                spread = intensity.first_order(detail, regions, int(detail.max()) + 1, 0.5**level, 0.0)
                levels = np.minimum(detail >> level, cooccurrence.LEVELS - 1).astype(np.uint8)
                pairs = cooccurrence.statistics(cooccurrence.count_pairs(levels, regions))
                values.append(np.hstack([spread[:, :_FIRST_ORDER], pairs[:, :13]]))
    return np.array(values)


def _widened(texture: Cell, mask: Array) -> Cell:
    """One region, with two more pixels all round that take the mean colour of its own pixels nearby."""
    total, count = (
        cv2.boxFilter(part, cv2.CV_32S, (5, 5), normalize=False) for part in (texture.rgb * mask[..., None], mask)
    )
    rgb = np.where(mask[..., None], texture.rgb, total // np.maximum(count, 1)[..., None]).astype(np.uint8)
    return Cell.cut(rgb, count > 0, count > 0, texture.px_per_um)


def measure(cell: Cell, choice: Choice) -> Array:
    """One cell's value for each of `columns(choice)`, in that column's unit. NaN stands for null.

    Parameters
    ----------
    cell : Cell
        At any scale. It is measured at 10 px/µm.
    choice : Choice
        The colour channels to measure.

    Returns
    -------
    (columns,) float array

    Examples
    --------
    >>> inside = np.ones((20, 20), bool)
    >>> flat = Cell.cut(np.full((20, 20, 3), 80, np.uint8), inside, inside, px_per_um=10)
    >>> float(measure(flat, Choice(("grey",)))[0])  # no detail
    0.0
    """
    texture = cell.for_texture
    values = _statistics(texture, choice.channels)
    for region in np.flatnonzero(np.isnan(values).any(axis=(0, 2)) & texture.present):
        thin = np.isnan(values[:, region]).any(axis=1)
        values[thin, region] = _statistics(_widened(texture, texture.masks[region]), choice.channels)[thin, 0]
    return cell.per_region(list(values))
