"""Which Prefect server a flow uses: the configured one, else that of `smearflow serve`, else a temporary one."""

import atexit
import json
import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache
from pathlib import Path

from filelock import FileLock, Timeout
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.settings import (
    PREFECT_API_URL,
    PREFECT_CLIENT_CUSTOM_HEADERS,
    get_current_settings,
    temporary_settings,
)

from smearflow.errors import SmearflowError
from smearflow.paths import locate
from smearflow.runtime import access, processes, web_servers
from smearflow.storage.directory import StoreDirectory

ANNOUNCEMENT = "server.json"
LOCK = "serve.lock"
# Prefect's settings travel with each task, so a header tells workers on any machine whose server it is.
_OWN_SERVER_HEADER = "X-Smearflow-Own-Server"


def is_own_server() -> bool:
    """Whether Prefect's server keeps its records inside the store, so that they may name patients."""
    return _OWN_SERVER_HEADER in get_current_settings().client.custom_headers


def using(api_url: str, secret: str, *, own: bool) -> AbstractContextManager[object]:
    """Point Prefect at a server that smearflow started, for the length of a block.

    Parameters
    ----------
    api_url, secret : str
        The server's address, which ends in ``/api``, and its secret.
    own : bool
        Whether its database lies inside the store.
    """
    headers = access.bearer(secret)
    if own:
        headers[_OWN_SERVER_HEADER] = "yes"
    return temporary_settings({PREFECT_API_URL: api_url, PREFECT_CLIENT_CUSTOM_HEADERS: headers})


def _is_served(folder: Path) -> bool:
    try:
        with FileLock(folder / LOCK, timeout=0):
            return False
    except Timeout:
        return True


def _announced(store: str | os.PathLike[str] | None) -> tuple[str, str] | None:
    """The address and secret of the server that `smearflow serve` runs for a store just now."""
    if not store or "://" in str(store):
        return None
    directory = StoreDirectory(locate(store))
    try:
        url = str(json.loads((directory.root / ANNOUNCEMENT).read_bytes())["prefect_api"])
        # After a crash the file remains, and its port may be anybody's.
        if not url.startswith(f"http://{processes.LOOPBACK}:") or not _is_served(Path(directory.location)):
            return None
    except OSError, ValueError, KeyError:
        return None
    secret = access.secret_of(directory)
    return (url, secret) if processes.answers(f"{url}/health", access.bearer(secret)) else None


@cache
def _temporary_server() -> web_servers.WebServer:
    """One for all the flows of this process, since it takes seconds to start."""
    stack = ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(web_servers.temporary_prefect(secrets.token_hex(24)))


def check_configured() -> None:
    """Raise a `SmearflowError` if the configured server is a plain HTTP one that does not answer."""
    settings = get_current_settings()
    url = settings.api.url or ""
    if url.startswith("http://") and not processes.answers(f"{url}/health", settings.client.custom_headers):
        raise SmearflowError(f"No Prefect server answers at {url}. Start it, or unset PREFECT_API_URL.")


@contextmanager
def prefect_server(store: str | os.PathLike[str] | None) -> Iterator[Callable[[], None]]:
    """Make the flows that are called in the block use the right server for a store.

    Yields
    ------
    wait : callable
        Returns once the server answers. The caller can get on with other things while it starts.
    """
    configured = get_current_settings().api.url
    announced = _announced(store)
    if announced and configured in (None, announced[0]):
        with using(*announced, own=True):
            yield check_configured
    elif configured:
        yield check_configured
    else:
        temporary = _temporary_server()
        with using(f"{temporary.url}/api", temporary.secret, own=False):
            yield temporary.wait


def flush() -> None:
    """Send Prefect's waiting logs and events while the server is still there to take them."""
    APILogWorker.drain_all(timeout=5)
    EventsWorker.drain_all(timeout=5)
