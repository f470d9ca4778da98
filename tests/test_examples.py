"""The examples in the docstrings, and the Python tour of docs/usage.md."""

import doctest
import importlib
import re
import shutil
from pathlib import Path

import pytest
from drawing import field, write_cells

import smearflow
from smearflow.images.encode import jpeg
from smearflow.storage.store import open_store

PACKAGE = Path(smearflow.__file__).parent
NEEDS_TORCH = re.compile(r"^(import|from) (torch|timm)", re.MULTILINE)
# Their examples each make an MLflow database, which takes seconds.
NEED_MLFLOW = {
    f"smearflow.{name}" for name in ("flows.train", "flows.compare", "flows.validate", "experiments.promotion")
}


def modules_with_examples():
    for path in sorted(PACKAGE.rglob("*.py")):
        source = path.read_text(encoding="utf-8")
        if ">>> " in source:
            name = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
            is_slow = (
                NEEDS_TORCH.search(source) or name in NEED_MLFLOW or name.startswith("smearflow.networks.training")
            )
            yield pytest.param(name, marks=[pytest.mark.slow] if is_slow else [])


@pytest.fixture(scope="module")
def prepared(tmp_path_factory, inline):
    """What examples may use.

    `smears` holds the sample `p7` of two drawn cells, and `results` is its store. `labelled` has two classes' folders.
    """
    folder = tmp_path_factory.mktemp("examples")
    write_cells(folder / "smears" / "p7", ["segmented_neutrophil"])
    (folder / "smears" / "p7" / "1.jpg").write_bytes(jpeg(field("lymphocyte").rgb))  # a field has platelets too
    write_cells(folder / "labelled" / "eosinophil", ["eosinophil"] * 2, first_seed=2)
    write_cells(folder / "labelled" / "lymphocyte", ["lymphocyte"] * 2, first_seed=4)
    inline(smearflow.analyze, folder / "smears", folder / "results", pixel_size_um=0.1)
    return folder


@pytest.fixture
def in_a_folder_with_smears(prepared, tmp_path, monkeypatch, without_servers):
    shutil.copytree(prepared, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    with without_servers():
        yield tmp_path


@pytest.mark.parametrize("name", list(modules_with_examples()))
def test_the_docstrings_examples_hold(name, in_a_folder_with_smears):
    names = {"store": open_store("results")}
    assert doctest.testmod(importlib.import_module(name), extraglobs=names, optionflags=doctest.ELLIPSIS).failed == 0


def test_the_python_tour_runs(in_a_folder_with_smears):
    page = (Path(__file__).parents[1] / "docs" / "usage.md").read_text(encoding="utf-8")
    shutil.copy("smears/p7/0.jpg", "field.jpg")
    names = {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    assert (len(names["result"].cells), len(names["store"].cells()), len(names["store"].corrections())) == (1, 2, 0)
