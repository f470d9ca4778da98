"""`smearflow serve` as a laboratory runs it, with all its servers."""

from urllib.parse import urlsplit

import httpx
import psutil
import pytest
from drawing import write_cells
from serving import listening_on, serving, until, webhook

import smearflow
from smearflow.storage import run_history

NAME = "Mrs_Example"


def prefect_client(service):
    address = urlsplit(service.address("Prefect"))
    secret = address.query.removeprefix("token=")
    return httpx.Client(base_url=f"http://{address.netloc}/api", auth=("anyone", secret), timeout=60)


def read(api, table, **query):
    """Prefect answers 503 while SQLite is busy, and expects to be asked again."""
    return until(lambda: (reply := api.post(f"/{table}/filter", json=query)).is_success and [reply.json()])[0]


def holds_name(folder):
    return any(NAME.encode() in path.read_bytes() for path in folder.rglob("*") if path.is_file())


@pytest.mark.slow
def test_serve_from_the_first_file_through_a_crash_and_a_restart(tmp_path):
    inbox, store, home = tmp_path / "in", tmp_path / "store", tmp_path / "home"
    inbox.mkdir()
    env = {"PREFECT_HOME": str(home), "SMEARFLOW_STORE": str(store)}
    with webhook() as hook:
        options = f"--watch={inbox}", "--cron=0 0 29 2 *", "--settle=1", "--workers=1", f"--notify={hook.url}"
        with serving(*options, "--pixel-size=0.1", env=env) as service:
            for name in ("Prefect", "MLflow", "Review", "Health"):
                address = service.address(name)
                assert httpx.get(address, follow_redirects=True, timeout=60).status_code == 200
                assert httpx.get(address.partition("?")[0], timeout=60).status_code == 401
            assert "/runs" in urlsplit(service.address("MLflow")).fragment

            # A sample arrives. A person flags it, so that the test does not depend on the networks.
            write_cells(inbox / NAME, ["lymphocyte"] * 2)
            service.line_with(NAME, "2 white cells")
            assert listening_on(service.processes()) == {"127.0.0.1"}
            opened = smearflow.open_store(store)
            opened.correct({opened.cells().cell_id[0]: "blast"})
            service.line_with(f"{NAME}: flagged")
            assert NAME not in str(until(lambda: hook.messages))
            api, flags = prefect_client(service), {"event": {"name": ["smearflow.sample.flagged"]}}
            event = until(lambda: read(api, "events", filter=flags)["events"])[0]
            assert event["resource"]["prefect.resource.name"] == NAME
            assert httpx.get(service.address("Health"), timeout=60).json()["status"] == "ok"

            # Other commands on the store use its server.
            smearflow.reprocess(store, only=[NAME])
            assert read(api, "flow_runs", flows={"name": {"any_": ["reprocess"]}})[0]["parameters"]["only"] == [NAME]
            assert holds_name(store / "prefect")
            run_history.erase(opened.directory)
            assert not holds_name(store / "prefect")

            write_cells(inbox / "cut-off", ["segmented_neutrophil"] * 2)
            until(lambda: read(api, "flow_runs", flow_runs={"state": {"type": {"any_": ["RUNNING"]}}}))
            helpers = service.processes()[1:]
        until(lambda: not any(helper.is_running() and helper.status() != psutil.STATUS_ZOMBIE for helper in helpers))

        write_cells(inbox / "later", ["monocyte"], first_seed=9)
        with serving(*options, env=env) as service:
            service.line_with("later: ")
            until(lambda: not opened.samples().n_pending.any())
            api = prefect_client(service)
            until(lambda: not read(api, "flow_runs", flow_runs={"state": {"type": {"any_": ["RUNNING"]}}}))
            helpers = service.processes()[1:]
            assert service.stop() == 0
        assert not any(helper.is_running() and helper.status() != psutil.STATUS_ZOMBIE for helper in helpers)
        assert len(hook.messages) == 1
    sources = opened.samples().set_index("sample").pixel_size_source
    assert sources["later"] != sources[NAME]  # the first service's option did not outlive it
    assert not (store / "server.json").exists()
    assert not holds_name(home)
