"""Gather everything that the reports of some samples show, reading each batch once."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import pandas as pd

from smearflow.differential import counting
from smearflow.images import regions
from smearflow.report import galleries, scores, summary
from smearflow.report.galleries import CellPicture, Gallery, Record
from smearflow.report.scores import Score
from smearflow.report.wording import without_path
from smearflow.storage import batches, schemas
from smearflow.storage.snapshot import Snapshot

_MOST_SMALL_PICTURES, _MOST_FILES, _MOST_SLIDES, _MOST_DOTS = 16, 100, 2, 5000
_MOSTLY_FIELDS = 0.25


class Room(NamedTuple):
    """How many suspicious cells, and how many cells of each type, a report has room for."""

    suspicious: int
    per_type: int


PAGE_ROOM, PAPER_ROOM = Room(96, 24), Room(32, 8)


@dataclass(frozen=True)
class SlideOverview:
    """A slide's small picture, with the regions read as an SVG path and the counted cells, both in its own pixels."""

    jpeg: bytes
    width: int
    height: int
    width_mm: float
    regions: str
    n_regions: int
    dots: list[Record]
    n_cells: int


@dataclass
class Content:
    """A sample's pictures and lists. `files` has the path and the fault of each refused or unfit file."""

    suspicious: Gallery
    by_type: list[Gallery]
    scores: list[Score]
    provenance: dict[str, str]
    has_fields: bool
    files: list[tuple[str, str]]
    n_files_left_out: int
    pictures: Mapping[str, CellPicture] = field(default_factory=dict)
    small_pictures: dict[str, list[bytes]] = field(default_factory=lambda: defaultdict(list))
    slides: list[SlideOverview] = field(default_factory=list)
    n_slides: int = 0

    def cell_ids(self) -> Iterator[str]:
        """The ids of the cells in its galleries."""
        holders: list[Gallery | Score] = [self.suspicious, *self.scores, *self.by_type]
        return (cell.cell_id for holder in holders for cell in holder.cells)


def _by_sample(table: pd.DataFrame) -> dict[str, list[Record]]:
    found = defaultdict(list)
    for row in galleries.records(table):
        found[row["sample_id"]].append(row)
    return found


def _faulty_files(snapshot: Snapshot) -> dict[str, list[Record]]:
    rows, done = snapshot.rows, snapshot.with_results
    refused, unfit = rows[rows.status == schemas.REFUSED], done[(done.problem != "") & (done.region == 0)]
    tables = [refused.assign(fault="Refused: " + refused.reason), unfit.assign(fault="Unfit: " + unfit.problem + ".")]
    return _by_sample(pd.concat([table[["sample_id", "path", "fault"]] for table in tables]))


def _made_by(snapshot: Snapshot, anonymous: bool) -> dict[str, list[Record]]:
    done = snapshot.with_results
    made = done.loc[done.type_batch.notna(), ["sample_id", *schemas.MADE_BY, "software_version"]].drop_duplicates()
    if anonymous:
        made = made.assign(**{tool: made[tool].map(without_path) for tool in ("segmenter", "features", "model")})
    return _by_sample(made)


def _samples_of_fields(snapshot: Snapshot) -> set[str]:
    done = snapshot.with_results
    share = ((done.layout == counting.FIELD) & (done.kind != regions.SLIDE)).groupby(done.sample_id).mean()
    return set(share.index[share > _MOSTLY_FIELDS])


def _overview(jpeg: bytes, slide: pd.Series, rows: pd.DataFrame, cells: pd.DataFrame) -> SlideOverview:
    read = rows.loc[(rows.image_id == slide.image_id) & (rows.region > 0), list(schemas.WINDOW)]
    own = cells[(cells.image_id == slide.image_id) & cells.counted]
    boxes = read.head(_MOST_DOTS).itertuples(index=False)
    return SlideOverview(
        jpeg,
        width=slide.width,
        height=slide.height,
        width_mm=slide.width * slide.pixel_size_um / 1000,
        regions="".join(f"M{left} {top}H{right}V{bottom}H{left}Z" for left, top, right, bottom in boxes),
        n_regions=len(read),
        dots=own.sort_values("p_blast").tail(_MOST_DOTS)[["x", "y", "label"]].to_dict("records"),
        n_cells=len(own),
    )


def _add_small_pictures(contents: Mapping[str, Content], snapshot: Snapshot, cells: pd.DataFrame) -> None:
    rows = snapshot.with_results
    sample_ids = rows.sample_id.to_numpy(object)
    for chunk in batches.chunks(snapshot.directory, "pictures", rows):
        for row, subject, jpeg in zip(*(chunk[name].to_pylist() for name in ("row", "subject", "jpeg")), strict=True):
            content = contents[sample_ids[row]]
            if subject == "overview":
                content.n_slides += 1
                if len(content.slides) < _MOST_SLIDES:
                    content.slides.append(_overview(jpeg, rows.iloc[row], rows, cells))
            elif len(content.small_pictures[subject]) < _MOST_SMALL_PICTURES:
                content.small_pictures[subject].append(jpeg)


def gather(
    snapshot: Snapshot, samples: pd.DataFrame, cells: pd.DataFrame, room: Room = PAGE_ROOM, *, anonymous: bool = False
) -> dict[str, Content]:
    """Gather the content of some samples' reports.

    Parameters
    ----------
    snapshot : Snapshot
    samples, cells : DataFrame
        The snapshot's rows of `samples()` and of `cells()`.
    room : Room
    anonymous : bool
        Whether to leave out paths, reviewers and their remarks.

    Returns
    -------
    dict
        By `sample_id`.
    """
    cells_of, files_of, made_by = galleries.by_sample(cells), _faulty_files(snapshot), _made_by(snapshot, anonymous)
    explained, of_fields = scores.explanations(snapshot, cells), _samples_of_fields(snapshot)
    contents = {}
    for sample in galleries.records(samples):
        key = sample["sample_id"]
        listed = [] if anonymous else files_of[key][:_MOST_FILES]
        contents[key] = Content(
            suspicious=galleries.suspicious(cells_of[key], room.suspicious, anonymous=anonymous),
            by_type=galleries.by_type(cells_of[key], room.per_type, anonymous=anonymous),
            scores=scores.worded(explained[key], cells_of[key], anonymous=anonymous),
            provenance=summary.provenance(sample, made_by[key]),
            has_fields=key in of_fields,
            files=[(file["path"], file["fault"]) for file in listed],
            n_files_left_out=len(files_of[key]) - len(listed),
        )
    pictures = galleries.pictures(snapshot, {key for content in contents.values() for key in content.cell_ids()})
    for content in contents.values():
        content.pictures = pictures
    _add_small_pictures(contents, snapshot, cells)
    return contents
