import inspect
import runpy
from pathlib import Path

import griffe
import pytest

from smearflow.pipeline.recipe import Recipe

OPTIONS = set(inspect.signature(Recipe).parameters)


@pytest.fixture(scope="module")
def reference():
    return runpy.run_path(Path(__file__).parents[1] / "docs" / "reference.py")


def test_the_python_reference_is_current(reference):
    assert reference["PAGE"].read_text(encoding="utf-8") == reference["page"](), "Run `python docs/reference.py`."


def test_every_public_name_and_method_is_described(reference):
    blocks = reference["page"]().split("\n\n#")[1:]
    assert not [block for block in blocks if "\n\n" not in block.strip()]


def functions_and_methods(reference):
    for thing in reference["public"]():
        if not inspect.isclass(thing):
            yield getattr(thing, "fn", thing)
        elif thing is not Recipe:
            yield from (member for _, member in reference["members"](thing) if inspect.isfunction(member))


def gaps(function):
    """What a function's docstring lacks. The options of a `Recipe` are described there, once for all flows."""
    text = inspect.getdoc(function)
    sections = {part.kind.value: part.value for part in griffe.Docstring(text).parse("numpy", warnings=False)}
    described = {"self", *(parameter.name for parameter in sections.get("parameters", []))}
    arguments = set(inspect.signature(function).parameters)
    if arguments >= OPTIONS:
        described |= OPTIONS
    lacking = sorted(arguments - described) + [name for name in ("returns", "examples") if name not in sections]
    if "+SKIP" in text:
        lacking.append("an example that runs")
    return lacking


def test_every_function_and_method_has_its_parameters_its_result_and_an_example(reference):
    found = {function.__qualname__: gaps(function) for function in functions_and_methods(reference)}
    assert {name: lacking for name, lacking in found.items() if lacking} == {}
