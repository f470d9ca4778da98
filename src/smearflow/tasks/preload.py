"""For `dask worker --preload`: import, load and compile, before the first batch, all that it would wait for.

Dask also imports this module in the process that only watches the workers, so its top imports nothing large.
"""

from importlib import import_module

from smearflow.runtime.loading import loading


def dask_setup(worker: object) -> None:
    """Dask calls this when a worker starts."""
    with loading():
        import numpy as np

        from smearflow.classification import builtin
        from smearflow.features.cell import Cell
        from smearflow.features.sets import feature_set
        from smearflow.networks import shipped

        import_module("smearflow.flows.analyze")  # Prefect sends the flow along with each task
        import_module("prefect_dask.client")
        shipped.load(shipped.SEGMENTATION)
        builtin.load()
        everywhere = np.ones((8, 8), bool)
        feature_set("standard").measure(Cell.cut(np.zeros((8, 8, 3), np.uint8), everywhere, everywhere, 10))
