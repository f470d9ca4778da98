"""A method is a segmenter, some columns, a selector and a scikit-learn estimator."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from importlib.util import find_spec
from typing import Any

from smearflow.classification import builtin, columns
from smearflow.classification.adapt import Adapt, BuiltIn
from smearflow.classification.cascade import Cascade
from smearflow.classification.estimators import ESTIMATORS, scaled
from smearflow.classification.fine_tune import FineTune
from smearflow.classification.selectors import SELECTORS
from smearflow.errors import InputError
from smearflow.segmentation import segmenters

ADAPT, CASCADE, FINE_TUNE = "adapt", "cascade", "fine-tune"
_SPECIAL = (builtin.NAME, ADAPT, CASCADE, FINE_TUNE)


@dataclass(frozen=True)
class Method:
    name: str
    estimator: str
    segmenter: str = "network"
    features: tuple[str, ...] = ()  # groups, families or column names
    backbones: tuple[str, ...] = ()  # timm names or folders
    selector: str | None = None
    select: int = 60
    specificity: float = 0.95  # of the cascade's blast stage
    epochs: int = 5

    def __post_init__(self) -> None:
        segmenters.check(self.segmenter)
        for what, value, known in (
            ("estimator", self.estimator, (*ESTIMATORS, *_SPECIAL)),
            ("selector", self.selector, (None, *SELECTORS)),
        ):
            if value not in known:
                raise InputError(f"There is no {what} {value!r}. Choose among {', '.join(filter(None, known))}.")
        if not (0 < self.specificity <= 1 and self.select > 0 and self.epochs > 0):
            raise InputError("`select` and `epochs` must be positive, and `specificity` between 0 and 1.")
        if self.estimator == FINE_TUNE and len(self.backbones) != 1:
            raise InputError("fine-tune takes exactly one backbone.")
        if self.features and (self.whole_image or self.on_embedding):
            raise InputError(f"{self.name} reads a network's output, so it takes no features.")
        if not (self.measurements or self.backbones or self.on_embedding):
            raise InputError(f"{self.name} needs some features or a backbone.")
        if self.estimator == CASCADE and not {
            *columns.GROUPS["nucleus_glcm"],
            "nucleus_circularity",
            "nucleus_dents",
        } <= set(self.measurements):
            raise InputError("The cascade's features must include nucleus_glcm, nucleus_circularity and nucleus_dents.")

    @property
    def on_embedding(self) -> bool:
        return self.estimator in (builtin.NAME, ADAPT)

    @property
    def whole_image(self) -> bool:
        return bool(self.backbones) and self.estimator in ESTIMATORS

    @cached_property
    def measurements(self) -> list[str]:
        return columns.expand(self.features)

    @cached_property
    def feature_set(self) -> str:
        return columns.covering_set(self.measurements)

    def check_installed(self) -> None:
        if self.backbones and not find_spec("timm"):
            raise InputError(f"{self.name} needs torch and timm. Install smearflow with its `train` extra.")

    def build(self) -> Any:
        """A new estimator. It reads a DataFrame of the method's inputs."""
        if self.estimator in ESTIMATORS:
            return scaled(
                *([SELECTORS[self.selector](self.select)] if self.selector else []), ESTIMATORS[self.estimator]()
            )
        if self.estimator == FINE_TUNE:
            return FineTune(self.backbones[0], self.epochs)
        if self.estimator == CASCADE:
            return Cascade(self.specificity)
        return Adapt() if self.estimator == ADAPT else BuiltIn()


_METHODS: dict[str, dict[str, Any]] = {
    ADAPT: {"estimator": ADAPT},
    builtin.NAME: {"estimator": builtin.NAME},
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


def method(name: str, changes: Mapping[str, Any] | None = None) -> Method:
    """A named method with some of its parts changed. Values may be text, as a command line gives them."""
    if name not in _METHODS:
        raise InputError(f"There is no method {name!r}. Choose among {', '.join(_METHODS)}.")
    parts: dict[str, Any] = {}
    settable = [field.name for field in fields(Method)][1:]
    for key, value in (changes or {}).items():
        if key not in settable:
            raise InputError(f"A method has no setting {key!r}. It has {', '.join(settable)}.")
        try:
            if key in ("features", "backbones"):
                value = tuple(filter(None, value.split(",") if isinstance(value, str) else value))
            parts[key] = {"select": int, "epochs": int, "specificity": float}.get(key, lambda same: same)(
                None if value == "none" else value
            )
        except (TypeError, ValueError) as error:
            raise InputError(f"{value!r} is no value for {key}.") from error
    return replace(Method(name, **_METHODS[name]), **parts)
