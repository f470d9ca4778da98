"""A trained model with all that is needed to apply it, as a few files with no pickle among them."""

import json
import pkgutil
import warnings
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import skops.io
from sklearn.base import BaseEstimator
from sklearn.exceptions import InconsistentVersionWarning

from smearflow.arrays import Array, Rgb
from smearflow.classification import builtin, columns, sample_model, stored_forests
from smearflow.classification.class_types import OwnClasses, type_of
from smearflow.classification.methods import ADAPT, Method
from smearflow.differential import screen_fit
from smearflow.errors import InputError
from smearflow.extensions import Kind, find
from smearflow.images.resample import resize
from smearflow.networks import shipped

DESCRIPTION, ESTIMATOR, CLASSIFIER = "smearflow-model.json", "model.skops", shipped.CLASSIFIER.name
WHOLE_IMAGE_PX = 224
DESCRIBED_STAGES = 3  # a whole image's features come from the last so many stages of a backbone
_TRUSTED = ("smearflow.classification.", "sklearn.", "numpy.dtype", "numpy.random.")


def describe_image(network: shipped.Network, rgb: Rgb) -> Array:
    """A backbone's features of a whole image, as a vector.

    Parameters
    ----------
    network : Network
        A backbone, exported to ONNX.
    rgb : (height, width, 3) uint8 array
        At any scale. It is resized to a square of WHOLE_IMAGE_PX pixels.

    Returns
    -------
    (features,) float array
    """
    features: Array = network(resize(rgb, WHOLE_IMAGE_PX, WHOLE_IMAGE_PX)[None])[0][0]
    return features


def image_columns(vectors: list[Array]) -> pd.DataFrame:
    """A table of inputs, from one (images, features) array for each backbone.

    Parameters
    ----------
    vectors : list of (images, features) arrays
        The backbones may differ in their numbers of features.

    Returns
    -------
    DataFrame
        A row for each image, and the columns `cnnBACKBONE_FEATURE`, both numbered from 0.

    Examples
    --------
    >>> import numpy as np
    >>> image_columns([np.zeros((5, 2)), np.zeros((5, 1))]).columns.tolist()
    ['cnn0_0', 'cnn0_1', 'cnn1_0']
    """
    return pd.concat([pd.DataFrame(values).add_prefix(f"cnn{index}_") for index, values in enumerate(vectors)], axis=1)


def _is_estimator_class(name: str) -> bool:
    try:
        return issubclass(pkgutil.resolve_name(name), BaseEstimator)
    except AttributeError, ImportError, TypeError, ValueError:
        return False


def own_types(content: bytes, *, users_estimator: bool = False) -> list[str]:
    """The types in a skops file that skops does not know, once they are found safe to load.

    Those are ours and scikit-learn's, and with `users_estimator` any installed subclass of `BaseEstimator`.

    Parameters
    ----------
    content : bytes
        The file.
    users_estimator : bool
        Whether the model's method names an estimator of the user's.

    Returns
    -------
    list of str
        Dotted names, for skops to take as `trusted`.

    Raises
    ------
    InputError
        If any other type is among them.
    """
    names: list[str] = skops.io.get_untrusted_types(data=content)
    for name in names:
        if not (name.startswith(_TRUSTED) or (users_estimator and _is_estimator_class(name))):
            raise InputError(f"The model holds a {name}, which smearflow does not trust.")
    return names


def must_be_refitted(files: Mapping[str, bytes]) -> bool:
    """Whether these are of an `adapt` model that smearflow 0.1 stored without the classifier that it was fitted on.

    Parameters
    ----------
    files : mapping
        By name, the content of each of a registered model's files.

    Returns
    -------
    bool

    Examples
    --------
    >>> must_be_refitted({DESCRIPTION: b'{"method": {"estimator": "adapt"}}'})
    True
    """
    return json.loads(files[DESCRIPTION])["method"]["estimator"] == ADAPT and CLASSIFIER not in files


@dataclass(frozen=True)
class Model:
    """A fitted method.

    Attributes
    ----------
    method : Method
    estimator : scikit-learn classifier, or SampleModel
    backbones : tuple of bytes
        ONNX, for a model of whole images.
    trained_on : frozenset of str
        Digests of images and of patients' names.
    held_out : tuple of dict
        The cells that it was tested on and did not learn from: `content_hash`, `label` and where in the image.
    own_classes : dict
        The laboratory's own classes, each with its built-in type or None.
    screen : ScreenFit, optional
        The screen's rates for this model's answers.
    classifier : bytes, optional
        The ONNX of the network whose embedding it reads, if that is not the one installed.
    label_column : str
        The column of the table or sheet that a per-sample model learnt.
    """

    method: Method
    estimator: Any
    backbones: tuple[bytes, ...] = ()
    trained_on: frozenset[str] = frozenset()
    held_out: tuple[dict[str, Any], ...] = ()
    own_classes: OwnClasses = field(default_factory=dict)
    screen: screen_fit.ScreenFit | None = None
    classifier: bytes | None = field(default=None, repr=False)
    label_column: str = "label"

    @property
    def classes(self) -> Array:
        """The names that it answers with."""
        return np.asarray(self.estimator.classes if self.method.per_sample else self.estimator.classes_)

    @cached_property
    def other_question(self) -> str:
        """How it answers a question that the built-in classifier does not, or an empty string."""
        if self.method.per_sample:
            return "it classifies samples"
        if self.method.whole_image:
            return "it classifies whole images"
        unknown = [name for name in self.classes if name not in self.own_classes and not type_of(name, {})]
        return f"its label {str(unknown[0])!r} maps to no cell type" if unknown else ""

    @cached_property
    def why_not_counted(self) -> str:
        """Empty if this model's answers may replace the built-in ones in counts and in the screen."""
        if self.other_question:
            return self.other_question
        return (
            "" if any(type_of(name, self.own_classes) == "blast" for name in self.classes) else "it has no blast class"
        )

    @cached_property
    def extensions(self) -> list[tuple[Kind, str]]:
        """The kind and the name of each piece of the user's own code that it calls."""
        parts: list[tuple[Kind, str]] = [("segmenters", self.method.segmenter)]
        parts += [("features", name) for name in self.method.features]
        parts += [("estimators", self.method.estimator)]
        return [(kind, name) for kind, name in parts if find(kind, name)]

    @cached_property
    def describers(self) -> list[shipped.Network]:
        """The backbones, ready to run."""
        return [shipped.start(onnx) for onnx in self.backbones]

    @cached_property
    def _own_classifier(self) -> tuple[shipped.Network, builtin.Calibration]:
        if self.classifier is None:
            return builtin.load()
        network = shipped.start(self.classifier)
        return network, builtin.Calibration.from_json(network.metadata["calibration"])

    def classifier_outputs(self, crops: Array) -> pd.DataFrame:
        """The embedding and the probabilities of (cells, 128, 128, 3) crops, by the network that it was fitted on."""
        network, calibration = self._own_classifier
        logits, embeddings = builtin.raw_outputs(network, crops)
        return columns.of_network(embeddings, calibration.probabilities(logits).astype(np.float32))

    def to_files(self) -> dict[str, bytes]:
        """By name, the content of each of its files."""
        extension = self.method.extension
        description = {
            "method": asdict(self.method),
            "estimator_version": extension and extension.version,
            "own_classes": dict(self.own_classes),
            "trained_on": sorted(self.trained_on),
            "held_out": self.held_out,
            "label_column": self.label_column,
        }
        files = {DESCRIPTION: json.dumps(description).encode()}
        files |= {f"backbone{index}.onnx": onnx for index, onnx in enumerate(self.backbones)}
        if self.method.per_sample:
            files[sample_model.FILE] = self.estimator.to_json()
        else:
            files[ESTIMATOR] = skops.io.dumps(self.estimator)
            own_types(files[ESTIMATOR], users_estimator=bool(extension))
        if self.screen:
            files[screen_fit.FILE] = self.screen.to_json().encode()
        if self.method.reads_embedding:
            files[CLASSIFIER] = self.classifier or shipped.CLASSIFIER.read_bytes()
        return files

    @classmethod
    def from_files(cls, files: Mapping[str, bytes]) -> Model:
        """Read what `to_files` wrote."""
        description = json.loads(files[DESCRIPTION])
        parts: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value for name, value in description["method"].items()
        }
        method = Method(**parts)
        if method.per_sample:
            estimator = sample_model.SampleModel.from_json(files[sample_model.FILE])
        else:
            trusted = own_types(files[ESTIMATOR], users_estimator=bool(method.extension))
            with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
                try:
                    estimator = stored_forests.load(files[ESTIMATOR], trusted)
                except (TypeError, ValueError) as error:  # its trees are stored as they lie in memory
                    raise InputError(
                        f"This scikit-learn cannot read the {method.estimator} that another version of it stored. "
                        "Train the model again: the store has its examples' features."
                    ) from error
        classifier = files.get(CLASSIFIER)
        return cls(
            method,
            estimator,
            tuple(files[name] for name in sorted(files) if name.startswith("backbone")),
            frozenset(description["trained_on"]),
            tuple(description.get("held_out", ())),
            description.get("own_classes", {}),
            screen_fit.ScreenFit.from_json(files[screen_fit.FILE]) if screen_fit.FILE in files else None,
            None if classifier is None or classifier == shipped.CLASSIFIER.read_bytes() else classifier,
            description.get("label_column", "label"),
        )
