"""Real parts: a Prefect server and worker, a Dask scheduler with two workers, S3 and an MLflow server."""

import os
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest
from comparing import assert_same_results, counts
from drawing import write_cells

import smearflow
from smearflow.runtime import processes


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
        "from smearflow.flows import execution as e, ledger as l; e._MOST_IMAGES = 2; "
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


def test_the_flow_fans_out_and_leaves_an_artefact(served, archive, tmp_path, prefect_api):
    outcome = smearflow.analyze(archive / "in", store=tmp_path / "store", **served)
    assert outcome.samples.screen[1] == "flagged"
    assert_same_results(tmp_path / "store", archive / "undisturbed")
    artefact = httpx.get(f"{prefect_api}/artifacts/smearflow-run/latest").json()["data"]
    assert "images and regions analysed: 24" in artefact
    assert "b: 12 of 12 white cells" in artefact


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.thorough) for seed in range(2, 22))])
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

    server = Server()
    server.start()
    server.files = fsspec.filesystem("s3", use_listings_cache=False)
    server.files.mkdirs("lab", exist_ok=True)
    yield server
    server.running.stop()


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
    ) as server:
        server.wait_for(f"http://127.0.0.1:{port}/health")
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
        assert smearflow.train(labels, store=tmp_path / "store", name="ourlab", **served).registered == "ourlab/1"
        smearflow.analyze(archive / "in" / "b", store=tmp_path / "store", model="ourlab", **served)
        assert MlflowClient(f"http://127.0.0.1:{port}").get_experiment_by_name("train")
    cells = smearflow.open_store(tmp_path / "store").cells()
    assert set(zip(cells.label, cells.custom_label, strict=True)) == {("blast", "lymphoblast")}
    assert counts(tmp_path / "store") == {"b": 12}
    assert not (tmp_path / "store" / "mlflow.db").exists()
