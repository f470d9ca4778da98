"""A method is a segmenter, some columns, a selector and a scikit-learn estimator."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from importlib.util import find_spec
from typing import Any

from smearflow import extensions
from smearflow.cell_types import COARSE, LABELS
from smearflow.classification import builtin, columns
from smearflow.classification.adapt import Adapt, BuiltIn
from smearflow.classification.cascade import Cascade
from smearflow.classification.class_types import OwnClasses
from smearflow.classification.estimators import ESTIMATORS, scaled
from smearflow.classification.fine_tune import FineTune
from smearflow.classification.selectors import SELECTORS
from smearflow.errors import InputError
from smearflow.segmentation import segmenters

ADAPT, CASCADE, FINE_TUNE, PER_SAMPLE = "adapt", "cascade", "fine-tune", "per-sample"
EMBEDDING = "embedding"  # among `features`
_GENERAL_PARTS = ("segmenter", "features", "selector", "select")
_PARTS_OF = {
    builtin.NAME: ("segmenter",),
    ADAPT: ("segmenter",),
    PER_SAMPLE: ("segmenter", "cells"),
    CASCADE: ("segmenter", "features", "specificity"),
    FINE_TUNE: ("segmenter", "features", "backbones", "epochs"),
}


@dataclass(frozen=True)
class Method:
    """How a model is made. `method` gives a named one, and checks it."""

    name: str
    estimator: str
    segmenter: str = "network"
    features: tuple[str, ...] = ()  # groups, families, column names or EMBEDDING
    backbones: tuple[str, ...] = ()  # timm names or folders
    selector: str | None = None
    select: int = 60
    specificity: float = 0.95  # of the cascade's blast stage
    epochs: int = 5
    cells: tuple[str, ...] = ()  # the types that vote for their sample

    @property
    def from_builtin(self) -> bool:
        """Whether it starts from the built-in classifier's answer, and so needs few examples."""
        return self.estimator in (builtin.NAME, ADAPT)

    @property
    def per_sample(self) -> bool:
        """Whether it learns a label of samples."""
        return self.estimator == PER_SAMPLE

    @property
    def reads_embedding(self) -> bool:
        """Whether its models hang on the weights of the built-in classifier."""
        return self.from_builtin or self.per_sample or EMBEDDING in self.features

    @property
    def whole_image(self) -> bool:
        """Whether it classifies images without segmenting them."""
        return bool(self.backbones) and self.estimator not in _PARTS_OF

    @cached_property
    def measurements(self) -> list[str]:
        """The columns of the feature table that it reads."""
        return columns.expand(name for name in self.features if name != EMBEDDING)

    @cached_property
    def feature_set(self) -> str:
        """What must be measured for those columns."""
        return columns.covering_set(self.measurements, self.features)

    @property
    def extension(self) -> extensions.Extension | None:
        """The user's own estimator, if it names one."""
        return None if self.estimator in (*ESTIMATORS, *_PARTS_OF) else extensions.find("estimators", self.estimator)

    def parts(self) -> dict[str, Any]:
        """The settings that have an effect on this method."""
        used = _PARTS_OF.get(self.estimator, ("backbones", "selector", "select") if self.backbones else _GENERAL_PARTS)
        return {name: getattr(self, name) for name in ("estimator", *used) if name != "select" or self.selector}

    def check_installed(self) -> None:
        """Raise `InputError` if training it needs packages that are missing."""
        if self.backbones and not find_spec("timm"):
            raise InputError(f"{self.name} needs torch and timm. Install smearflow with its `train` extra.")

    def build(self, own_classes: OwnClasses | None = None) -> Any:
        """A new estimator of cells or images. It reads a DataFrame of the method's inputs."""
        if self.from_builtin:
            return Adapt(dict(own_classes or {})) if self.estimator == ADAPT else BuiltIn()
        if self.estimator == FINE_TUNE:
            return FineTune(self.backbones[0], self.epochs)
        if self.estimator == CASCADE:
            return Cascade(self.specificity)
        estimator = self.extension.function() if self.extension else ESTIMATORS[self.estimator]()
        if not hasattr(estimator, "predict_proba"):
            raise InputError(f"{self.estimator} must return a scikit-learn classifier that has `predict_proba`.")
        if self.selector:
            return scaled(SELECTORS[self.selector](self.select), estimator)
        return scaled(estimator)


_METHODS: dict[str, dict[str, Any]] = {
    ADAPT: {"estimator": ADAPT},
    builtin.NAME: {"estimator": builtin.NAME},
    PER_SAMPLE: {"estimator": PER_SAMPLE},
    CASCADE: {"estimator": CASCADE, "segmenter": "contour", "features": ("cascade",)},
    "texture-svm": {
        "estimator": "rbf-svm",
        "segmenter": "threshold",
        "features": ("nucleus_glcm", "cytoplasm_glcm", "nucleus_shape"),
    },
    "selected-svm": {
        "estimator": "rbf-svm",
        "segmenter": "spatial-fuzzy",
        "features": ("geometric", "colour_texture"),
        "selector": "cmim",
    },
    FINE_TUNE: {
        "estimator": FINE_TUNE,
        "segmenter": "salp-fuzzy",
        "features": ("joined",),
        "backbones": ("resnet18.a1_in1k",),
    },
    "transfer-svm": {
        "estimator": "linear-svm",
        "backbones": ("resnet18.a1_in1k", "resnet50.a1_in1k"),
        "selector": "gain-ratio",
        "select": 1000,
    },
}


def _names(value: Any) -> tuple[str, ...]:
    names = value.split(",") if isinstance(value, str) else value or ()
    return tuple(name.strip() for name in names if name.strip())


_READERS: dict[str, Callable[[Any], Any]] = {"select": int, "epochs": int, "specificity": float}
_READERS |= dict.fromkeys(("features", "backbones", "cells"), _names)


def _check_names(chosen: Method) -> None:
    segmenters.check(chosen.segmenter)
    if chosen.estimator not in (*ESTIMATORS, *_PARTS_OF) and not chosen.extension:
        known = ", ".join([*ESTIMATORS, *extensions.installed("estimators")])
        raise InputError(
            f"There is no estimator {chosen.estimator!r}. Choose among {known}, or package.module:callable."
        )
    if chosen.selector not in (None, *SELECTORS):
        raise InputError(f"There is no selector {chosen.selector!r}. Choose among {', '.join(SELECTORS)} and none.")
    if unknown := sorted(set(chosen.cells) - set(LABELS)):
        raise InputError(f"{unknown[0]!r} is no cell type. Choose among {', '.join(LABELS)}.")


def _check_parts(chosen: Method, named: Method) -> None:
    plain = Method(chosen.name, chosen.estimator)
    for field in fields(Method)[2:]:
        value = getattr(chosen, field.name)
        inherited = value == getattr(named, field.name) and field.name not in ("selector", "features", "backbones")
        if field.name not in chosen.parts() and value != getattr(plain, field.name) and not inherited:
            raise InputError(
                f"`{field.name}` would have no effect on {chosen.name}, whose parts are {', '.join(chosen.parts())}."
            )
    if not (0 < chosen.specificity <= 1 and chosen.select > 0 and chosen.epochs > 0):
        raise InputError("`select` and `epochs` must be positive, and `specificity` between 0 and 1.")
    if chosen.estimator == FINE_TUNE and len(chosen.backbones) != 1:
        raise InputError("fine-tune takes exactly one backbone.")
    if not (chosen.measurements or chosen.backbones or chosen.reads_embedding):
        raise InputError(f"{chosen.name} needs some features or a backbone.")
    if chosen.estimator == CASCADE and not set(Cascade.NEEDED) <= set(chosen.measurements):
        raise InputError("The cascade's features must include nucleus_glcm, nucleus_circularity and nucleus_dents.")


def method(name: str, changes: Mapping[str, Any] | None = None) -> Method:
    """A named method with some of its parts changed.

    Parameters
    ----------
    name : str
        Such as "adapt" or "selected-svm".
    changes : dict, optional
        New values of its parts, which may be text as a command line gives them. One that would have no effect is
        refused.

    Returns
    -------
    Method
        Checked, and not yet fitted.

    Examples
    --------
    >>> method("selected-svm", {"features": "embedding", "select": "20"}).parts()["select"]
    20
    """
    if name not in _METHODS:
        raise InputError(f"There is no method {name!r}. Choose among {', '.join(_METHODS)}.")
    parts: dict[str, Any] = {}
    settable = [field.name for field in fields(Method)[1:]]
    for key, value in (changes or {}).items():
        if key not in settable:
            raise InputError(f"A method has no setting {key!r}. It has {', '.join(settable)}.")
        given = None if value == "none" else value
        try:
            parts[key] = _READERS[key](given) if key in _READERS else given and str(given)
        except (AttributeError, TypeError, ValueError) as error:
            raise InputError(f"{value!r} is no value for {key}.") from error
    if "cells" in parts:
        parts["cells"] = tuple(label for name in parts["cells"] for label in COARSE.get(name, (name,)))
    named = Method(name, **_METHODS[name])
    chosen = replace(named, **parts)
    _check_names(chosen)
    _check_parts(chosen, named)
    return chosen
