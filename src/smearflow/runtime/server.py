"""Which Prefect server a command uses: the configured one, else that of `smearflow serve`, else one of its own."""

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from filelock import FileLock
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings

from smearflow.errors import SmearflowError
from smearflow.paths import locate, open_path
from smearflow.runtime import processes

ANNOUNCEMENT = "server.json"


def _announced(store: str | None) -> str | None:
    try:
        url = str(json.loads((open_path(locate(store)) / ANNOUNCEMENT).read_bytes())["prefect_api"]) if store else ""
    except OSError, ValueError, KeyError:
        return None
    return url if url.startswith(f"http://{processes.LOOPBACK}:") and processes.answers(f"{url}/health") else None


def starting_lock() -> FileLock:
    """Two servers that set up one database at the same moment break it."""
    home = get_current_settings().home
    home.mkdir(parents=True, exist_ok=True)
    return FileLock(home / "smearflow-start.lock")


@contextmanager
def prefect_server(store: str | None) -> Iterator[Callable[[], None]]:
    """Yields at once a function that waits for the server, so that the caller can get on while it starts."""
    configured = get_current_settings().api.url
    with ExitStack() as stack:
        url = configured or _announced(store)

        def wait() -> None:
            if configured and configured.startswith("http://") and not processes.answers(f"{configured}/health"):
                raise SmearflowError(f"No Prefect server answers at {configured}. Start it, or unset PREFECT_API_URL.")

        if url:
            stack.enter_context(temporary_settings({PREFECT_API_URL: url}))
            yield wait
            return
        lock, port = starting_lock(), processes.free_port()
        stack.enter_context(lock)
        url = f"http://{processes.LOOPBACK}:{port}/api"
        env = {"PREFECT_UI_ENABLED": "0", "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": url}  # no web page may call it
        server = stack.enter_context(processes.child("The Prefect server", "smearflow.runtime.embedded", port, env=env))
        stack.enter_context(temporary_settings({PREFECT_API_URL: url}))

        def wait_for_own() -> None:
            server.wait_for(f"{url}/health")
            lock.release()

        yield wait_for_own


def flush() -> None:
    """Send Prefect's waiting logs and events while the server is still there to take them."""
    APILogWorker.drain_all(timeout=5)
    EventsWorker.drain_all(timeout=5)
