"""Helper processes on the loopback that print nothing and are never left behind."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO, Any

import httpx
import psutil

from smearflow.errors import SmearflowError
from smearflow.runtime.child import kill_descendants

LOOPBACK = "127.0.0.1"
_START_LIMIT_S = 300
# Ctrl-C must reach the command alone, which still needs its server to record that the run was stopped.
if sys.platform == "win32":
    _OUT_OF_CTRL_C: dict[str, Any] = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
else:
    _OUT_OF_CTRL_C: dict[str, Any] = {"start_new_session": True}


def free_port() -> int:
    """A port of the loopback on which nothing listens just now."""
    with socket.create_server((LOOPBACK, 0)) as listener:
        return int(listener.getsockname()[1])


def answers(url: str, headers: Mapping[str, str] | None = None, timeout_s: float = 10) -> bool:
    """Whether a GET of a plain HTTP address succeeds.

    Parameters
    ----------
    url : str
    headers : mapping, optional
        Sent with the request.
    timeout_s : float
        How long to wait for a server that has taken the connection.
    """
    try:
        # There is no certificate to verify, and loading the authorities' would cost more than the request.
        return httpx.get(url, headers=headers, timeout=timeout_s, trust_env=False, verify=False).is_success
    except httpx.HTTPError:
        return False


@dataclass(frozen=True)
class Child:
    """A running helper process, with the file that takes its output."""

    name: str
    process: subprocess.Popen[bytes]
    log: IO[bytes]

    def check(self) -> None:
        """Raise a `SmearflowError`, with the process's last line, if it has ended."""
        if self.process.poll() is not None:
            self.log.seek(0)
            last = (self.log.read().decode(errors="replace").strip() or "no message").splitlines()[-1]
            raise SmearflowError(f"{self.name} stopped: {last}")

    def wait_for(self, url: str, headers: Mapping[str, str] | None = None) -> None:
        """Return once `url` answers a request with these `headers`."""
        deadline = time.monotonic() + _START_LIMIT_S
        while not answers(url, headers):
            self.check()
            if time.monotonic() > deadline:
                raise SmearflowError(f"{self.name} did not answer at {url} within {_START_LIMIT_S} s.")
            time.sleep(0.1)

    def kill(self) -> None:
        """End the process and all that it started."""
        if self.process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                process = psutil.Process(self.process.pid)
                process.suspend()  # or it would replace the children that it loses
                kill_descendants(process)
            self.process.kill()


@contextmanager
def child(name: str, module: str, *arguments: object, env: Mapping[str, str] | None = None) -> Iterator[Child]:
    """Run ``python -m module`` for the length of the block, or until this process dies.

    Parameters
    ----------
    name : str
        What to call it in an error, such as "The Prefect server".
    module : str
    *arguments
        Its command line. Other accounts can read that, so secrets go in `env`.
    env : mapping, optional
        Added to this process's environment.
    """
    # -P keeps the working directory off the path, where a folder named `mlflow` or `flows` could shadow a package.
    command = [sys.executable, "-P", "-m", "smearflow.runtime.child", str(os.getpid()), module, *map(str, arguments)]
    environment = {**os.environ, **(env or {})}
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=environment, **_OUT_OF_CTRL_C
        ) as process,
    ):
        started = Child(name, process, log)
        try:
            yield started
        finally:
            started.kill()
