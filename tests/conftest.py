import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from hypothesis import settings

# Set before Prefect is imported, so that the tests neither read nor touch the user's own set-up.
HOME = tempfile.TemporaryDirectory(prefix="smearflow-tests-")
for name in [name for name in os.environ if name.startswith(("PREFECT_", "MLFLOW_", "AWS_"))]:
    del os.environ[name]
os.environ |= {"PREFECT_HOME": HOME.name, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
os.environ |= {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_REGION": "us-east-1"}
os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "AWS_ALLOW_HTTP": "true", "AWS_MAX_ATTEMPTS": "1"}

from smearflow.errors import AnalysisError  # noqa: E402
from smearflow.runtime import processes  # noqa: E402

os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{processes.free_port()}"
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("SMEARFLOW_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not (folder / "hopkins").is_dir():
        pytest.skip("needs the public data sets: set SMEARFLOW_DATA to their folder")
    return folder.resolve()


class InlineWorkers:
    """Runs each task's function on the spot, for the many tests that are not about Prefect or Dask."""

    threads = 1

    def __init__(self, *_):
        self.waiting = []

    def __len__(self):
        return len(self.waiting)

    def expect(self, *_):
        pass

    def submit(self, task, tag, **parameters):
        self.waiting.append((tag, task, parameters))

    def next_done(self):
        tag, task, parameters = self.waiting.pop(0)
        try:
            return tag, task.fn(**parameters)
        except AnalysisError as error:
            return tag, error


@pytest.fixture(scope="session")
def without_servers():
    """A block in which flows and tasks are plain functions, and need no Prefect server and no cluster."""

    def call_function(self, *arguments, **options):
        return self.fn(*arguments, **options)

    @contextmanager
    def block():
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("prefect.Task.__call__", call_function)
            patch.setattr("smearflow.runtime.privacy._PrivateFlow.__call__", call_function)
            patch.setattr("smearflow.pipeline.outcome.create_markdown_artifact", lambda *_, **__: None)
            patch.setattr("smearflow.runtime.workers.Workers", InlineWorkers)
            yield

    return block


@pytest.fixture(scope="session")
def inline(without_servers):
    """Calls a flow's function with no server and no cluster: `inline(analyze, inputs, store)`."""

    def call(flow, *arguments, **options):
        with without_servers():
            return flow.fn(*arguments, **options)

    return call


@pytest.fixture(scope="session")
def analyze(inline):
    from smearflow import analyze

    return lambda *arguments, **options: inline(analyze, *arguments, **options)


@pytest.fixture(scope="session")
def reprocess(inline):
    from smearflow import reprocess

    return lambda *arguments, **options: inline(reprocess, *arguments, **options)


@pytest.fixture(scope="session")
def prefect_api():
    port = processes.free_port()
    url = f"http://127.0.0.1:{port}/api"
    with processes.child(
        "Prefect", "prefect", "server", "start", "--host=127.0.0.1", f"--port={port}", "--no-ui"
    ) as server:
        server.wait_for(f"{url}/health")
        yield url


@pytest.fixture(scope="session")
def dask_address(tmp_path_factory):
    """A separate `dask scheduler` with two `dask worker` processes."""
    from distributed import Client

    address, here = (
        f"tcp://127.0.0.1:{processes.free_port()}",
        ("--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"),
    )
    preload = Path(__file__).parent / "support" / "faulty_worker.py"
    with ExitStack() as stack:
        failures = {"DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "0"}
        stack.enter_context(
            processes.child("Dask", "dask", "scheduler", *here, f"--port={address.rpartition(':')[2]}", env=failures)
        )
        for _ in range(2):
            options = ("--nthreads=1", f"--preload={preload}", f"--local-directory={tmp_path_factory.mktemp('dask')}")
            stack.enter_context(processes.child("Dask", "dask", "worker", address, *here, *options))
        with Client(address, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        yield address


@pytest.fixture
def served(prefect_api, dask_address):
    """Flows called in the test use the session's Prefect server. Gives the option for its cluster."""
    from prefect.settings import PREFECT_API_URL, temporary_settings

    from smearflow.runtime import server

    with temporary_settings({PREFECT_API_URL: prefect_api}):
        yield {"scheduler": dask_address}
        server.flush()


@pytest.fixture(scope="session")
def command():
    def run(*arguments, env=None, **options):
        line = [sys.executable, "-m", "smearflow", *map(str, arguments)]
        return subprocess.run(
            line, capture_output=True, text=True, timeout=600, env=os.environ | (env or {}), **options
        )

    return run
