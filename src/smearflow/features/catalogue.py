"""What each column means. The docs and the Parquet metadata are made from these records."""

from collections.abc import Sequence
from typing import NamedTuple

from smearflow.features.cell import REGIONS

# The four papers, by the method that each describes; docs/methods.md has their titles.
CASCADE, TEXTURE_SVM, SELECTED_SVM, FINE_TUNE = (
    "cascade paper",
    "texture-svm paper",
    "selected-svm paper",
    "fine-tune paper",
)


class Statistic(NamedTuple):
    """One measurement, with the paper that it comes from."""

    name: str
    unit: str
    definition: str
    source: str


class Column(NamedTuple):
    """A statistic of one region and channel. Either may be empty."""

    name: str
    family: str
    region: str
    channel: str
    statistic: Statistic


class Choice(NamedTuple):
    """What a feature set takes of a family: these channels, and these statistics or, if none are named, all."""

    channels: tuple[str, ...] = ()
    statistics: tuple[str, ...] = ()

    def wants(self, statistic: str) -> bool:
        """Whether a statistic is among those chosen."""
        return not self.statistics or statistic in self.statistics


def grid(family: str, infix: str, channels: Sequence[str], statistics: Sequence[Statistic]) -> list[Column]:
    """A column for each region, channel and statistic, named `region_channel_infix_statistic`.

    Parameters
    ----------
    family : str
        The family's name in `sets.FAMILIES`.
    infix : str
        The family's mark in the names, such as "glcm", or "".
    channels : sequence of str
        `[""]` for statistics that read no colour.
    statistics : sequence of Statistic

    Returns
    -------
    list of Column
        By region, then channel, then statistic.

    Examples
    --------
    >>> [column.name for column in grid("intensity", "", ["red"], [Statistic("mean", "level", "Mean.", "")])]
    ['nucleus_red_mean', 'cytoplasm_red_mean', 'cell_red_mean']
    """
    return [
        Column("_".join(filter(None, (region, channel, infix, statistic.name))), family, region, channel, statistic)
        for region in REGIONS
        for channel in channels
        for statistic in statistics
    ]
