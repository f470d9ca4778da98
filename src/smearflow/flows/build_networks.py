"""Train the networks that ship with smearflow, on the public data sets."""

from pathlib import Path

from prefect import flow

from smearflow.errors import InputError, SmearflowError
from smearflow.networks import shipped
from smearflow.tracking.runs import Run, Tracker

STEPS = {"outliner": 18_000, "typer": 9_000, "red-shapes": 0}


def _outliner(data: Path, out: Path, steps: int, leave_out: list[str], run: Run) -> Path:
    from smearflow.networks.training import rounds

    path = out / shipped.SEGMENTATION.name
    rounds.train(data, leave_out, steps, out, path, run.log_metrics)
    return path


def _typer(data: Path, out: Path, steps: int, leave_out: list[str], run: Run) -> Path:
    from smearflow.networks.training import calibration, cell_crops, classifier, sources

    path = out / shipped.CLASSIFIER.name
    table, palettes = sources.read_table(data, "labels", leave_out), cell_crops.lab_palettes(data, leave_out)
    held_out = sources.is_held_out(table)
    trained = cell_crops.CellCrops(table[~held_out], palettes)
    classifier.train(trained, steps, out, path, run.log_metrics)
    run.log_metrics(steps, calibration.calibrate(path, trained, cell_crops.CellCrops(table[held_out], palettes)))
    return path


def _red_shapes(data: Path, out: Path, steps: int, leave_out: list[str], run: Run) -> Path:
    from smearflow.networks.training import red_shapes

    path = out / shipped.RED_SHAPES.name
    run.log_metrics(0, red_shapes.train(data, shipped.SEGMENTATION, path))
    return path


@flow(name="build-network")
def build_network(
    network: str, data: Path, out: Path, steps: int | None = None, leave_out: list[str] | None = None
) -> Path:
    """Write one network, its checkpoints and its MLflow run into `out`. A run that was stopped resumes."""
    if network not in STEPS:
        raise InputError(f"There is no network {network!r}. Choose among {', '.join(STEPS)}.")
    build, steps = dict(zip(STEPS, (_outliner, _typer, _red_shapes), strict=True))[network], steps or STEPS[network]
    out.mkdir(parents=True, exist_ok=True)
    with Tracker(str(out)).run("networks", network) as run:
        run.log_params({"steps": steps, "left_out": ",".join(leave_out or [])})
        try:
            path = build(data, out, steps, leave_out or [], run)
        except ModuleNotFoundError as error:
            raise SmearflowError(f"This needs {error.name}. Install smearflow with its `train` extra.") from error
        run.log_file(path)
    return path
