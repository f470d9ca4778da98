"""Declare a group of options once, as a dataclass, and offer them one by one in flows and commands."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any


def spread[R](function: Callable[..., R]) -> Callable[..., R]:
    """Replace each parameter that is annotated with a dataclass by that dataclass's fields.

    Prefect and Typer read the new signature, so each field is a parameter of the flow, or an option of the command.

    Parameters
    ----------
    function : callable
        Receives the dataclass, built from its caller's arguments.

    Returns
    -------
    callable
        Takes the fields, with the dataclass's defaults.

    Examples
    --------
    >>> @dataclasses.dataclass
    ... class Size:
    ...     width: int = 1
    ...     height: int = 1
    >>> @spread
    ... def area(size: Size) -> int:
    ...     return size.width * size.height
    >>> area(width=2, height=3)
    6
    """
    original = inspect.signature(function)
    groups: dict[str, Any] = {}
    parameters: list[inspect.Parameter] = []
    for name, parameter in original.parameters.items():
        if isinstance(parameter.annotation, type) and dataclasses.is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            fields = inspect.signature(parameter.annotation).parameters.values()
            parameters += [field.replace(kind=parameter.kind) for field in fields]
        else:
            parameters.append(parameter)
    signature = original.replace(parameters=parameters)

    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> R:
        given = signature.bind(*arguments, **options).arguments
        for name, group in groups.items():
            names = [field.name for field in dataclasses.fields(group) if field.name in given]
            given[name] = group(**{field: given.pop(field) for field in names})
        return function(**given)

    call.__signature__ = signature  # type: ignore[attr-defined]
    call.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return call
