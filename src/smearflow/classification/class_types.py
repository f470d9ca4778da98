"""From a user's classes to the built-in cell types, in which counts and the screen speak."""

from collections.abc import Iterable, Mapping

import numpy as np

from smearflow.arrays import Array
from smearflow.cell_types import LABELS, members, type_named
from smearflow.classification import builtin

OwnClasses = Mapping[str, str | None]  # a laboratory's own classes, each with its built-in type or None


def type_of(name: str, own_classes: OwnClasses) -> str | None:
    """The label or coarse label that a class counts as, if any.

    Parameters
    ----------
    name : str
        One of the laboratory's own classes, or any usual name of a cell type.
    own_classes : dict
        The laboratory's own classes, each with its built-in type or None.

    Returns
    -------
    str or None

    Examples
    --------
    >>> type_of("Lymphoblasts", {}), type_of("hairy cell", {"hairy cell": "lymphocyte"}), type_of("AML", {})
    ('blast', 'lymphocyte', None)
    """
    return own_classes[name] if name in own_classes else type_named(name)


def membership(classes: Iterable[str], own_classes: OwnClasses) -> Array:
    """The built-in labels that each class allows.

    Parameters
    ----------
    classes : iterable of str
        A model's classes.
    own_classes : dict
        The laboratory's own classes, each with its built-in type or None.

    Returns
    -------
    (classes, 14) bool array
        A column for each of LABELS. A class that maps to no type allows none.

    Examples
    --------
    >>> membership(["neutrophil", "blast", "AML"], {}).sum(axis=1).tolist()
    [2, 1, 0]
    """
    return np.array([np.isin(LABELS, members(type_of(name, own_classes) or "")) for name in classes])


def in_builtin_terms(
    allows: Array, chosen: Array, probabilities: Array, builtin_probabilities: Array
) -> tuple[Array, Array, Array]:
    """A model's answers under the built-in labels.

    Within a coarse class the built-in classifier chooses. Its whole answer stands for a cell of a type that the model
    has no class for, unless the model calls it a blast, and for a cell whose class maps to no type.

    Parameters
    ----------
    allows : (classes, 14) array of bool
        From `membership`.
    chosen : (cells,) array of int
        The class that the model answered.
    probabilities : (cells, classes) array
    builtin_probabilities : (cells, 14) array

    Returns
    -------
    label : (cells,) array of int
        An index of `LABELS`.
    confidence : (cells,) array
    probabilities : (cells, 14) array

    Examples
    --------
    >>> band = np.eye(14)[[LABELS.index("band_neutrophil")]]
    >>> label, _, _ = in_builtin_terms(membership(["neutrophil"], {}), np.array([0]), np.ones((1, 1)), band)
    >>> LABELS[label[0]]
    'band_neutrophil'
    """
    has_type = allows.any(axis=1)
    within = (allows | ~has_type[:, None]) * (builtin_probabilities[:, None] + 1e-9)
    within /= within.sum(axis=2, keepdims=True)
    spread = np.einsum("nc,ncl->nl", probabilities, within)
    label = within[np.arange(len(chosen)), chosen].argmax(axis=1)
    confidence = (spread * allows[chosen]).sum(axis=1)

    builtin_label, builtin_confidence = builtin.decide(builtin_probabilities)
    lacks_class = ~allows.any(axis=0)[builtin_label] & (label != builtin.BLAST)
    keep = lacks_class | ~has_type[chosen]
    return (
        np.where(keep, builtin_label, label),
        np.where(keep, builtin_confidence, confidence).astype(np.float32),
        np.where(keep[:, None], builtin_probabilities, spread).astype(np.float32),
    )
