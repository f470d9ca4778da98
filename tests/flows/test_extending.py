"""Users' own code and masks, starting from the lines of docs/extending.md."""

import doctest
import importlib
import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
from comparing import batch_files
from drawing import single, write_cells
from PIL import Image

import smearflow
from smearflow import extensions
from smearflow.errors import AnalysisError
from smearflow.features.sets import feature_set

PAGE = (Path(__file__).parents[2] / "docs" / "extending.md").read_text()
LABELS = ["blast", "eosinophil"]


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def write_module(*more):
    """Write ourlab.py, and forget it as a new process would."""
    Path("ourlab.py").write_text("\n\n".join([*blocks("python"), *more]))
    sys.modules.pop("ourlab", None)
    importlib.invalidate_caches()
    extensions.find.cache_clear()
    feature_set.cache_clear()


@pytest.fixture
def lab(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    write_module()
    write_cells(tmp_path / "smears" / "p7", LABELS)
    (tmp_path / "masks" / "p7").mkdir(parents=True)
    for seed, label in enumerate(LABELS):
        Image.fromarray(single(label, seed).cell_mask > 0).save(tmp_path / "masks" / "p7" / f"{seed}.png")
    return tmp_path


def test_the_pages_python_lines_run(lab):
    sys.path.append(str(lab))
    examples = doctest.DocTestParser().get_doctest(blocks("pycon")[0], {}, "extending.md", None, 0)
    assert doctest.DocTestRunner().run(examples) == (0, 4)


@pytest.mark.slow
def test_the_pages_commands_run_on_dask_workers(lab, command, prefect_api, dask_address):
    for label in LABELS:
        write_cells(lab / "labelled" / label, [label] * 4, 10)
    for line in "".join(blocks("sh")).splitlines():
        done = command(*shlex.split(line)[1:], f"--scheduler={dask_address}", env={"PREFECT_API_URL": prefect_api})
        assert (done.returncode, done.stderr) == (0, ""), line
    store = smearflow.open_store("out")
    assert set(store.images().segmenter) == {"ourlab:dark_nuclei"}
    assert store.features().granule_area_um2.notna().all()
    assert set(store.images().model) == {"trees/1"}
    assert len(smearflow.open_store("masked").cells()) == 2


def test_a_new_version_makes_only_its_own_stage_stale(lab, analyze, reprocess):
    analyze("smears", "out", segmenter="ourlab:dark_nuclei", features="shape,ourlab:granules")
    assert reprocess("out").analysed == 0
    before = batch_files(lab / "out")
    write_module("# An edit changes the digest, but the segmenter has a version of its own.")
    assert reprocess("out").analysed == 2
    assert {table for table, names in batch_files(lab / "out").items() if names != before[table]} == {"features"}
    write_module("dark_nuclei.version = 2")
    reprocess("out")
    assert smearflow.open_store("out").images().segmenter_version.str.endswith("+2").all()


def test_an_entry_point_gives_a_short_name(lab):
    group, line = re.fullmatch(r'\[project.entry-points."(.*)"\]\n(.*)\n', blocks("toml")[0]).groups()
    (folder := lab / "ourlab-1.dist-info").mkdir()
    (folder / "METADATA").write_text("Name: ourlab\nVersion: 1\n")
    (folder / "entry_points.txt").write_text(f"[{group}]\n{line.replace('"', '')}\n")
    sys.path.append(str(lab))
    by_name, by_address = (
        smearflow.analyze_image("smears/p7/0.jpg", segmenter=name) for name in ("dark-nuclei", "ourlab:dark_nuclei")
    )
    assert np.array_equal(by_name.cell_mask, by_address.cell_mask)
    with pytest.raises(smearflow.InputError, match="salp-fuzzy, dark-nuclei"):
        smearflow.analyze_image("smears/p7/0.jpg", segmenter="dark")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"segmenter": "nowhere:segment"}, "No module named 'nowhere'"),
        ({"segmenter": "ourlab:np"}, "not a function"),
        ({"segmenter": "__main__:segment"}, "Move it into a module"),
        ({"features": "ourlab:dark_nuclei"}, "fails on a drawn cell"),
        ({"features": "ourlab:clashing"}, "'cell_area_um2', a name that is taken"),
        ({"cell_masks": "masks/{name}.png"}, "but not {name}"),
        ({"nucleus_masks": "masks"}, "needs --cell-masks"),
    ],
)
def test_what_cannot_be_used_is_refused_before_a_store_is_made(lab, analyze, options, words):
    write_module("def clashing(*_): return {'cell_area_um2': 1}")
    with pytest.raises(smearflow.InputError, match=re.escape(words)):
        analyze("smears", "out", **options)
    assert not (lab / "out").exists()


def test_masks_of_the_wrong_size_fail_the_run_and_refuse_no_image(lab, analyze):
    write_module("def halved(rgb, size): return dark_nuclei(rgb[::2, ::2], size)")
    with pytest.raises(AnalysisError, match="The masks from the segmenter halved cannot be used"):
        analyze("smears", "out", segmenter="ourlab:halved")
    assert smearflow.open_store("out").samples()[["n_pending", "n_refused"]].to_numpy().tolist() == [[2, 0]]


def test_ready_masks_are_stored_as_given_and_followed_when_they_change(lab, analyze):
    def save(seed, number):
        mask = (single(LABELS[seed], seed).cell_mask > 0).astype(np.uint16) * number
        Image.fromarray(mask).save(lab / "smears" / "p7" / f"{seed}_cells.png")
        return mask

    save(0, 700)
    first = analyze("smears", "out", cell_masks="{dir}/{stem}_cells.png")
    assert first.refused == {f"{lab}/smears/p7/1.jpg": f"its mask {lab}/smears/p7/1_cells.png is not there."}
    mask = save(1, 31)
    second = analyze("smears", "out")
    assert (second.analysed, second.refused) == (1, {})
    store = smearflow.open_store("out")
    assert store.cells().cell.sort_values().tolist() == [31, 700]
    cells, nuclei = store.masks(store.images().image_id[1])
    assert np.array_equal(cells, mask)
    assert 0.1 < (nuclei == 31).sum() / (mask == 31).sum() < 0.9
    (lab / "smears" / "p7" / "0_cells.png").unlink()
    assert analyze("smears", "out").analysed == 0


def test_two_patients_images_never_get_one_mask(lab, analyze):
    write_cells(lab / "smears" / "p8", ["monocyte"])
    with pytest.raises(smearflow.InputError, match=r"p7/0\.jpg and .*p8/0\.jpg would get one mask"):
        analyze("smears", "out", cell_masks="masks/p7")
