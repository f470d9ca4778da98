"""Flows and tasks that tell a Prefect server nothing about patients, unless it is the store's own.

Prefect records each flow's parameters and each error's text, and both hold paths and sample names.
"""

import inspect
import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import Any, cast

from prefect import Flow, Task
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext, TaskRunContext
from prefect.serializers import Serializer

from smearflow.runtime import server
from smearflow.runtime.server import is_own_server

__all__ = ["WithheldError", "is_own_server", "original", "private_flow", "private_task"]

WITHHELD = "(withheld)"
_HARMLESS_PARAMETERS = ("features", "segmenter", "model", "count", "method", "per")
_MOST_LISTED = 50  # the server refuses large parameters


class WithheldError(Exception):
    """Stands in for an error while Prefect records it, and shows only its kind."""

    def __init__(self, error: BaseException) -> None:
        super().__init__(f"{type(error).__name__}. Its text is shown only where the run was started.")
        self.error = error

    def __reduce__(self) -> tuple[type[WithheldError], tuple[BaseException]]:
        return type(self), (self.error,)


def original(error: BaseException) -> BaseException:
    """The error that a `WithheldError` stands for, or any other error as it is."""
    return error.error if isinstance(error, WithheldError) else error


def _withholding_errors[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    @wraps(function)
    def withholding(*arguments: P.args, **options: P.kwargs) -> R:
        try:
            return function(*arguments, **options)
        except Exception as error:
            flow, task = FlowRunContext.get(), TaskRunContext.get()
            if not (flow or task) or is_own_server():
                raise
            if not task and flow and flow.flow_run and flow.flow_run.deployment_id:
                # A deployment has no caller to show the text to, so it goes to its worker's output.
                logging.getLogger("smearflow").error("The run failed.", exc_info=original(error))
            raise WithheldError(original(error)) from None

    return withholding


@contextmanager
def _original_errors() -> Iterator[None]:
    try:
        yield
    except WithheldError as withheld:
        raise withheld.error from withheld.error.__cause__


def _shown(name: str, value: object) -> object:
    if value is None or isinstance(value, int | float) or name in _HARMLESS_PARAMETERS:
        return value
    if not is_own_server():
        return WITHHELD
    if isinstance(value, list | tuple) and len(value) > _MOST_LISTED:
        return [*value[:_MOST_LISTED], f"and {len(value) - _MOST_LISTED} more"]
    return value


class _NothingSerializer(Serializer):
    """Prefect writes a failed flow's exception to its home folder, whatever `persist_result` says."""

    type: str = "smearflow-nothing"

    def dumps(self, obj: Any) -> bytes:
        return b""

    def loads(self, blob: bytes) -> Any:
        return None


class _PrivateFlow(Flow[..., Any]):
    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        return super().serialize_parameters({name: _shown(name, value) for name, value in parameters.items()})

    def with_options(self, **options: Any) -> Any:
        changed = super().with_options(**options)
        changed.__class__ = type(self)  # Prefect makes a plain Flow
        return changed

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        with ExitStack() as stack, _original_errors():
            if FlowRunContext.get() is None:  # a subflow stays on its parent's server
                given = dict(zip(inspect.signature(self.fn).parameters, arguments, strict=False)) | options
                wait_for_server = stack.enter_context(server.prefect_server(given.get("store")))
                wait_for_server()
            return super().__call__(*arguments, **options)


class _PrivateTask(Task[..., Any]):
    def __call__(self, *arguments: Any, **options: Any) -> Any:
        with _original_errors():
            return super().__call__(*arguments, **options)


def private_flow[**P, R](**options: Any) -> Callable[[Callable[P, R]], Flow[P, R]]:
    """Like `prefect.flow`, for a flow that handles patients' data.

    A server that is not the store's own sees no text parameter and no error's text, while the caller still gets the
    original error. With no server configured, the flow uses that of `smearflow serve` on the store that its `store`
    parameter names, or a temporary one, and never the database in Prefect's home folder.

    Parameters
    ----------
    **options
        Those of `prefect.flow`. Results are never persisted.
    """

    def decorate(function: Callable[P, R]) -> Flow[P, R]:
        flow = _PrivateFlow(
            _withholding_errors(function), persist_result=False, result_serializer=_NothingSerializer(), **options
        )
        return cast("Flow[P, R]", flow)

    return decorate


def private_task[**P, R](**options: Any) -> Callable[[Callable[P, R]], Task[P, R]]:
    """Like `prefect.task`, for a task that handles patients' data.

    On a server that is not the store's own, a failed task's state and future hold a `WithheldError`; see `original`.
    Calling the task directly raises the original error.

    Parameters
    ----------
    **options
        Those of `prefect.task`. Results are never cached or persisted.
    """

    def decorate(function: Callable[P, R]) -> Task[P, R]:
        task = _PrivateTask(_withholding_errors(function), persist_result=False, cache_policy=NO_CACHE, **options)
        return cast("Task[P, R]", task)

    return decorate
