"""Which stages of which images are stale, given a run's recipe."""

from collections.abc import Callable

import pandas as pd

from smearflow.errors import InputError
from smearflow.features.sets import feature_set
from smearflow.images.regions import IMAGE
from smearflow.inputs.ready_masks import MaskFiles
from smearflow.pipeline.recipe import Recipe
from smearflow.pipeline.setup import Setup
from smearflow.storage import schemas
from smearflow.tasks import versions


def differs(a: pd.Series, b: pd.Series) -> pd.Series:
    """Where two columns differ. Two nulls do not."""
    return ~((a == b).fillna(False).astype(bool) | (a.isna() & b.isna()))


def _with_options(rows: pd.DataFrame, wanted: pd.DataFrame, recipe: Recipe, setup: Setup) -> pd.DataFrame:
    """An option comes from the recipe, else from `wanted`, else from the store."""
    new, given = rows.copy(deep=False), recipe.given()
    for name in schemas.OPTIONS:
        new[name] = pd.Series(given[name], rows.index, rows[name].dtype) if name in given else wanted[name]
    return new.fillna(setup.defaults)


def _mask_versions(rows: pd.DataFrame, masks: MaskFiles) -> list[str]:
    """A mask that has changed makes its image stale. One that has only gone missing does not."""
    files = rows.assign(mask=[masks.of(path)[0] for path in rows.path]).drop_duplicates(["mask", "content_hash"])
    shared = files[files.duplicated("mask", keep=False)].drop_duplicates("path").sort_values("mask")
    if shared["mask"].duplicated().any():
        first, second, *_ = shared.path[shared.duplicated("mask", keep=False)]
        raise InputError(f"{first} and {second} would get one mask. Put {{folder}} or {{dir}} in the masks' pattern.")
    stored = rows.segmenter_version.fillna("").str.partition("+").iloc[:, 2]
    return [masks.version(path) or before for path, before in zip(rows.path, stored, strict=True)]


def _with_versions(rows: pd.DataFrame, setup: Setup) -> pd.DataFrame:
    def each(column: str, version: Callable[[str], str]) -> pd.Series:
        return rows[column].map({name: version(name) for name in rows[column].unique()}).astype("str")

    segmentation = each("segmenter", versions.of_segmenter)
    for name in rows.segmenter.unique():
        if masks := MaskFiles.from_segmenter(name):
            chosen = rows.segmenter == name
            segmentation[chosen] += [f"+{version}" for version in _mask_versions(rows[chosen], masks)]
    return rows.assign(
        segmenter_version=segmentation,
        features_version=each("features", lambda name: feature_set(name).version),
        model_version=each("model", setup.model_version),
    )


def restage(rows: pd.DataFrame, wanted: pd.DataFrame, recipe: Recipe, setup: Setup) -> pd.DataFrame:
    """Put rows of the index under the options and versions that they should have.

    Parameters
    ----------
    rows : DataFrame
        As the store has them.
    wanted : DataFrame
        The options that each row keeps where the recipe gives none.
    recipe : Recipe
        The run's options.
    setup : Setup
        The store's settings and models.

    Returns
    -------
    DataFrame
        The rows, with null for the batch of each stage that must run. `todo` marks the rows with work to do, and
        `obsolete` the regions of a slide that must be surveyed again.
    """
    new = _with_versions(_with_options(rows, wanted, recipe, setup), setup)

    def changed(*names: str) -> pd.Series:
        return pd.concat([differs(rows[name], new[name]) for name in names], axis=1).any(axis=1)

    # A slide's own row holds only its survey, which does not depend on the segmenter.
    is_survey = (rows.kind != IMAGE) & rows.kind.notna() & (rows.region == 0)
    is_refused = rows.state == schemas.REFUSED
    rescaled = changed("pixel_size_option_um")
    segment = rescaled | (changed("segmenter", "segmenter_version") & (~is_survey | is_refused))
    new["outline_batch"] = new.outline_batch.mask(segment)
    new["feature_batch"] = new.feature_batch.mask(segment | changed("features", "features_version"))
    new["type_batch"] = new.type_batch.mask(segment | changed("model_version"))
    lacks_a_stage = new.outline_batch.isna() | (~is_survey & (new.feature_batch.isna() | new.type_batch.isna()))

    white_cells = new.n_white.where(~segment).groupby([rows.sample_id, rows.path]).transform("sum")
    has_enough = (white_cells >= new.max_cells).fillna(False).astype(bool)
    left_alone = (is_refused & ~segment) | ((rows.state == schemas.SKIPPED) & has_enough) | rows.content_hash.isna()
    obsolete = rescaled & (rows.region > 0)
    todo = (lacks_a_stage | (rows.state == schemas.PENDING)) & ~left_alone & ~obsolete
    return new.assign(todo=todo, obsolete=obsolete)
