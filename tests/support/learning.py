"""Fixtures of the tests of training. Import them into a test module."""

import shutil

import pytest
from drawing import write_cells

from smearflow.storage.directory import open_directory
from smearflow.tracking.runs import Tracker

TYPES = ("blast", "segmented_neutrophil", "monocyte")
_made = {}


@pytest.fixture(scope="session")
def labels(tmp_path_factory):
    """A folder for each of TYPES, each with three images of the patients p0, p1 and p2."""
    if "labels" not in _made:
        _made["labels"] = tmp_path_factory.mktemp("labels")
        for label in TYPES:
            for patient in range(3):
                write_cells(_made["labels"] / label / f"p{patient}", [label] * 3, 3 * patient)
    return _made["labels"]


@pytest.fixture(scope="session")
def new_store(tmp_path_factory):
    """Makes an empty store with a copy of MLflow's empty database, which takes seconds to set up."""
    if "store" not in _made:
        _made["store"] = tmp_path_factory.mktemp("empty")
        Tracker(open_directory(_made["store"], create=True).location)
    return lambda: shutil.copytree(_made["store"], tmp_path_factory.mktemp("learning") / "store")


@pytest.fixture
def without_pictures(monkeypatch):
    monkeypatch.setattr("smearflow.evaluation.plots.draw_all", lambda *_: None)
