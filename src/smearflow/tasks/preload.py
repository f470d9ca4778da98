"""For `dask worker --preload`: import and load, before the first batch, all that it would wait for."""

from importlib import import_module


def dask_setup(worker: object) -> None:
    import_module("smearflow.tasks.analyze")
    import_module("prefect_dask.client")
    from smearflow import networks
    from smearflow.classification import builtin

    networks.load(networks.OUTLINER)
    builtin.load()
