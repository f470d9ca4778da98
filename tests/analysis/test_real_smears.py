"""Floors, a little under the model card's figures, on a part of the public data."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import smearflow
from smearflow.cell_types import GROUP_OF


def val(data, lab, count):
    table = pd.read_csv(data / lab / "labels.csv").query("split == 'val'")
    return table.sample(min(count, len(table)), random_state=0)


@pytest.mark.parametrize(("lab", "least"), [("barcelona", 0.95), ("hopkins", 0.72)])
def test_an_analysers_cells_are_counted_and_typed(data, lab, least):
    table = val(data, lab, 300).query("label != 'platelet'")
    counted = [smearflow.analyze_image(data / lab / path).cells.query("counted") for path in table.path]
    assert np.mean([len(cells) == 1 for cells in counted]) > 0.98
    assert (
        np.mean(
            [
                list(cells.group) == [GROUP_OF.get(label, label)]
                for cells, label in zip(counted, table.label, strict=True)
            ]
        )
        > least
    )


@pytest.mark.parametrize(
    ("lab", "mask", "level"),
    [("erbil", "cell_mask", 1), ("jiangxi", "nucleus_mask", 2), ("cellavision_blog", "nucleus_mask", 2)],
)
def test_outlines_agree_with_the_public_masks(data, lab, mask, level):
    scores = []
    for row in val(data, lab, 40).to_dict("records"):
        truth, found = (
            np.asarray(Image.open(data / lab / row["mask"])) >= level,
            getattr(smearflow.analyze_image(data / lab / row["path"]), mask),
        )
        found = np.isin(found, found[truth]) & (found > 0)
        scores.append(2 * (found & truth).sum() / (found.sum() + truth.sum()))
    assert np.mean(scores) > 0.93


def test_ordinary_cells_have_no_null_feature(data):
    for path in val(data, "barcelona", 40).query("label != 'platelet'").path:
        result = smearflow.analyze_image(data / "barcelona" / path)
        table = smearflow.measure(
            data / "barcelona" / path, result.cell_mask, result.nucleus_mask, "full", result.pixel_size_um
        )
        assert table[result.cells.counted].notna().all(axis=None), path


def schistocytes_pct(paths):
    free = pd.concat(smearflow.analyze_image(path).red_cells.query("free") for path in paths)
    return 100 * (free.counted_as == "schistocyte").mean()


def test_shadows_on_the_glass_are_no_schistocytes_and_real_fragments_are(data):
    assert schistocytes_pct(sorted((data / "erbil" / "val").glob("*.jpg"))) < 2
    points = pd.read_csv(data / "chula" / "points.csv").query("split == 'val' and label == 'schistocyte'")
    assert schistocytes_pct(data / "chula" / path for path in points.path.value_counts().index[:3]) > 2


def test_leukaemia_with_almost_only_lymphocytes_is_not_passed(analyze, data, tmp_path):
    outcome = analyze([data / "hopkins" / "val" / name for name in ("Patient_22", "Patient_31")], tmp_path)
    assert len(outcome.samples) == 2
    assert "not_flagged" not in set(outcome.samples.screen)


def test_a_real_cell_in_two_overlapping_fields_counts_once(analyze, data, tmp_path):
    (tmp_path / "p1").mkdir()
    fields = sorted((data / "erbil" / "val").glob("*.jpg"))[1:17]  # the first holds only two whole red cells
    for number, path in enumerate(fields):
        rgb = np.asarray(Image.open(path))
        for name, part in (("a", rgb[:-30, :-50]), ("b", np.rot90(rgb[30:, 50:]))):
            Image.fromarray(part).save(tmp_path / "p1" / f"{number:02}{name}.jpg", quality=90)
    analyze(tmp_path / "p1", tmp_path / "store", count="all")
    store = smearflow.open_store(tmp_path / "store")
    cells = store.cells().query("counted").merge(store.images()[["image_id", "path"]])
    assert sorted(cells.path.str[-7:-5].astype(int)) == list(range(16))


def test_blasts_that_are_cut_to_their_bounding_box_are_still_counted(data):
    labels = []
    for path in val(data, "hopkins", 120).query("label == 'blast'").path:
        result, rgb = smearflow.analyze_image(data / "hopkins" / path), np.asarray(Image.open(data / "hopkins" / path))
        for number in result.cells.cell[result.cells.counted]:
            rows, columns = np.nonzero(result.cell_mask == number)
            box = rgb[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
            labels.append(list(smearflow.analyze_image(box).cells.query("counted").label))
    assert len(labels) > 25
    assert all(len(own) == 1 for own in labels)
    assert np.mean([own == ["blast"] for own in labels]) > 0.7
