"""Train the two shipped networks on the public data sets."""

from pathlib import Path

from prefect import flow

from smearflow.tracking.runs import Tracker


@flow(name="build-outliner")
def build_outliner(data: Path, out: Path, steps: int, leave_out: list[str]) -> Path:
    from smearflow.training import rounds

    out.mkdir(parents=True, exist_ok=True)
    path = out / "outliner.onnx"
    with Tracker(str(out)).run("networks", "outliner") as run:
        run.log_params({"steps": steps, "left_out": ",".join(leave_out)})
        rounds.train(data, leave_out, steps, out, path, run.log_metrics)
        run.log_file(path)
    return path
