"""The ways in which users name a registered model."""

import re
from dataclasses import dataclass

from smearflow.classification import builtin
from smearflow.errors import InputError

CHAMPION = "champion"
_NAME = r"\w[\w .-]{0,99}"
_ADDRESS = re.compile(rf"(?:models:/)?(?P<name>{_NAME})(?:/(?P<version>\d{{1,9}}|latest)|@(?P<alias>[\w-]+))?")


def check_new(name: str) -> None:
    """Raise `InputError` unless a model may be registered under this name.

    Parameters
    ----------
    name : str
        Up to 100 letters, digits, spaces, dots, dashes and underscores, and not "builtin".

    Examples
    --------
    >>> check_new("ourlab/2")
    Traceback (most recent call last):
    smearflow.errors.InputError: A model cannot be named 'ourlab/2'...
    """
    if name == builtin.NAME or not re.fullmatch(_NAME, name):
        raise InputError(
            f"A model cannot be named {name!r}. Use letters, digits, spaces, dots, dashes and underscores."
        )


@dataclass(frozen=True)
class ModelName:
    """A registered model's name, and either a version or an alias."""

    name: str
    version: str | None
    alias: str | None

    @classmethod
    def parse(cls, text: str) -> ModelName:
        """Read `NAME`, which means its champion, `NAME/VERSION` or `NAME@ALIAS`, each with or without `models:/`.

        Examples
        --------
        >>> ModelName.parse("ourlab").alias, ModelName.parse("models:/ourlab/2").version
        ('champion', '2')
        """
        match = _ADDRESS.fullmatch(text)
        if not match:
            raise InputError(f"{text!r} names no model. Write NAME, NAME/VERSION or NAME@ALIAS.")
        return cls(match["name"], match["version"], None if match["version"] else match["alias"] or CHAMPION)
