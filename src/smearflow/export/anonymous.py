"""Replace what names a patient by codes, and leave out all text that is not known to be free of names."""

import hmac
from collections.abc import Callable, Collection
from dataclasses import dataclass

import pandas as pd

from smearflow.report.wording import without_path

# Text that smearflow itself words, and the names of classes and models. A column that is not listed is left out,
# so one that is added to the store's tables cannot leak unnoticed.
_PLAIN_TEXT = {
    *("screen", "reasons", "limits", "ranges", "red_findings", "image_problems", "review_state", "own_classes"),
    *("label", "group", "model_label", "custom_label", "own_class", "why_not_counted", "counted_as"),
    *("status", "problem", "layout", "kind", "pixel_size_source"),
    *("segmenter_version", "features_version", "model_version", "software_version"),
}
_PLAIN_ENDINGS = ("_grade", "_label")
_USERS_TOOLS = {"segmenter", "features", "model"}
_HAS_WARNINGS = "This sample has warnings. They may name samples and files, so they can be read only in the store."


@dataclass(frozen=True)
class Codes:
    """Stable codes, which cannot be traced back or recomputed without the store's secret.

    Examples
    --------
    >>> Codes(b"one store").patient("Ann") == Codes(b"one store").patient("Ann") != Codes(b"another").patient("Ann")
    True
    """

    secret: bytes

    def _code(self, prefix: str, value: str) -> str:
        digest = hmac.new(self.secret, f"{prefix}:{value}".encode(), "sha256").hexdigest()
        return f"{prefix}-{digest[:16]}"

    def sample(self, sample_id: str) -> str:
        """The code of a sample. It follows the id, so it stays when the sample's folder is renamed."""
        return self._code("S", sample_id)

    def patient(self, patient: str) -> str:
        """The code of a patient, as the sample sheet names them."""
        return self._code("P", str(patient))

    def image(self, image_id: str) -> str:
        """The code of an image. Its id holds a hash of the file, by which the file could be recognised."""
        return self._code("I", image_id)

    def cell(self, cell_id: str) -> str:
        """The code of a cell: that of its image, and its number."""
        image_id, _, number = cell_id.rpartition("-")
        return f"{self.image(image_id)}-{number}"


def _coded(values: pd.Series, code: Callable[[str], str]) -> pd.Series:
    return values.map({value: code(value) for value in values.dropna().unique()}).astype("str")


def _is_plain(column: pd.Series) -> bool:
    name = str(column.name)
    if pd.api.types.is_numeric_dtype(column) or pd.api.types.is_datetime64_any_dtype(column):
        return True
    return name in _PLAIN_TEXT or name.endswith(_PLAIN_ENDINGS)


def anonymous_table(table: pd.DataFrame, codes: Codes, asked_for: Collection[str] = ()) -> pd.DataFrame:
    """Code a table's names and ids, and drop its paths, reviewers and free text.

    Parameters
    ----------
    table : DataFrame
        One of the store's tables, without the sheet columns that were not asked for. If it has `sample`, it must
        have `sample_id` or `image_id`.
    codes : Codes
    asked_for : collection of str
        Sheet columns that stay as they are. `patient` is coded even so.

    Returns
    -------
    DataFrame
        In the order of the samples' codes. Each row keeps its index.
    """
    coders = {"sample_id": codes.sample, "patient": codes.patient, "image_id": codes.image, "cell_id": codes.cell}
    columns = {}
    for name, column in table.items():
        if name == "sample":
            sample_ids = table.sample_id if "sample_id" in table else table.image_id.str.replace("-.*", "", regex=True)
            columns[name] = _coded(sample_ids, codes.sample)
        elif name in coders:
            columns[name] = _coded(column, coders[name])
        elif name == "warnings":
            columns[name] = column.mask(column != "", _HAS_WARNINGS)
        elif name in _USERS_TOOLS:
            columns[name] = _coded(column, without_path)
        elif name in asked_for or _is_plain(column):
            columns[name] = column
    coded = pd.DataFrame(columns, index=table.index)
    # The order of the names would give them away.
    return coded.sort_values("sample", kind="stable") if "sample" in coded else coded
