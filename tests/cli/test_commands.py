import json
import re
import signal
import subprocess
import sys
import time
import uuid

import httpx
import psutil
import pytest
from comparing import counts
from drawing import write_cells

import smearflow


def marked(mark):
    """The processes that a command started, known by a variable that they inherit."""
    return [p for p in psutil.process_iter(["environ"]) if (p.info["environ"] or {}).get("SMEARFLOW_TEST") == mark]


def test_the_demo_runs_with_nothing_set_up_prints_only_its_result_and_leaves_no_process(command, tmp_path):
    mark = uuid.uuid4().hex
    done = command("demo", cwd=tmp_path, env={"SMEARFLOW_TEST": mark})
    assert (done.returncode, done.stderr) == (0, "")
    patterns = [
        "These images are drawn",
        "Found 2 samples in 48 files",
        "  drawn-leukaemia",
        "  drawn-normal",
        "Analysing .* 48/48",
    ]
    patterns += [
        r"drawn-leukaemia +1\d\d cells .* blasts 5\d.*  flagged$",
        r"drawn-normal +1\d\d cells .* blasts  0.0.*  not_flagged$",
        "Report: ",
        "To see",
    ]
    lines = done.stdout.splitlines()
    assert [bool(re.match(pattern, line)) for pattern, line in zip(patterns, lines, strict=True)] == [True] * 9, (
        done.stdout
    )
    assert not marked(mark)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("analyze nowhere --store s", "There is no file or folder nowhere."),
        ("analyze empty --store s", "There is no image in empty."),
        ("analyze cells --store s --pixel-size 10", "at 10 pixels per µm that is 0.1"),
        ("analyze cells --store cells", "not a smearflow store"),
        ("export out --store s", "There is no smearflow store at s."),
        ("train labels.csv --store s", "blast: too small to split"),
    ],
)
def test_what_cannot_run_gets_one_line_and_status_2_before_any_server_starts(command, tmp_path, arguments, words):
    (tmp_path / "empty").mkdir()
    write_cells(tmp_path / "cells", ["blast"])
    (tmp_path / "labels.csv").write_text("path,label\ncells/0.jpg,blast\n")
    done = command(*arguments.split(), cwd=tmp_path, env={"PREFECT_HOME": str(tmp_path / "home")})
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1), done.stderr
    assert words in done.stderr
    assert not (tmp_path / "home" / "prefect.db").exists()
    assert not (tmp_path / "s").exists()


@pytest.mark.slow
def test_a_refused_file_gives_status_1_and_a_dry_run_changes_nothing(command, tmp_path, prefect_api, dask_address):
    (write_cells(tmp_path / "[red]p1", ["blast"]) / "page.png").write_text("<html>")
    done = command(
        "analyze",
        ".",
        "--store=store",
        f"--scheduler={dask_address}",
        cwd=tmp_path,
        env={"PREFECT_API_URL": prefect_api},
    )
    assert (done.returncode, done.stderr) == (1, "")
    assert "[red]p1/page.png: it is not an image" in done.stdout
    files = sorted((tmp_path / "store").rglob("*"))
    assert (
        "[red]p1: outline 0, measure 1, type 0"
        in command("reprocess", "--store=store", "--features=full", "--dry-run", cwd=tmp_path).stdout
    )
    assert sorted((tmp_path / "store").rglob("*")) == files


@pytest.mark.slow
def test_evaluate_prints_one_json_object(command, tmp_path, prefect_api, dask_address):
    write_cells(tmp_path / "blast", ["blast", "blast", "monocyte"])
    write_cells(tmp_path / "neutrophil", ["segmented_neutrophil"])
    done = command("evaluate", tmp_path, "--json", f"--scheduler={dask_address}", env={"PREFECT_API_URL": prefect_api})
    assert json.loads(done.stdout)["accuracy"] == 0.75


def test_help_imports_none_of_the_heavy_libraries():
    printed = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "smearflow", "--help"], capture_output=True, text=True, check=True
    )
    assert "analyze" in printed.stdout
    assert not re.search(r"\| +(numpy|pandas|prefect|mlflow)$", printed.stderr, re.MULTILINE)


@pytest.mark.slow
def test_serve_ingests_on_the_loopback_lends_its_server_and_stops_everything(
    command, tmp_path, dask_address, monkeypatch
):
    mark, store = uuid.uuid4().hex, tmp_path / "store"
    monkeypatch.setenv("SMEARFLOW_TEST", mark)
    write_cells(tmp_path / "in" / "p1", ["blast"])
    line = [
        sys.executable,
        "-m",
        "smearflow",
        "serve",
        f"--store={store}",
        f"--watch={tmp_path / 'in'}",
        "--cron=0 2 1 1 *",
        f"--scheduler={dask_address}",
    ]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as serve:
        try:
            addresses = dict(serve.stdout.readline().strip().split(": ") for _ in range(3))
            assert [httpx.get(url).status_code for url in addresses.values()] == [200] * 3
            listening = {c.laddr.ip for p in marked(mark) for c in p.net_connections() if c.status == "LISTEN"}
            assert listening == {"127.0.0.1"}
            api = f"{addresses['Prefect']}/api"
            deployment = httpx.get(f"{api}/deployments/name/ingest/inbox").json()
            assert deployment["schedules"][0]["schedule"]["cron"] == "0 2 1 1 *"
            run = httpx.post(
                f"{api}/deployments/{deployment['id']}/create_flow_run", json={"parameters": {"settle_s": 0}}
            ).json()
            assert (
                command(
                    "analyze", write_cells(tmp_path / "p2", ["monocyte"]), "--store", store, "--scheduler", dask_address
                ).returncode
                == 0
            )
            assert httpx.get(f"{api}/flows/name/analyze").is_success
            deadline = time.monotonic() + 120
            while (
                httpx.get(f"{api}/flow_runs/{run['id']}").json()["state_type"] != "COMPLETED"
                and time.monotonic() < deadline
            ):
                time.sleep(0.5)
        finally:
            serve.send_signal(signal.SIGINT)
    assert serve.returncode == 0
    assert counts(store) == {"p1": 1, "p2": 1}
    assert not marked(mark)
    assert smearflow.open_store(store).samples().blast_pct.tolist() == [100, 0]
