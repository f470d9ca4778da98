"""The version of each stage as this installation would run it. A result of another version is stale."""

from typing import NamedTuple

from smearflow.features.sets import feature_set
from smearflow.inputs.ready_masks import is_masks
from smearflow.segmentation import segmenters
from smearflow.storage import models


class Versions(NamedTuple):
    """What the flow and its workers must agree on. A user's model needs no check: it is named by its digest."""

    segmentation: str
    features: str
    classification: str


def of_segmenter(name: str) -> str:
    """For ready masks, which have no code, the version of the network that gives the scale and the red cells."""
    return segmenters.version() if is_masks(name) else segmenters.version(name)


def installed(segmenter: str, features: str) -> Versions:
    """The versions that this process has, for a segmenter and a feature set."""
    return Versions(of_segmenter(segmenter), feature_set(features).version, models.version(None))
