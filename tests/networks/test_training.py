import shutil
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
from drawing import single
from PIL import Image

from smearflow.errors import InputError
from smearflow.images.resample import rescale
from smearflow.networks import shipped
from smearflow.networks.training import cell_crops, cutouts, datasets, examples, public_labels, scenes
from smearflow.networks.training.density import Palette
from smearflow.simulator import smear

needs_torch = pytest.mark.skipif(not find_spec("timm"), reason="needs the `train` extra")


@pytest.fixture(scope="module")
def pieces():
    rng = np.random.default_rng(0)
    drawn = [
        smear.draw(rng, [label], 800, 800, places=[400 + 400j], red_cover=0.3) for label in ("blast", "lymphocyte") * 3
    ]
    real = [examples.Example.unlabelled("drawn", rescale(one.rgb, 0.6), one.labels[0]) for one in drawn]
    return cutouts.by_kind(piece for example in real for piece in cutouts.cut(example, cutouts.by_threshold(example)))


@pytest.fixture(autouse=True)
def in_this_process():
    from joblib import parallel_config

    with parallel_config("sequential"):
        yield


@pytest.fixture
def labs(tmp_path):
    """Three laboratories that training has never heard of. `west` has only boxes and points."""
    for lab in ("north", "south", "west"):
        (folder := tmp_path / "data" / lab).mkdir(parents=True)
        (folder / "dataset.toml").write_text('kind = "analyser"\npx_per_um = 10\nlicence = "CC0"\n')
        labels = ["blast", "lymphocyte", "segmented_neutrophil"] * 2
        for number, label in enumerate(labels):
            Image.fromarray(single(label, number).rgb).save(folder / f"{number}.png")
        table = pd.DataFrame({"path": [f"{n}.png" for n in range(6)], "split": ["train"] * 5 + ["val"]})
        if lab == "west":
            table.assign(kind="white_cell", x0=120, y0=120, x1=240, y1=240).to_csv(folder / "boxes.csv")
            table.assign(x=20, y=20, label="normal").to_csv(folder / "points.csv")
        else:
            table.assign(label=labels, sample=list("aabbcd")).to_csv(folder / "labels.csv")
    return tmp_path / "data"


def test_cut_outs_have_their_true_sizes(pieces):
    diameters = {
        kind: np.median([2 * piece.radius_px / examples.PX_PER_UM for piece in pieces[kind]])
        for kind in ("red", "blast")
    }
    assert diameters == pytest.approx({"red": 7.5, "blast": 14}, rel=0.07)


def test_a_laboratory_with_a_manifest_is_learnt_from_and_its_val_is_not(labs):
    learnt = pd.Series(example.lab for example in public_labels.examples(datasets.find(labs)))
    assert learnt.value_counts().to_dict() == {"north": 5, "south": 5, "west": 10}


def test_leaving_a_set_out_leaves_out_its_boxes_and_points_too(labs):
    sets = datasets.find(labs, ["west"])
    assert {example.lab for example in public_labels.examples(sets)} == {"north", "south"}
    assert set(cell_crops.labelled_cells(sets).lab) == {"north", "south"}
    assert datasets.read_table(sets, "points").empty


@pytest.mark.parametrize(
    ("manifest", "cause"),
    [
        (None, "has no dataset.toml"),
        ('kind = "scan"\npx_per_um = 1\nlicence = ""', "kind"),
        ('kind = "cell"', "px_per_um"),
    ],
)
def test_a_set_is_never_passed_over_in_silence(labs, manifest, cause):
    (labs / "south" / "dataset.toml").unlink()
    if manifest:
        (labs / "south" / "dataset.toml").write_text(manifest)
    with pytest.raises(InputError, match=cause):
        datasets.find(labs)


def test_a_mistyped_set_to_leave_out_is_refused(labs):
    with pytest.raises(InputError, match="no set named 'nort'"):
        datasets.find(labs, ["nort"])


def test_the_name_of_a_runs_checkpoints_follows_its_sets_pictures_and_settings(labs):
    names = [datasets.fingerprint(datasets.find(labs, out), steps) for out, steps in (([], 1), (["west"], 1), ([], 2))]
    assert datasets.fingerprint(datasets.find(labs), 1) == names[0]
    Image.fromarray(single("monocyte").rgb).save(labs / "north" / "0.png")
    assert len({*names, datasets.fingerprint(datasets.find(labs), 1)}) == 4


@pytest.mark.slow
@needs_torch
def test_in_varied_views_of_scenes_the_nucleus_is_still_where_the_target_says(pieces):
    import torch

    from smearflow.networks.training import field_batches

    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    palette = Palette.of([single("blast", seed).rgb[60:300, 60:300] for seed in range(3)])
    batch = next(field_batches.batches([(1, [scenes.compose(rng, pieces) for _ in range(6)])], {"drawn": palette}))
    nucleus = (batch.target[:, shipped.NUCLEUS] > 0.8) & (batch.known[:, shipped.NUCLEUS] > 0)
    assert batch.rgb[:, 1][nucleus].mean() < 0.6 * batch.rgb[:, 1][~batch.target.any(dim=1)].mean()
    assert (batch.target[:, shipped.WHITE] >= batch.target[:, shipped.NUCLEUS]).all()


@pytest.mark.slow
@needs_torch
def test_a_second_build_in_one_folder_trains_anew_only_if_it_leaves_out_another_set(labs, tmp_path, monkeypatch):
    from smearflow.classification import builtin
    from smearflow.flows.build_networks import build_network
    from smearflow.networks.training import classifier

    monkeypatch.setattr(classifier, "BATCH", 8)
    monkeypatch.setattr(classifier, "TEACHERS", (classifier.STUDENT,))
    out, crop, answers = tmp_path / "built", builtin.crop(single("blast").rgb, 180, 180, 10)[None], []
    for leave_out in ([], [], ["south"]):
        network = shipped.start(build_network.fn("classifier", labs, out, 2, leave_out))
        logits, _ = builtin.raw_outputs(network, crop)
        answers.append(builtin.Calibration.from_json(network.metadata["calibration"]).probabilities(logits)[0])
    assert answers[0].sum() == pytest.approx(1)
    assert answers[1] == pytest.approx(answers[0])
    assert answers[2] != pytest.approx(answers[0])
    assert len(list(out.glob("classifier-*"))) == 2
    predictions = pd.read_parquet(out / "predictions.parquet")
    assert sorted(predictions.path) == [f"{number}.png" for number in range(6)]
    assert (predictions.groupby("sample").network.nunique() == 1).all()


@pytest.mark.slow
@needs_torch
def test_the_quick_folds_leave_out_each_stand_in_and_each_patient_once(labs):
    from smearflow.networks.training import build_classifier

    for lab in ("north", "south"):
        with (labs / lab / "dataset.toml").open("a") as manifest:
            manifest.write("leave_out_in_turn = true")
    shutil.copytree(labs / "north", labs / "east")
    shutil.copy(labs / "west" / "dataset.toml", labs / "east")
    table = cell_crops.labelled_cells(sets := datasets.find(labs))
    *folds, last = build_classifier.plan_folds(table, sets, 100, quick=True)
    assert [fold.left_out for fold in folds] == [["north"], ["south"]]
    assert not any(fold.learnt[table.lab.isin(fold.left_out) | (table.split == "val")].any() for fold in folds)
    times_learnt = sum(fold.learnt for fold in folds)[(table.lab == "east") & (table.split == "train")]
    assert times_learnt.tolist() == [1] * 5
    assert (last.starts, sum(fold.steps for fold in (*folds, last))) == (("fold_0", "fold_1"), 100)


@pytest.mark.slow
@needs_torch
def test_a_paler_stain_is_levelled_most_of_the_way():
    import torch

    from smearflow.networks.training.classifier import levelled

    light = torch.tensor(single("blast").rgb[124:236, 124:236] / 255).float().permute(2, 0, 1)[None]
    paler = 1 - (1 - light) * torch.tensor([0.5, 0.6, 0.9]).view(3, 1, 1)
    assert (levelled(paler) - levelled(light)).abs().mean() < 0.3 * (paler - light).abs().mean()


def test_the_shipped_networks_are_small_and_carry_no_paths():
    contents = [path.read_bytes() for path in (shipped.SEGMENTATION, shipped.CLASSIFIER, shipped.RED_SHAPES)]
    assert sum(map(len, contents)) < 20e6
    assert not any(b"site-packages" in content for content in contents)
