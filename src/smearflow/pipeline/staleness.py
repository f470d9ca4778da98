"""Which stages of which images are stale, given the options of a run."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Literal

import pandas as pd

from smearflow.classification import builtin
from smearflow.differential import counting
from smearflow.errors import InputError
from smearflow.features import sets
from smearflow.images.regions import IMAGE
from smearflow.scale import check_pixel_size
from smearflow.segmentation import segmenters
from smearflow.storage import schemas

DEFAULTS = {"segmenter": "network", "features": "standard", "model": builtin.NAME, "count": "auto"}
ModelVersion = Callable[[str], str]


@dataclass(frozen=True)
class Options:
    """An option that is not given stays as each image, or else its sample, last had it."""

    segmenter: str | None = None
    features: str | None = None
    model: str | None = None
    pixel_size_option_um: float | Literal["auto"] | None = None
    count: str | None = None
    max_cells: int | None = None  # 0 for no limit

    def __post_init__(self) -> None:
        segmenters.check(self.segmenter or "network")
        counting.check(self.count or "auto")
        if self.features is not None:
            object.__setattr__(self, "features", sets.feature_set(self.features).name)
        if self.pixel_size_option_um != "auto":
            check_pixel_size(self.pixel_size_option_um)
        if not 0 <= (self.max_cells or 0) < 2**31:
            raise InputError("--max-cells must be a number of cells, or 0 for all of them.")

    def given(self) -> dict[str, object]:
        values = {field.name: value for field in fields(self) if (value := getattr(self, field.name)) is not None}
        return {
            name: None if name not in DEFAULTS and value in (0, "auto") else value for name, value in values.items()
        }


def differs(a: pd.Series, b: pd.Series) -> pd.Series:
    return ~((a == b).fillna(False).astype(bool) | (a.isna() & b.isna()))


def restage(rows: pd.DataFrame, wanted: pd.DataFrame, options: Options, model_version: ModelVersion) -> pd.DataFrame:
    """`rows` under the options that they should have, with null for the batch of each stage that must run.

    `wanted` has the options that each row would keep. The column `todo` marks the rows with work to do, and
    `obsolete` the regions of a slide that must be surveyed again.
    """
    new = rows.copy(deep=False)
    for name in schemas.OPTIONS:
        given = options.given()
        values = pd.Series(given[name], rows.index, rows[name].dtype) if name in given else wanted[name]
        new[name] = values.fillna(DEFAULTS[name]) if name in DEFAULTS else values
    versions = {name: model_version(name) for name in new.model.unique()}
    new = new.assign(
        segmenter_version=segmenters.version(),
        features_version=str(sets.VERSION),
        model_version=new.model.map(versions).astype("str"),
    )

    def changed(*names: str) -> pd.Series:
        return pd.concat([differs(rows[name], new[name]) for name in names], axis=1).any(axis=1)

    overview = (rows.kind != IMAGE) & rows.kind.notna() & (rows.region == 0)
    rescaled = changed("pixel_size_option_um")
    outline = rescaled | (changed("segmenter", "segmenter_version") & (~overview | (rows.state == schemas.REFUSED)))
    new["outline_batch"] = new.outline_batch.mask(outline)
    new["feature_batch"] = new.feature_batch.mask(outline | changed("features", "features_version"))
    new["type_batch"] = new.type_batch.mask(outline | changed("model_version"))
    lacking = new.outline_batch.isna() | (~overview & (new.feature_batch.isna() | new.type_batch.isna()))

    found = new.n_white.where(~outline).groupby([rows.sample_id, rows.path]).transform("sum")
    enough = (found >= new.max_cells).fillna(False).astype(bool)
    resting = (
        ((rows.state == schemas.REFUSED) & ~outline)
        | ((rows.state == schemas.SKIPPED) & enough)
        | rows.content_hash.isna()
    )
    obsolete = rescaled & (rows.region > 0)
    return new.assign(todo=(lacking | (rows.state == schemas.PENDING)) & ~resting & ~obsolete, obsolete=obsolete)
