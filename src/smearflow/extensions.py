"""Users' own segmenters, feature families and estimators, named as `package.module:callable` or by entry point."""

import hashlib
import inspect
import pkgutil
import re
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, Literal

from smearflow.errors import InputError

Kind = Literal["segmenters", "features", "estimators"]
_ADDRESS = re.compile(r"\w+(\.\w+)*:\w+(\.\w+)*")
_FOLDERS: set[str] = set()


@dataclass(frozen=True)
class Extension:
    """A user's callable.

    Attributes
    ----------
    name : str
        As the user gave it.
    function : callable
        What to call.
    version : str
        Its own `version` attribute. Without one, a digest of its module's source and its package's `__version__`.
    """

    name: str
    function: Callable[..., Any]
    version: str


def installed(kind: Kind) -> list[str]:
    """The names in the entry point group `smearflow.<kind>`.

    Parameters
    ----------
    kind : {"segmenters", "features", "estimators"}

    Returns
    -------
    list of str
        Sorted.
    """
    return sorted(entry_points(group=f"smearflow.{kind}").names)


def folders() -> list[str]:
    """The folders from which this process has imported extensions. Its workers must search them too."""
    return sorted(_FOLDERS)


def search_also(folders: Iterable[str]) -> None:
    """Import from these folders too. They come last, so they cannot shadow an installed package.

    Parameters
    ----------
    folders : iterable of str
        As `folders` gave them in the process that planned the run.
    """
    sys.path.extend(folder for folder in folders if folder not in sys.path)


def _load(address: str) -> Any:
    try:
        return pkgutil.resolve_name(address)
    except ModuleNotFoundError:
        search_also([str(Path.cwd())])
        return pkgutil.resolve_name(address)


def _describe(name: str, address: str) -> Extension:
    function = _load(address)
    if not callable(function):
        raise TypeError("it is not a function")
    module = sys.modules[address.partition(":")[0]]
    package = sys.modules[module.__name__.partition(".")[0]]
    # A package often only hands on what one of its modules defines.
    files = [getattr(holder, "__file__", None) for holder in (module, inspect.getmodule(function))]
    sources = [Path(file).read_bytes().replace(b"\r\n", b"\n") for file in files if file and Path(file).is_file()]
    digest = hashlib.sha256(b"".join([str(getattr(package, "__version__", "")).encode(), *sources])).hexdigest()[:12]
    places = [*getattr(package, "__path__", []), getattr(package, "__file__", None)]
    if places[0]:
        _FOLDERS.add(str(Path(places[0]).resolve().parent))
    return Extension(name, function, str(getattr(function, "version", digest)))


@cache
def find(kind: Kind, name: str) -> Extension | None:
    """Import a user's callable. Its module is installed, on `sys.path` or in the working directory.

    Parameters
    ----------
    kind : {"segmenters", "features", "estimators"}
        The entry point group is `smearflow.<kind>`.
    name : str
        `package.module:callable`, or the name of an entry point.

    Returns
    -------
    Extension or None
        None if `name` is neither.

    Examples
    --------
    >>> find("features", "statistics:mean").function([1, 3])
    2
    >>> find("features", "nonesuch") is None
    True
    """
    if _ADDRESS.fullmatch(name):
        address = name
    elif name in installed(kind):
        point = entry_points(group=f"smearflow.{kind}")[name]
        address = f"{point.module}:{point.attr}"
    else:
        return None
    if address.startswith("__main__:"):
        raise InputError(f"Workers cannot import {name} from a script or a notebook. Move it into a module.")
    try:
        return _describe(name, address)
    except Exception as error:  # importing runs the user's code, which can raise anything
        raise InputError(
            f"Could not load {name}: {error!r}. Its module must be installed, or lie in the working directory."
        ) from error
