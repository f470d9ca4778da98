"""Write docs/python.md from the docstrings of smearflow's public names.

python docs/reference.py
"""

import inspect
import re
from functools import cached_property
from pathlib import Path

import griffe

import smearflow
from smearflow.flows.analyze import ingest
from smearflow.pipeline.changes import Changes
from smearflow.pipeline.outcome import Outcome
from smearflow.pipeline.recipe import Recipe

PAGE = Path(__file__).with_name("python.md")
INTRODUCTION = """# Python reference

`python docs/reference.py` makes this page from the docstrings.
[Using smearflow](usage.md#from-python) has a short tour."""
# What the flows take and return, each after the public name that it goes with.
ALSO = {"reprocess": [ingest, Recipe, Outcome, Changes]}


def signature(function):
    """The parameters and their defaults, without the types, which the docstring gives in words."""
    found = inspect.signature(function)
    parameters = [item.replace(annotation=item.empty) for item in found.parameters.values() if item.name != "self"]
    text = str(found.replace(parameters=parameters, return_annotation=found.empty))
    return re.sub(r"<function .*? at 0x\w+>", "...", text)


def item(entry):
    """One parameter, attribute, returned value or error, as an item of a list."""
    name = getattr(entry, "name", "")
    kind = str(entry.annotation or "")
    if not name:  # griffe leaves several returned values, "a, b : type", in one piece
        name, _, kind = kind.rpartition(" : ")
    head = f"`{name}` ({kind})" if name and kind else f"`{name or kind}`"
    text = " ".join(entry.description.split())
    return f"- {head}: {text}" if text else f"- {head}"


def paragraphs(thing):
    """A NumPy-style docstring as Markdown."""
    for section in griffe.Docstring(inspect.getdoc(thing) or "").parse("numpy", warnings=False):
        if section.kind is griffe.DocstringSectionKind.text:
            yield section.value
        elif section.kind is griffe.DocstringSectionKind.examples:
            for kind, text in section.value:
                yield text if kind is griffe.DocstringSectionKind.text else f"```pycon\n{text}\n```"
        elif section.kind is griffe.DocstringSectionKind.admonition:
            yield section.value.description
        else:
            yield f"**{section.kind.value.capitalize()}**"
            yield "\n".join(map(item, section.value))


def members(cls):
    """The public methods and properties of a class and of its bases in smearflow, in the order of the source."""
    for base in cls.__mro__:
        if base.__module__.startswith("smearflow"):
            for name, member in vars(base).items():
                if not name.startswith("_") and inspect.getattr_static(cls, name) is member:
                    yield name, member


def describe(thing):
    """The paragraphs of one function, flow or class."""
    name, function = thing.__name__, getattr(thing, "fn", thing)
    yield f"## {name}"
    if not inspect.isclass(thing):
        home = "smearflow" if name in smearflow.__all__ else function.__module__
        yield f"```python\n{home}.{name}{signature(function)}\n```"
    yield from paragraphs(function)
    if inspect.isclass(thing) and thing is not Recipe:
        for member_name, member in members(thing):
            if inspect.isfunction(member):
                yield f"### `{name}.{member_name}{signature(member)}`"
                yield from paragraphs(member)
            elif isinstance(member, property | cached_property):
                yield f"### `{name}.{member_name}`"
                yield from paragraphs(member)


def public():
    """Everything that the page describes."""
    return [thing for name in smearflow.__all__ for thing in (getattr(smearflow, name), *ALSO.get(name, []))]


def page():
    """The whole page."""
    contents = ", ".join(f"[{thing.__name__}](#{thing.__name__.lower()})" for thing in public())
    return "\n\n".join([INTRODUCTION, contents, *(text for thing in public() for text in describe(thing))]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
