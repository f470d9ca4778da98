"""A trained model with all that is needed to apply it, as a few files with no pickle among them."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import skops.io

from smearflow.arrays import Array, Rgb
from smearflow.cell_types import type_named
from smearflow.classification.methods import Method
from smearflow.errors import InputError
from smearflow.images.resample import resize
from smearflow.networks import shipped

DESCRIPTION, ESTIMATOR = "smearflow-model.json", "model.skops"
WHOLE_IMAGE_PX = 224
_TRUSTED = ("smearflow.classification.", "sklearn.", "numpy.dtype", "numpy.random.")


def describe_image(network: shipped.Network, rgb: Rgb) -> Array:
    """A backbone's features of a whole image."""
    features: Array = network(resize(rgb, WHOLE_IMAGE_PX, WHOLE_IMAGE_PX)[None])[0][0]
    return features


def image_columns(vectors: list[Array]) -> pd.DataFrame:
    """From one (images, features) array for each backbone."""
    return pd.concat([pd.DataFrame(values).add_prefix(f"cnn{index}_") for index, values in enumerate(vectors)], axis=1)


def own_types(content: bytes) -> list[str]:
    """The types in a skops file that skops does not know. Any but ours and scikit-learn's is refused."""
    names: list[str] = skops.io.get_untrusted_types(data=content)
    if foreign := [name for name in names if not name.startswith(_TRUSTED)]:
        raise InputError(f"The model holds a {foreign[0]}, which smearflow does not trust.")
    return names


@dataclass(frozen=True)
class Model:
    method: Method
    estimator: Any
    backbones: tuple[bytes, ...] = ()  # ONNX, for a model of whole images
    trained_on: frozenset[str] = field(default_factory=frozenset)  # digests of images and of patients' names
    typer: str = ""  # the built-in network whose embedding it was fitted on

    @property
    def classes(self) -> Array:
        return np.asarray(self.estimator.classes_)

    @cached_property
    def why_not_counted(self) -> str:
        """Empty if this model's answers may replace the built-in ones in counts and in the screen."""
        if self.method.whole_image:
            return "it types whole images"
        if unknown := [name for name in self.classes if type_named(name) is None]:
            return f"its label {str(unknown[0])!r} maps to no cell type"
        return "" if "blast" in map(type_named, self.classes) else "it has no blast class"

    @cached_property
    def describers(self) -> list[shipped.Network]:
        return [shipped.start(onnx) for onnx in self.backbones]

    def side_files(self) -> dict[str, bytes]:
        """All but ESTIMATOR, which MLflow writes."""
        description = {"method": asdict(self.method), "trained_on": sorted(self.trained_on), "typer": self.typer}
        return {DESCRIPTION: json.dumps(description).encode()} | {
            f"backbone{index}.onnx": onnx for index, onnx in enumerate(self.backbones)
        }

    @classmethod
    def from_files(cls, files: Mapping[str, bytes]) -> Model:
        description = json.loads(files[DESCRIPTION])
        parts = description["method"]
        method = Method(**parts | {name: tuple(parts[name]) for name in ("features", "backbones")})
        if method.on_embedding and description["typer"] != shipped.digest(shipped.CLASSIFIER):
            raise InputError("This model was fitted on another version of the built-in network. Train it again.")
        estimator = skops.io.loads(files[ESTIMATOR], own_types(files[ESTIMATOR]))
        backbones = tuple(files[f"backbone{index}.onnx"] for index in range(len(method.backbones) * method.whole_image))
        return cls(method, estimator, backbones, frozenset(description["trained_on"]), description["typer"])
