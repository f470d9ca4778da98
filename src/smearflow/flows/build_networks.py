"""Train the networks that ship with smearflow, on labelled data sets."""

from functools import partial
from importlib import import_module
from pathlib import Path

from prefect import flow

from smearflow.errors import InputError, SmearflowError
from smearflow.networks.training import datasets
from smearflow.tracking.runs import Tracker

NETWORKS = ("segmentation", "classifier", "red-shapes")


@flow(name="build-network")
def build_network(
    network: str,
    data: Path,
    out: Path,
    steps: int | None = None,
    leave_out: list[str] | None = None,
    quick: bool = False,
) -> Path:
    """Train one of the shipped networks, on the GPU if there is one. A run that was stopped resumes.

    Parameters
    ----------
    network : str
        One of NETWORKS. The last two use the installed segmentation network.
    data : Path
        A folder with one folder per data set.
    out : Path
        Takes the network, its checkpoints and its MLflow run.
    steps : int, optional
        Training steps. By default as many as the shipped network had.
    leave_out : list of str, optional
        Sets from which nothing is learnt: neither labels, boxes, points nor colours.
    quick : bool
        For the classifier on a CPU: two folds and no teachers, in hours where the whole recipe would take days.

    Returns
    -------
    Path
        The network's ONNX file.
    """
    if network not in NETWORKS:
        raise InputError(f"There is no network {network!r}. Choose among {', '.join(NETWORKS)}.")
    if steps is not None and steps < 1:
        raise InputError("--steps must be at least 1.")
    if quick and network != "classifier":
        raise InputError("Only the classifier has a quick recipe. Give the others fewer --steps.")
    sets = datasets.find(data, leave_out or [])
    try:
        builder = import_module(f"smearflow.networks.training.build_{network.replace('-', '_')}")
    except ModuleNotFoundError as error:
        raise SmearflowError(f"This needs {error.name}. Install smearflow with its `train` extra.") from error
    build = partial(builder.build, quick=True) if quick else builder.build
    steps = steps or (builder.QUICK_STEPS if quick else builder.STEPS)
    out.mkdir(parents=True, exist_ok=True)
    with Tracker(str(out)).run("networks", network) as run:
        licences = {f"licence_{dataset.name}": dataset.licence for dataset in sets}
        run.log_params({"steps": steps, "quick": quick, "left_out": ",".join(leave_out or [])} | licences)
        path: Path = build(sets, out, steps, run.log_metrics)
        run.log_file(path)
    return path
