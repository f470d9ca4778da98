"""Hand Prefect tasks to Dask workers, a bounded number at a time."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cached_property
from queue import Empty, SimpleQueue
from typing import Any
from urllib.parse import urlsplit

import distributed
from prefect import Task, get_client
from prefect.settings import PREFECT_API_URL, temporary_settings
from prefect_dask.task_runners import DaskTaskRunner

from smearflow.errors import AnalysisError, SmearflowError
from smearflow.runtime import cluster, processes
from smearflow.runtime.privacy import original

_NO_WORKER_LIMIT_S = 180
_CONNECT_LIMIT_S = 30
_MOST_ATTEMPTS = 3
_HERE = (processes.LOOPBACK, "localhost", "::1")


class WorkerLostError(Exception):
    """The task's worker died under it, or the task timed out."""

    def __init__(self, *, timed_out: bool = False) -> None:
        self.timed_out = timed_out


@dataclass(frozen=True)
class _Call:
    task: Task[..., Any]
    tag: object
    parameters: dict[str, object]
    attempt: int = 1


class _LocalPool:
    """Workers on this machine. They are only ever added, and end with `stack`."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack, self._size = stack, 0
        self.address = stack.enter_context(cluster.local_scheduler())

    @cached_property
    def client(self) -> distributed.Client:
        client: distributed.Client = self._stack.enter_context(distributed.Client(self.address, set_as_default=False))
        return client

    def grow_to(self, size: int) -> None:
        if size > self._size:
            self._stack.enter_context(cluster.local_workers(self.address, size - self._size))
            self._size = size


_WARM: ContextVar[_LocalPool | None] = ContextVar("warm_workers", default=None)


@contextmanager
def warming_up(count: int = 1) -> Iterator[None]:
    """Start local workers now, for the flows that run inside the block. Those add more if they need them."""
    with ExitStack() as stack:
        pool = _LocalPool(stack)
        pool.grow_to(count)
        stack.callback(_WARM.reset, _WARM.set(pool))
        yield


class Workers:
    """A run's Dask workers. No cluster starts until there is a task for it."""

    def __init__(self, stack: ExitStack, workers: int | None, scheduler: str | None) -> None:
        self._stack, self._scheduler, self._asked_for = stack, scheduler, workers
        self._most = cluster.worker_count(workers, scheduler)
        self._useful = 0  # not known
        self._running: dict[distributed.Future[Any], tuple[_Call, Any]] = {}
        self._done: SimpleQueue[distributed.Future[Any]] = SimpleQueue()

    def __len__(self) -> int:
        return len(self._running)

    @cached_property
    def _pool(self) -> _LocalPool:
        return _WARM.get() or _LocalPool(self._stack)

    @cached_property
    def _runner(self) -> DaskTaskRunner:
        address = self._scheduler or self._pool.address
        api = get_client().api_url
        # Without the address, each worker would start a temporary Prefect server of its own.
        self._stack.enter_context(temporary_settings({PREFECT_API_URL: str(api)}))
        runner: DaskTaskRunner = self._stack.enter_context(
            DaskTaskRunner(address=address, client_kwargs={"timeout": _CONNECT_LIMIT_S})
        )
        try:
            hosts = {urlsplit(worker).hostname for worker in runner.client.nthreads()}
        except (OSError, ValueError) as error:
            raise SmearflowError(f"No Dask scheduler answers at {address}.") from error
        elsewhere = hosts - set(_HERE)
        if api.host in _HERE and elsewhere and elsewhere != {distributed.utils.get_ip()}:
            raise SmearflowError(
                "Workers on other machines cannot reach this one's Prefect server. Set PREFECT_API_URL to a shared one."
            )
        return runner

    def expect(self, items: int, worthwhile: int) -> None:
        """Say how much work is coming, so that no more local workers start than it needs.

        Parameters
        ----------
        items : int
            The most workers that it could keep busy. It bounds a number that the user gave.
        worthwhile : int
            How many would save more time than they take to start. It bounds the default of one per core.
        """
        self._useful = max(self._useful, items if self._asked_for else worthwhile)

    @property
    def threads(self) -> int:
        """How many tasks can run at once. A cluster that no worker has joined yet is taken to be like this machine."""
        if self._scheduler:
            return sum(self._runner.client.nthreads().values()) or self._most
        return min(self._most, self._useful or self._most)

    def submit(self, task: Task[..., Any], tag: object, **parameters: object) -> None:
        """Start a task. `next_done` hands `tag` back with its result."""
        if not self._scheduler:
            self._pool.grow_to(self.threads)
        self._send(_Call(task, tag, parameters))

    def begin[R](self, function: Callable[..., R], *arguments: object) -> distributed.Future[R]:
        """Start a plain function on the workers of `warming_up`, before there is a Prefect server to record it."""
        self._pool.grow_to(self.threads)
        future: distributed.Future[R] = self._pool.client.submit(function, *arguments, pure=False)
        return future

    def _send(self, call: _Call) -> None:
        future = self._runner.submit(call.task, call.parameters)
        self._running[future.wrapped_future] = call, future
        future.wrapped_future.add_done_callback(self._done.put)

    def _send_again(self, call: _Call, reason: str) -> None:
        """Dask cancels every task when the connection to its scheduler drops, and then tries to connect again."""
        while self._runner.client.status == "connecting":
            time.sleep(0.1)
        if self._runner.client.status != "running" or call.attempt == _MOST_ATTEMPTS:
            raise SmearflowError(f"The Dask scheduler was lost ({reason}). Run again to finish.")
        self._send(replace(call, attempt=call.attempt + 1))

    def _wait(self) -> distributed.Future[Any]:
        last_seen = time.monotonic()
        while True:
            try:
                return self._done.get(timeout=10)
            except Empty:
                if self._runner.client.nthreads():
                    last_seen = time.monotonic()
                elif time.monotonic() - last_seen > _NO_WORKER_LIMIT_S:
                    raise SmearflowError(f"The Dask cluster has had no worker for {_NO_WORKER_LIMIT_S} s.") from None

    def next_done(self) -> tuple[Any, Any]:
        """Wait for a task to finish.

        Returns
        -------
        tag : object
            As it was submitted.
        result : object
            The task's result, a `WorkerLostError` or its `AnalysisError`. Any other error of the task is raised.
        """
        call, future = self._running.pop(self._wait())
        tag = call.tag
        try:
            return tag, future.result()
        except distributed.KilledWorker:
            return tag, WorkerLostError()
        except distributed.client.FutureCancelledError as error:
            self._send_again(call, error.reason)
            return self.next_done()
        except TimeoutError:
            return tag, WorkerLostError(timed_out=True)
        except Exception as error:
            if isinstance(original(error), AnalysisError):
                return tag, original(error)
            raise original(error) from None


@contextmanager
def dask_workers(workers: int | None, scheduler: str | None) -> Iterator[Workers]:
    """Workers for the length of the block: `workers` local processes, or the cluster at the address `scheduler`."""
    with ExitStack() as stack:
        yield Workers(stack, workers, scheduler)
