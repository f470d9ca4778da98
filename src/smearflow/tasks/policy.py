"""What all tasks share: which faults are retried, when a task counts as hung, and how it logs."""

import faulthandler
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from botocore import exceptions as s3_errors
from prefect import State, Task, get_run_logger
from prefect.context import FlowRunContext, TaskRunContext

from smearflow.runtime.privacy import original, private_task

BATCH_TIMEOUT_S = float(os.environ.get("SMEARFLOW_TIMEOUT_S", 30 * 60))
ARCHIVE_TIMEOUT_S = 24 * 3600  # for a step that may list, hash or report on a whole archive
_RETRY_DELAYS_S = [1, 5, 20]
_CONNECTION_FAULTS = (ConnectionError, TimeoutError, s3_errors.ConnectionError, s3_errors.HTTPClientError)
_STANDARD_ERROR = 2


def is_connection_fault(error: BaseException | None) -> bool:
    """Whether an error, or one that caused it, is a dropped connection, which may be back in a moment.

    Examples
    --------
    >>> is_connection_fault(ConnectionResetError()), is_connection_fault(FileNotFoundError())
    (True, False)
    """
    while error is not None:
        if isinstance(error, _CONNECTION_FAULTS):
            return True
        error = error.__cause__
    return False


def _worth_retrying(task: object, run: object, state: State[Any]) -> bool:
    error: Any = state.data
    hung = type(error).__module__.startswith("prefect.") and isinstance(error, TimeoutError)
    return not hung and is_connection_fault(original(error))


def step[**P, R](
    name: str, timeout_s: float = ARCHIVE_TIMEOUT_S, **options: Any
) -> Callable[[Callable[P, R]], Task[P, R]]:
    """Make a function a named Prefect task that is retried after a dropped connection.

    Parameters
    ----------
    name : str
        As Prefect's UI shows it.
    timeout_s : float
        After this the task fails.
    **options
        Those of `prefect.task`.
    """
    return private_task(
        name=name,
        retries=len(_RETRY_DELAYS_S),
        retry_delay_seconds=_RETRY_DELAYS_S,
        retry_condition_fn=_worth_retrying,
        timeout_seconds=timeout_s,
        **{"task_run_name": name} | options,
    )


def log(message: str, *values: object) -> None:
    """Add a line to the Prefect log of the run, if there is one. Give it ids and counts, never names or paths."""
    if TaskRunContext.get() or FlowRunContext.get():
        get_run_logger().info(message, *values)


@contextmanager
def ending_the_worker_if_hung() -> Iterator[None]:
    """End this process if the task outlives its timeout. The flow then treats it as any lost worker.

    Prefect can interrupt Python code, but not a stuck read or a loop in a library's C code.
    """
    context = TaskRunContext.get()
    timeout_s = (context and context.task.timeout_seconds) or BATCH_TIMEOUT_S
    faulthandler.dump_traceback_later(1.2 * timeout_s, exit=True, file=_STANDARD_ERROR)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()
