"""Helper processes on the loopback that print nothing and are never left behind."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

import httpx

from smearflow.errors import SmearflowError

LOOPBACK = "127.0.0.1"
_START_LIMIT_S = 300


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as listener:
        return int(listener.getsockname()[1])


def answers(url: str) -> bool:
    try:
        return httpx.get(
            url, timeout=2, trust_env=False, verify=False
        ).is_success  # plain HTTP: spare loading certificates
    except httpx.HTTPError:
        return False


@dataclass(frozen=True)
class Child:
    name: str
    process: subprocess.Popen[bytes]
    log: IO[bytes]

    def check(self) -> None:
        if self.process.poll() is not None:
            self.log.seek(0)
            last = (self.log.read().decode(errors="replace").strip() or "no message").splitlines()[-1]
            raise SmearflowError(f"{self.name} stopped: {last}")

    def wait_for(self, url: str) -> None:
        deadline = time.monotonic() + _START_LIMIT_S
        while not answers(url):
            self.check()
            if time.monotonic() > deadline:
                raise SmearflowError(f"{self.name} did not answer at {url} within {_START_LIMIT_S} s.")
            time.sleep(0.1)


@contextmanager
def child(name: str, module: str, *arguments: object, env: Mapping[str, str] | None = None) -> Iterator[Child]:
    # -P keeps the working directory off the path, where a folder named `mlflow` or `flows` could shadow a package.
    command = [sys.executable, "-P", "-m", "smearflow.runtime.child", module, *map(str, arguments)]
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            env={**os.environ, **(env or {})},
            start_new_session=True,
        ) as process,
    ):
        yield Child(name, process, log)
