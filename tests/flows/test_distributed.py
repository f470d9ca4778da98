"""Real parts: a Prefect server and worker, a Dask scheduler with two workers, S3 and an MLflow server."""

import os
import random
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pandas as pd
import pytest
from comparing import assert_same_results, counts
from drawing import write_cells

import smearflow
from smearflow.errors import AnalysisError
from smearflow.pipeline import execution
from smearflow.runtime import processes, server
from smearflow.runtime.workers import Workers


@pytest.fixture(scope="module")
def archive(analyze, tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    write_cells(folder / "in" / "a", ["monocyte", "segmented_neutrophil"] * 6)
    write_cells(folder / "in" / "b", ["blast"] * 12)
    analyze(folder / "in", folder / "undisturbed")
    return folder


def start(archive, store, prefect_api, dask_address):
    """In batches of two, each committed at once, so that a stop can fall anywhere."""
    script = (
        "from smearflow.pipeline import execution as e, ledger as l; e._MOST_IMAGES = 2; "
        "l._COMMIT_EVERY_S = 0; import smearflow.cli as c; c.main()"
    )
    line = [sys.executable, "-c", script, "analyze", archive / "in", "--store", store, "--scheduler", dask_address]
    return subprocess.Popen(
        line,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=os.environ | {"PREFECT_API_URL": prefect_api, "PREFECT_LOGGING_LEVEL": "ERROR"},
    )


def task_runs(prefect_api, until):
    """The newest flow run's task runs, once one named `until` has finished: they reach the server as events."""
    run = httpx.post(f"{prefect_api}/flow_runs/filter", json={"sort": "START_TIME_DESC", "limit": 1}).json()[0]
    query = {"flow_runs": {"id": {"any_": [run["id"]]}}, "sort": "EXPECTED_START_TIME_ASC"}
    for _ in range(600):
        found = httpx.post(f"{prefect_api}/task_runs/filter", json=query).json()
        if any(task["name"] == until for task in found) and all(task["end_time"] for task in found):
            return found
        time.sleep(0.2)
    raise TimeoutError(found)


@pytest.mark.slow
def test_a_run_reads_as_the_pipeline_does_and_retries_a_dropped_connection(served, archive, tmp_path, prefect_api):
    shutil.copytree(archive / "in", tmp_path / "in")
    (tmp_path / "in" / "a" / "0.jpg").rename(tmp_path / "in" / "a" / "dropped.jpg")
    outcome = smearflow.analyze(tmp_path / "in", store=tmp_path / "store", **served)
    assert (outcome.refused, counts(tmp_path / "store")) == ({}, {"a": 12, "b": 12})
    tasks = task_runs(prefect_api, until="report")
    batches = [task for task in tasks if task["name"].startswith("segment, measure and classify batch")]
    assert sorted(task["run_count"] for task in batches) == [1, 2]
    steps = dict.fromkeys(task["name"] for task in tasks if task not in batches)
    assert list(steps) == ["discover", "plan", "commit", "report"]
    artefact = httpx.get(f"{prefect_api}/artifacts/smearflow-run/latest").json()["data"]
    assert "images and regions analysed: 24" in artefact
    assert outcome.samples.sample_id[1] in artefact.partition("Flagged samples")[2]


@pytest.mark.slow
def test_each_compared_method_is_a_subflow_whose_images_reach_the_workers(served, tmp_path, prefect_api):
    for label in ("blast", "segmented_neutrophil"):
        write_cells(tmp_path / "labelled" / label, [label] * 4)
    experiment = tmp_path / "trial.yaml"
    experiment.write_text("{labels: labelled, folds: 2, runs: [{method: builtin}, {method: texture-svm}]}")
    ranking = smearflow.compare(experiment, tmp_path / "store", **served)
    assert ranking.cells.tolist() == [8, 8]
    runs = httpx.post(f"{prefect_api}/flow_runs/filter", json={"sort": "START_TIME_DESC", "limit": 2}).json()
    assert [run["name"] for run in runs] == ["texture-svm", "builtin"]
    assert all(run["parent_task_run_id"] and run["state_type"] == "COMPLETED" for run in runs)


@pytest.mark.slow
def test_train_and_evaluate_take_a_data_frame_to_real_workers(served, tmp_path):
    labels = ["blast", "segmented_neutrophil"] * 4
    folder = write_cells(tmp_path / "in", labels)
    table = pd.DataFrame({"path": [str(folder / f"{number}.jpg") for number in range(8)], "label": labels})
    assert smearflow.train(table[:6], tmp_path / "store", name="ours", **served).figures["cells"] == 6
    assert smearflow.evaluate(table, tmp_path / "store", "ours/1", **served).figures["cells"] == 2


@pytest.mark.slow
def test_a_shared_prefect_server_learns_no_name_or_path_even_from_failures(served, tmp_path, prefect_api):
    folder, store = write_cells(tmp_path / "Quirina", ["blast"] * 6), tmp_path / "Quirina's store"
    (folder / "page.jpg").write_text("<html>")
    with pytest.raises(smearflow.InputError, match="Quirina"):
        smearflow.analyze([folder / "nothing.jpg"] * 8000, store=store, **served)
    assert len(smearflow.analyze(folder, store=store, **served).refused) == 1
    (write_cells(folder, ["blast"], 9) / "9.jpg").rename(folder / "bug.jpg")
    with pytest.raises(AnalysisError, match=r"KeyError: .*Quirina/bug\.jpg"):
        smearflow.analyze(folder, store=store, **served)
    server.flush()
    assert "FAILED" in {task["state_type"] for task in task_runs(prefect_api, until="report")}
    files = [path for path in Path(os.environ["PREFECT_HOME"]).rglob("*") if path.is_file()]
    assert any(b"Found 7 files" in path.read_bytes() for path in files)
    assert not [path for path in files if b"Quirina" in path.read_bytes()]
    assert not [path for path in files if path.parent.name == "storage" and path.stat().st_size]  # pickled errors


@pytest.mark.slow
def test_batches_are_sent_again_when_the_connection_to_the_scheduler_drops(served, tmp_path, monkeypatch):
    submit = Workers.submit

    def submit_and_disconnect(self, *arguments, **parameters):
        submit(self, *arguments, **parameters)
        client = self._runner.client
        client.loop.add_callback(client.scheduler_comm.comm.abort)

    monkeypatch.setattr(Workers, "submit", submit_and_disconnect)
    assert smearflow.analyze(write_cells(tmp_path / "a", ["monocyte"]), tmp_path / "store", **served).analysed == 1
    assert counts(tmp_path / "store") == {"a": 1}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["slow", "stuck"])
def test_an_image_that_hangs_its_task_is_refused(served, tmp_path, monkeypatch, name):
    monkeypatch.setattr(execution, "analyze_batch", execution.analyze_batch.with_options(timeout_seconds=2))
    folder = write_cells(tmp_path / "in", ["monocyte"])
    (folder / "0.jpg").rename(folder / f"{name}.jpg")
    outcome = smearflow.analyze(folder, store=tmp_path / "store", **served)
    assert re.search("timed out|crashes the worker", outcome.refused[f"{folder}/{name}.jpg"])


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(0, marks=pytest.mark.slow),
        *(pytest.param(seed, marks=pytest.mark.thorough) for seed in range(1, 21)),
    ],
)
def test_a_run_stopped_at_a_random_moment_is_finished_by_the_next(
    served, archive, tmp_path, prefect_api, dask_address, seed
):
    with start(archive, tmp_path / "store", prefect_api, dask_address) as run:
        assert run.stdout.readline().startswith("Found 2 samples")
        time.sleep(random.Random(seed).uniform(0, 2))
        run.kill()
    store = smearflow.open_store(tmp_path / "store")
    assert len(store.images()) == len(store.features())
    smearflow.analyze(archive / "in", store=tmp_path / "store", **served)
    assert_same_results(tmp_path / "store", archive / "undisturbed")


@pytest.mark.slow
def test_two_runs_write_one_store_at_once(archive, tmp_path, prefect_api, dask_address):
    runs = [start(archive, tmp_path / "store", prefect_api, dask_address) for _ in range(2)]
    printed = [run.communicate(timeout=200)[0] for run in runs]
    assert [run.returncode for run in runs] == [0, 0], printed
    assert_same_results(tmp_path / "store", archive / "undisturbed")


@pytest.mark.slow
def test_a_lost_worker_costs_nothing_and_an_image_that_always_kills_one_is_alone_refused(served, analyze, tmp_path):
    folder = write_cells(tmp_path / "in", ["monocyte"] * 4)
    (folder / "0.jpg").rename(folder / "once.jpg")
    analyze(folder, tmp_path / "undisturbed")
    (write_cells(folder, ["blast"], 9) / "9.jpg").rename(folder / "poison.jpg")
    outcome = smearflow.analyze(folder, store=tmp_path / "store", **served)
    assert outcome.refused == {f"{folder}/poison.jpg": "it crashes the worker that reads it."}
    assert (folder / "once.survived").exists()
    (folder / "poison.jpg").unlink()
    assert analyze(folder, tmp_path / "store").analysed == 0
    assert_same_results(tmp_path / "store", tmp_path / "undisturbed")


@pytest.fixture
def s3():
    import fsspec
    from moto.server import ThreadedMotoServer

    class Server:
        def start(self):
            self.running = ThreadedMotoServer("127.0.0.1", urlsplit(os.environ["AWS_ENDPOINT_URL"]).port, verbose=False)
            self.running.start()

    moto = Server()
    moto.start()
    moto.files = fsspec.filesystem("s3", use_listings_cache=False)
    moto.files.mkdirs("lab", exist_ok=True)
    yield moto
    moto.running.stop()


@pytest.mark.slow
def test_inputs_and_store_can_be_on_s3(served, s3, archive):
    s3.files.put(str(archive / "in"), "lab/in", recursive=True)
    assert smearflow.analyze("s3://lab/in", store="s3://lab/store", **served).analysed == 24
    assert smearflow.reprocess("s3://lab/store", only=["a"], features="shape", **served).analysed == 12
    assert smearflow.analyze("s3://lab/in", store="s3://lab/store", **served).analysed == 0
    store, local = smearflow.open_store("s3://lab/store"), smearflow.open_store(archive / "undisturbed")
    assert store.cells().p_blast.tolist() == local.cells().p_blast.tolist()
    assert (store.masks(store.images().image_id[0])[0] == local.masks(local.images().image_id[0])[0]).all()
    store.correct({store.cells().cell_id[0]: "blast"})
    assert store.samples().n_confirmed_blast.tolist() == [1, 0]
    assert s3.files.exists("lab/store/reports/index.html")


@pytest.mark.slow
def test_s3_gone_for_a_while_gives_a_clear_error_and_the_next_run_finishes(analyze, s3, archive, monkeypatch):
    from smearflow.storage.writer import BatchWriter

    write = BatchWriter.write
    with monkeypatch.context() as patch:
        patch.setattr(BatchWriter, "write", lambda *arguments: (s3.running.stop(), write(*arguments)))
        with pytest.raises(smearflow.StoreError, match="Could not write to the store s3://lab/outage"):
            analyze(archive / "in", "s3://lab/outage")
    s3.start()
    assert smearflow.open_store("s3://lab/outage").cells().empty
    analyze(archive / "in", "s3://lab/outage")
    assert_same_results("s3://lab/outage", archive / "undisturbed")


@pytest.mark.slow
def test_a_prefect_worker_runs_a_deployment_from_prefect_yaml(archive, tmp_path, prefect_api, dask_address):
    shutil.copy(Path(__file__).parents[2] / "prefect.yaml", tmp_path)
    env = {
        "PREFECT_API_URL": prefect_api,
        "SMEARFLOW_INBOX": str(archive / "in"),
        "SMEARFLOW_STORE": str(tmp_path / "store"),
    }

    def prefect(*arguments):
        done = subprocess.run(
            [sys.executable, "-m", "prefect", *arguments],
            cwd=tmp_path,
            env=os.environ | env,
            capture_output=True,
            text=True,
            timeout=200,
        )
        assert done.returncode == 0, done.stdout + done.stderr

    prefect("work-pool", "create", "smearflow", "--type", "process")
    prefect("--no-prompt", "deploy", "--all")
    deployments = {found["name"]: found for found in httpx.post(f"{prefect_api}/deployments/filter").json()}
    assert set(deployments) == {"nightly", "archive", "corrections"}
    assert deployments["nightly"]["schedules"][0]["schedule"]["cron"] == "0 2 * * *"
    parameters = {"parameters": {"settle_s": 0, "scheduler": dask_address}}
    run = httpx.post(
        f"{prefect_api}/deployments/{deployments['nightly']['id']}/create_flow_run", json=parameters
    ).json()
    prefect("worker", "start", "--pool", "smearflow", "--run-once")
    assert httpx.get(f"{prefect_api}/flow_runs/{run['id']}").json()["state_type"] == "COMPLETED"
    assert_same_results(tmp_path / "store", archive / "undisturbed")


@pytest.mark.slow
def test_training_logs_to_an_mlflow_server_and_workers_apply_its_model(served, archive, tmp_path, monkeypatch):
    from mlflow import MlflowClient

    labels = tmp_path / "labels"
    write_cells(labels / "Lymphoblast", ["blast"] * 3)
    write_cells(labels / "monocyte", ["monocyte"] * 3)
    port = processes.free_port()
    options = (
        f"--backend-store-uri=sqlite:///{tmp_path}/server.db",
        f"--artifacts-destination={tmp_path}/artefacts",
        "--workers=1",
    )
    with processes.child(
        "MLflow",
        "mlflow",
        "server",
        "--host=127.0.0.1",
        f"--port={port}",
        *options,
        env={"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
    ) as tracking:
        tracking.wait_for(f"http://127.0.0.1:{port}/health")
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
        assert smearflow.train(labels, store=tmp_path / "store", name="ourlab", **served).registered == "ourlab/1"
        smearflow.analyze(archive / "in" / "b", store=tmp_path / "store", model="ourlab", **served)
        assert MlflowClient(f"http://127.0.0.1:{port}").get_experiment_by_name("train")
    cells = smearflow.open_store(tmp_path / "store").cells()
    assert set(zip(cells.label, cells.custom_label, strict=True)) == {("blast", "lymphoblast")}
    assert counts(tmp_path / "store") == {"b": 12}
    assert not (tmp_path / "store" / "mlflow.db").exists()
