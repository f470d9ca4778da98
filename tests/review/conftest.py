import shutil

import numpy as np
import pytest
from drawing import write_cells, write_pyramid
from reviewing import FIELD_PLACES, MISSED, ODD_NAME, SLIDE_PLACES

import smearflow
from smearflow.images.encode import jpeg
from smearflow.segmentation import network
from smearflow.simulator import smear


def with_blind_spot(segment):
    """The network, blind to the cell at MISSED in every picture that is larger than an analyser's."""

    def blind(rgb, maps):
        cells, nuclei = segment(rgb, maps)
        if rgb.shape[1] > 400:
            missed = cells == cells[int(MISSED.imag), int(MISSED.real)]
            cells[missed], nuclei[missed] = 0, 0
        return cells, nuclei

    return blind


@pytest.fixture(scope="session")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("review") / "in"
    write_cells(folder / "cells", ["segmented_neutrophil"] * 8 + ["blast"] * 2)
    (folder / "cells" / "cut.jpg").write_bytes((folder / "cells" / "0.jpg").read_bytes()[:2000])
    write_cells(folder / ODD_NAME, ["segmented_neutrophil"], first_seed=50)
    (folder / "fields").mkdir()
    for number, places in enumerate(FIELD_PLACES):
        drawn = smear.draw(
            np.random.default_rng(number), ["segmented_neutrophil"] * len(places), 720, 540, places=places
        )
        (folder / "fields" / f"{number}.jpg").write_bytes(jpeg(drawn.rgb))
    drawn = smear.draw(np.random.default_rng(9), ["segmented_neutrophil"] * 3, 1400, 1100, places=SLIDE_PLACES)
    write_pyramid(folder / "slide.tif", drawn.rgb)
    return folder


@pytest.fixture(scope="session")
def analyze_blindly(analyze):
    def run(*arguments, **options):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(network, "segment", with_blind_spot(network.segment))
            return analyze(*arguments, pixel_size_um=0.1, **options)

    return run


@pytest.fixture(scope="session")
def made(inputs, analyze_blindly):
    analyze_blindly(inputs, inputs.with_name("store"))
    return inputs.with_name("store")


@pytest.fixture
def store(made, tmp_path):
    return smearflow.open_store(shutil.copytree(made, tmp_path / "store"))
