"""What a worker is asked to do, and what it answers. It is told nothing of samples."""

from dataclasses import dataclass

from smearflow.images.regions import IMAGE, Window
from smearflow.storage.sources import Source
from smearflow.tasks.versions import Versions


@dataclass(frozen=True)
class Settings:
    """The options that all jobs of a batch share."""

    segmenter: str
    pixel_size_um: float | None  # as the user gave it
    features: str
    model_version: str
    versions: Versions
    import_folders: list[str]  # where users' code lies


@dataclass(frozen=True)
class StoredOutlines:
    """Where the store has an image's outlines and masks. An image with no cell has no masks."""

    batch: str
    mask_array: str | None
    mask_slot: int | None


@dataclass(frozen=True, eq=False)
class Job:
    """One image, one region of a slide, or one slide to survey, and the stages that it needs."""

    source: Source
    stored: StoredOutlines | None  # None if it must be segmented
    measure: bool
    classify: bool

    @property
    def is_survey(self) -> bool:
        """Whether this is a whole slide, to be cut into regions."""
        return self.source["kind"] != IMAGE and not self.source["region"]


class Batch:
    """One task's jobs. They differ in content, since a batch's tables are keyed by it."""

    # Not a dataclass, or Prefect would search every field of every job for futures.
    def __init__(self, store: str, settings: Settings, jobs: list[Job]) -> None:
        self.store, self.settings, self.jobs = store, settings, jobs


@dataclass(frozen=True)
class Geometry:
    """An image's or a slide's size in pixels, its scale, and whether it shows one cell or a field."""

    width: int
    height: int
    pixel_size_um: float
    pixel_size_source: str
    layout: str


@dataclass(frozen=True)
class SegmentationSummary:
    """What the index records of the segmentation stage."""

    geometry: Geometry | None  # a region has its slide's
    problem: str
    n_cells: int
    red_tallies: list[float]


@dataclass(frozen=True)
class ClassificationSummary:
    """What the index records of the classification stage."""

    n_white: int
    custom_label: str | None  # from a user's model of whole images


@dataclass(frozen=True)
class Analysed:
    """An image or a region is done. A stage that did not have to run has None."""

    batch: str
    outlines: StoredOutlines
    thumbprint: str | None  # of a whole image
    segmentation: SegmentationSummary | None
    measured: bool
    classification: ClassificationSummary | None


@dataclass(frozen=True)
class Surveyed:
    """A slide was surveyed, and its regions are now to be analysed."""

    batch: str
    geometry: Geometry
    problem: str
    regions: list[Window]


@dataclass(frozen=True)
class Refused:
    """The file cannot be analysed. If the cause is `temporary`, the next run tries it again."""

    reason: str
    temporary: bool = False


type Answer = Analysed | Surveyed | Refused
