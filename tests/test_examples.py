"""The examples in the docstrings, and the Python tour of docs/usage.md."""

import doctest
import importlib
import re
import shutil
from pathlib import Path

import pytest
from drawing import write_cells

import smearflow

PACKAGE = Path(smearflow.__file__).parent
NEEDS_TORCH = re.compile(r"^(import|from) (torch|timm)", re.MULTILINE)


def modules_with_examples():
    for path in sorted(PACKAGE.rglob("*.py")):
        source = path.read_text(encoding="utf-8")
        if ">>> " in source:
            name = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
            is_slow = NEEDS_TORCH.search(source) or name.startswith("smearflow.networks.training")
            yield pytest.param(name, marks=[pytest.mark.slow] if is_slow else [])


@pytest.fixture
def in_a_folder_with_smears(tmp_path, monkeypatch, without_servers):
    """Examples may analyse `smears`, which holds the sample `p7` of two drawn cells."""
    write_cells(tmp_path / "smears" / "p7", ["segmented_neutrophil", "lymphocyte"])
    monkeypatch.chdir(tmp_path)
    with without_servers():
        yield tmp_path


@pytest.mark.parametrize("name", list(modules_with_examples()))
def test_the_docstrings_examples_hold(name, in_a_folder_with_smears):
    assert doctest.testmod(importlib.import_module(name), optionflags=doctest.ELLIPSIS).failed == 0


def test_the_python_tour_runs(in_a_folder_with_smears):
    page = (Path(__file__).parents[1] / "docs" / "usage.md").read_text(encoding="utf-8")
    shutil.copy("smears/p7/0.jpg", "field.jpg")
    names = {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    assert (len(names["result"].cells), len(names["store"].cells()), len(names["store"].corrections())) == (1, 2, 0)
