"""Start Prefect's and MLflow's servers, each on a free port of the loopback and behind a secret."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

from smearflow.runtime import access, processes

SECRET_VARIABLE = "SMEARFLOW_SERVER_SECRET"
# Nobody can look at a temporary server, so it does only what a flow needs in order to run.
_TEMPORARY_PREFECT = {
    "PREFECT_SERVER_DATABASE_MIGRATE_ON_START": "false",
    "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": "false",  # which would import every plugin
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_ENABLED": "false",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_ENABLED": "false",
    "PREFECT_SERVER_SERVICES_TRIGGERS_ENABLED": "false",
    "PREFECT_SERVER_UI_ENABLED": "false",
}


@dataclass(frozen=True)
class WebServer:
    """A server that has been started, and may not answer yet."""

    child: processes.Child
    url: str
    secret: str
    health_path: str

    def wait(self) -> None:
        """Return once it answers."""
        self.child.wait_for(self.url + self.health_path, access.bearer(self.secret))


@contextmanager
def _started(name: str, kind: str, port: int, secret: str, env: Mapping[str, str]) -> Iterator[WebServer]:
    env = {**env, SECRET_VARIABLE: secret}
    with processes.child(name, "smearflow.runtime.guarded", kind, port, env=env) as child:
        yield WebServer(child, _url(port), secret, "/health" if kind == "mlflow" else "/api/health")


def _url(port: int) -> str:
    return f"http://{processes.LOOPBACK}:{port}"


def _prefect_settings(home: Path, port: int) -> dict[str, str]:
    """Each is stated, because the user's own Prefect settings could name another database or address."""
    database = quote((home / "prefect.db").as_posix(), safe="/: ")
    return {
        "PREFECT_HOME": str(home),
        "PREFECT_PROFILE": "ephemeral",
        "PREFECT_API_URL": f"{_url(port)}/api",
        "PREFECT_SERVER_DATABASE_CONNECTION_URL": f"sqlite+aiosqlite:///{database}",
        "PREFECT_SERVER_UI_API_URL": f"{_url(port)}/api",
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": _url(port),
    }


@contextmanager
def temporary_prefect(secret: str) -> Iterator[WebServer]:
    """A Prefect server with no UI, whose database lies in a temporary folder that goes when the block ends."""
    port = processes.free_port()
    with TemporaryDirectory(prefix="smearflow-", ignore_cleanup_errors=True) as home:
        settings = _prefect_settings(Path(home), port) | _TEMPORARY_PREFECT
        with _started("The Prefect server", "temporary-prefect", port, secret, settings) as server:
            yield server


@contextmanager
def prefect(home: Path, secret: str) -> Iterator[WebServer]:
    """A whole Prefect server with its UI, whose database lies in the folder `home`."""
    port = processes.free_port()
    home.mkdir(mode=0o700, exist_ok=True)
    # Prefect copies its UI before serving it, by default into its installation, which may be read-only.
    with TemporaryDirectory(prefix="smearflow-", ignore_cleanup_errors=True) as pages:
        settings = _prefect_settings(home, port) | {"PREFECT_SERVER_UI_STATIC_DIRECTORY": pages}
        with _started("The Prefect server", "prefect", port, secret, settings) as server:
            yield server


@contextmanager
def mlflow(tracking_uri: str, secret: str) -> Iterator[WebServer]:
    """MLflow's UI on the database at `tracking_uri`."""
    # `mlflow server` hands its options to its application in these variables.
    settings = {
        "_MLFLOW_SERVER_FILE_STORE": tracking_uri,
        "_MLFLOW_SERVER_REGISTRY_STORE": tracking_uri,
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    with _started("The MLflow server", "mlflow", processes.free_port(), secret, settings) as server:
        yield server
