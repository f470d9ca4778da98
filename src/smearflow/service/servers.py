"""The servers of a store that is being served: Prefect's and MLflow's, and the claim that there is one service."""

import hashlib
import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from filelock import FileLock, Timeout
from prefect import tags
from prefect.settings import get_current_settings

from smearflow.errors import InputError
from smearflow.runtime import access, server, web_servers
from smearflow.runtime.processes import Child
from smearflow.service import leftovers
from smearflow.storage import run_history
from smearflow.storage.directory import StoreDirectory


@dataclass
class Servers:
    """The addresses to print, by name, and the processes that must stay alive."""

    addresses: dict[str, str] = field(default_factory=dict)
    children: list[Child] = field(default_factory=list)


@contextmanager
def sole_service(directory: StoreDirectory) -> Iterator[None]:
    """Refuse to be a second service on one store. The system frees the lock however its holder ends."""
    if directory.is_local:
        path = Path(directory.url(server.LOCK))
    else:
        path = Path(tempfile.gettempdir(), f"smearflow-{_label(directory)}.lock")
    lock = FileLock(path)
    try:
        lock.acquire(timeout=1)  # other commands take it for an instant, to see whether there is a service
    except Timeout:
        raise InputError(
            f"`smearflow serve` is already running on {directory.location}. Stop that one first."
        ) from None
    try:
        yield
    finally:
        lock.release()


def _label(directory: StoreDirectory) -> str:
    """Tells stores apart without naming them."""
    return hashlib.sha256((directory.secret("label") + directory.location).encode()).hexdigest()[:12]


def _without_password(url: str) -> str:
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl().rstrip("/")


def _start_prefect(stack: ExitStack, directory: StoreDirectory, secret: str) -> web_servers.WebServer:
    if directory.is_local:
        home = directory.url(run_history.FOLDER)
    else:
        home = stack.enter_context(tempfile.TemporaryDirectory(prefix="smearflow-", ignore_cleanup_errors=True))
    started = stack.enter_context(web_servers.prefect(Path(home), secret))
    stack.enter_context(server.using(f"{started.url}/api", secret, own=directory.is_local))
    return started


def _start_mlflow(stack: ExitStack, directory: StoreDirectory, secret: str, servers: Servers) -> None:
    if not directory.is_local and not os.environ.get("MLFLOW_TRACKING_URI"):
        return  # such a store has no MLflow database
    from smearflow.tracking.runs import Tracker

    tracker = Tracker(directory.location)
    if tracker.uri.startswith("http"):
        servers.addresses["MLflow"] = f"{_without_password(tracker.uri)}/{tracker.runs_page()}"
        return
    started = stack.enter_context(web_servers.mlflow(tracker.uri, secret))
    servers.addresses["MLflow"] = access.address(f"{started.url}/{tracker.runs_page()}", secret)
    servers.children.append(started.child)
    started.wait()


@contextmanager
def running(directory: StoreDirectory) -> Iterator[Servers]:
    """Start the servers that the user has not named, and make the block's flows use them. Yields once all answer."""
    secret, settings, servers = access.secret_of(directory), get_current_settings(), Servers()
    with ExitStack() as stack:
        if settings.api.url:
            server.check_configured()
            prefect = None
            servers.addresses["Prefect"] = _without_password(settings.ui_url or settings.api.url)
        else:
            prefect = _start_prefect(stack, directory, secret)
            servers.addresses["Prefect"] = access.address(f"{prefect.url}/", secret)
            servers.children.append(prefect.child)
        _start_mlflow(stack, directory, secret, servers)

        tag = f"serve-{_label(directory)}"
        if prefect:
            prefect.wait()
            leftovers.delete_schedule()
        leftovers.close_runs(None if prefect else tag)
        if prefect and directory.is_local:
            directory.put(server.ANNOUNCEMENT, json.dumps({"prefect_api": f"{prefect.url}/api"}).encode())
            stack.callback(directory.remove, server.ANNOUNCEMENT)
        try:
            with tags(tag):
                yield servers
        finally:
            server.flush()
            with suppress(Exception):  # the server may be why the service ends; then the next start closes them
                leftovers.close_runs(tag)
