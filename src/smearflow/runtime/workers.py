"""Hand Prefect tasks to Dask workers, a bounded number at a time."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from queue import Empty, SimpleQueue
from typing import Any
from urllib.parse import urlsplit

import distributed
from prefect import Task, get_client
from prefect.settings import PREFECT_API_URL, temporary_settings
from prefect_dask.task_runners import DaskTaskRunner

from smearflow.errors import SmearflowError
from smearflow.runtime import cluster, processes

_NO_WORKER_LIMIT_S = 180
_HERE = (processes.LOOPBACK, "localhost", "::1")


class WorkerLostError(Exception):
    """The task's worker died under it."""


class Workers:
    """No cluster starts until there is a task for it."""

    def __init__(self, stack: ExitStack, workers: int | None, scheduler: str | None) -> None:
        self._stack, self._scheduler, self._local = stack, scheduler, cluster.worker_count(workers, scheduler)
        self._running: dict[distributed.Future[Any], tuple[Any, Any]] = {}
        self._done: SimpleQueue[distributed.Future[Any]] = SimpleQueue()

    def __len__(self) -> int:
        return len(self._running)

    @cached_property
    def _runner(self) -> DaskTaskRunner:
        address = self._scheduler or self._stack.enter_context(cluster.local_cluster(self._local))
        api = get_client().api_url
        # Without the address, each worker would start a temporary Prefect server of its own.
        self._stack.enter_context(temporary_settings({PREFECT_API_URL: str(api)}))
        runner: DaskTaskRunner = self._stack.enter_context(
            DaskTaskRunner(address=address, client_kwargs={"timeout": 10})
        )
        try:
            hosts = {urlsplit(worker).hostname for worker in runner.client.nthreads()}
        except (OSError, ValueError) as error:
            raise SmearflowError(f"No Dask scheduler answers at {address}.") from error
        if api.host in _HERE and hosts - {*_HERE, distributed.utils.get_ip()}:
            raise SmearflowError(
                "Workers on other machines cannot reach this one's Prefect server. Set PREFECT_API_URL to a shared one."
            )
        return runner

    @property
    def threads(self) -> int:
        return max(sum(self._runner.client.nthreads().values()), self._local) if self._scheduler else self._local

    def submit(self, task: Task[..., Any], tag: object, **parameters: object) -> None:
        future = self._runner.submit(task, parameters)
        self._running[future.wrapped_future] = tag, future
        future.wrapped_future.add_done_callback(self._done.put)

    def next_done(self) -> tuple[Any, Any]:
        """The tag of a finished task, and its result or a `WorkerLostError`. A task's own error is raised."""
        last_seen = time.monotonic()
        while True:
            try:
                done = self._done.get(timeout=10)
                break
            except Empty:
                if self._runner.client.nthreads():
                    last_seen = time.monotonic()
                elif time.monotonic() - last_seen > _NO_WORKER_LIMIT_S:
                    raise SmearflowError(f"The Dask cluster has had no worker for {_NO_WORKER_LIMIT_S} s.") from None
        tag, future = self._running.pop(done)
        try:
            return tag, future.result()
        except distributed.KilledWorker:
            return tag, WorkerLostError()
        except distributed.client.FutureCancelledError as error:
            raise SmearflowError("The Dask scheduler was lost. Run again to finish.") from error


@contextmanager
def dask_workers(workers: int | None, scheduler: str | None) -> Iterator[Workers]:
    with ExitStack() as stack:
        yield Workers(stack, workers, scheduler)
