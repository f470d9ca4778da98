"""For `dask worker --preload`: import, load and compile, before the first batch, all that it would wait for."""

from importlib import import_module

import numpy as np

from smearflow.classification import builtin
from smearflow.features.cell import Cell
from smearflow.features.sets import feature_set
from smearflow.networks import shipped


def dask_setup(worker: object) -> None:
    """Dask calls this when a worker starts."""
    import_module("smearflow.flows.analyze")  # Prefect sends the flow along with each task
    import_module("prefect_dask.client")
    shipped.load(shipped.SEGMENTATION)
    builtin.load()
    everywhere = np.ones((8, 8), bool)
    feature_set("standard").measure(Cell.cut(np.zeros((8, 8, 3), np.uint8), everywhere, everywhere, 10))
