"""The templates, and the few filters that they need. Everything that users typed is escaped."""

import base64
import hashlib
from functools import cache
from importlib.resources import files

import numpy as np
import pandas as pd
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from smearflow import cell_types
from smearflow.arrays import Array
from smearflow.differential import screen
from smearflow.networks.shipped import CROP_UM
from smearflow.report import differential, wording
from smearflow.report.wording import number, words

__all__ = ["css_string", "data_url", "environment", "number", "svg_path", "words"]


def data_url(jpeg: bytes) -> str:
    """A JPEG file as an address that holds it, so that a page needs no other file."""
    return "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()


def css_string(text: str) -> Markup:
    r"""Any text as a CSS string that cannot end the string or the style element.

    Examples
    --------
    >>> print(css_string('a"<'))
    "a\22 \3c "
    """
    return Markup('"' + "".join(c if c.isalnum() else f"\\{ord(c):x} " for c in text) + '"')


def svg_path(rings: list[Array], x: float, y: float, pixel_size_um: float) -> str:
    """Outlines as an SVG path, in tenths of a µm from a point.

    Parameters
    ----------
    rings : list of array
        Each outline's corners in pixels, as x, y, x, y and so on.
    x, y : float
        The point, in pixels.
    pixel_size_um : float

    Examples
    --------
    >>> svg_path([np.array([0, 0, 4, 0, 4, 4])], 2, 2, 0.1)
    'M-2 -2 2 -2 2 2Z'
    """
    parts = []
    for ring in rings:
        points = (np.reshape(ring, (-1, 2)) - (x, y)) * (10 * pixel_size_um)
        parts.append(f"M{' '.join(map(str, points.round().astype(int).ravel().tolist()))}Z")
    return "".join(parts)


@cache
def environment(*packages: str) -> Environment:
    """The reports' templates, filters and constants.

    Parameters
    ----------
    *packages : str
        Packages whose `templates` folders are searched first.
    """
    loaders = [PackageLoader(package) for package in (*packages, "smearflow.report")]
    templates = Environment(
        loader=ChoiceLoader(loaders),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    script = (files("smearflow.report") / "templates" / "index.js").read_text(encoding="utf-8")
    templates.filters |= {"words": words, "number": number, "as_written": wording.as_written, "known": pd.notna}
    templates.filters |= {"counted": wording.counted, "data_url": data_url, "css_string": css_string}
    templates.globals |= {
        "span": wording.span,
        "NOTICE": wording.NOTICE,
        "LIMITS": wording.LIMITS,
        "LEGEND": differential.LEGEND,
        "COLOURS": cell_types.COLOURS,
        "CROP_UM": CROP_UM,
        "ACUTE_PCT": screen.ACUTE_PCT,
        "INDEX_SCRIPT": Markup(script),
        "INDEX_SCRIPT_HASH": Markup(base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()),
    }
    return templates
