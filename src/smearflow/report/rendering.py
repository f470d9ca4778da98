"""The templates, and the few filters that they need. Everything that users typed is escaped."""

import base64
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from smearflow import cell_types
from smearflow.arrays import Array
from smearflow.differential import counts, red_cells, screen
from smearflow.differential.intervals import exact_interval
from smearflow.networks.shipped import CROP_UM
from smearflow.red_cells import SHAPES

# Commonly quoted ranges for adults, in percent. Each laboratory has its own.
REFERENCE_PCT = {
    "neutrophil": (40, 75),
    "lymphocyte": (20, 45),
    "monocyte": (2, 10),
    "eosinophil": (1, 6),
    "basophil": (0, 1),
    "reactive_lymphocyte": (0, 5),
    "immature_granulocyte": (0, 1),
    "blast": (0, 0),
}
_MANY_SMUDGES_PER_100 = 10


def words(name: str) -> str:
    return {"smudge": "smudge cell", "platelet": "giant platelet"}.get(name, name.replace("_", " "))


def number(value: float | None, digits: int = 1) -> str:
    return "–" if value is None or pd.isna(value) else f"{value:,.{digits}f}"


def data_url(jpeg: bytes) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()


def svg_path(rings: list[Array], x: float, y: float, pixel_size_um: float) -> str:
    """Outlines in tenths of a µm from a point."""
    points = (
        ((np.reshape(ring, (-1, 2)) - (x, y)) * (10 * pixel_size_um)).round().astype(int).ravel().tolist()
        for ring in rings
    )
    return "".join(f"M{' '.join(map(str, ring))}Z" for ring in points)


def with_smudges(sample: Mapping[str, Any]) -> dict[str, tuple[float, float, float]]:
    """The shares and their intervals if smudge cells are counted too; empty unless there are many."""
    total = sample["n_counted"] + sample["n_smudge"]
    if 100 * sample["n_smudge"] <= _MANY_SMUDGES_PER_100 * sample["n_counted"]:
        return {}
    names = (*counts.WHITE_GROUPS, "smudge")
    hits = np.array([sample[f"n_{name}"] for name in names])
    return dict(
        zip(
            names,
            zip(100 * hits / total, *(100 * bound for bound in exact_interval(hits, total)), strict=True),
            strict=True,
        )
    )


@cache
def environment(*packages: str) -> Environment:
    loaders = [PackageLoader(package) for package in (*packages, "smearflow.report")]
    templates = Environment(
        loader=ChoiceLoader(loaders),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters |= {"words": words, "number": number, "data_url": data_url, "known": pd.notna}
    templates.globals |= {
        "REFERENCE": REFERENCE_PCT,
        "COLOURS": cell_types.COLOURS,
        "SHAPES": SHAPES,
        "CROP_UM": CROP_UM,
        "with_smudges": with_smudges,
    }
    templates.globals |= {"ACUTE_PCT": screen.ACUTE_PCT, "LEAST_FREE_CELLS": red_cells.LEAST_FREE_CELLS}
    return templates
