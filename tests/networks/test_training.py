from importlib.util import find_spec

import numpy as np
import pytest
from drawing import single

from smearflow.images.resample import rescale
from smearflow.networks import shipped
from smearflow.networks.training import augmentation, cutouts, examples, scenes
from smearflow.simulator import smear


@pytest.fixture(scope="module")
def pieces():
    rng = np.random.default_rng(0)
    drawn = [
        smear.draw(rng, [label], 800, 800, places=[400 + 400j], red_cover=0.3) for label in ("blast", "lymphocyte") * 3
    ]
    real = [examples.Example.unlabelled("barcelona", rescale(one.rgb, 0.6), one.labels[0]) for one in drawn]
    return cutouts.collect((example, cutouts.by_threshold(example)) for example in real)


def test_cut_outs_have_their_true_sizes(pieces):
    diameters = {
        kind: np.median([2 * piece.radius_px / examples.PX_PER_UM for piece in pieces[kind]])
        for kind in ("red", "blast")
    }
    assert diameters == pytest.approx({"red": 7.5, "blast": 14}, rel=0.07)


def test_in_varied_views_of_scenes_the_nucleus_is_still_where_the_target_says(pieces):
    rng = np.random.default_rng(0)
    palette = augmentation.Palette.of([single("blast", seed).rgb[60:300, 60:300] for seed in range(3)])
    pool = [scenes.compose(rng, pieces) for _ in range(6)]
    rgb, target, known, _ = examples.batch(rng, [(1, pool)], {"hopkins": palette}, 40)
    nucleus, glass = (target[..., shipped.NUCLEUS] > 200) & (known[..., shipped.NUCLEUS] > 0), ~target.any(axis=-1)
    assert rgb[nucleus, 1].mean() < 0.6 * rgb[glass, 1].mean()
    assert (target[..., shipped.WHITE] >= target[..., shipped.NUCLEUS]).all()


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("timm"), reason="needs the `train` extra")
def test_the_flow_builds_a_typing_network_that_loads(data, tmp_path):
    from smearflow.classification import builtin
    from smearflow.flows.build_networks import build_network

    path = build_network.fn("typer", data, tmp_path, 30, ["hopkins", "marrow", "erbil", "barcelona"])
    network = shipped.start(path)
    logits, _ = builtin.raw_outputs(network, builtin.crop(single("segmented_neutrophil").rgb, 180, 180, 10)[None])
    assert builtin.Calibration.from_json(network.metadata["calibration"]).probabilities(logits).sum() == pytest.approx(
        1
    )
    assert (tmp_path / "mlflow.db").exists()


def test_the_shipped_networks_are_small_and_carry_no_paths():
    contents = [path.read_bytes() for path in (shipped.SEGMENTATION, shipped.CLASSIFIER, shipped.RED_SHAPES)]
    assert sum(map(len, contents)) < 20e6
    assert not any(b"site-packages" in content for content in contents)
