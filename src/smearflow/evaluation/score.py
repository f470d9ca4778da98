"""What testing a classifier found."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd


@dataclass
class Score:
    """The result of `train` and `evaluate`. `figures` has `accuracy` and `auc`, and `classes` those per class."""

    protocol: str
    figures: dict[str, float] = field(default_factory=dict)  # from 0 to 1
    classes: pd.DataFrame = field(default_factory=pd.DataFrame)
    patients: pd.DataFrame = field(default_factory=pd.DataFrame)
    remarks: list[str] = field(default_factory=list)
    refused: dict[str, str] = field(default_factory=dict)
    registered: str | None = None  # the model's name and version, as `ourlab/2`
    champion: bool = False  # whether that version is now what its name alone means

    def as_json(self) -> dict[str, Any]:
        """All of it as plain values, with the figures at the top level."""
        tables = {"per_class": self.classes, "per_patient": self.patients}
        rows = {name: {key: row.dropna().to_dict() for key, row in table.iterrows()} for name, table in tables.items()}
        return self.figures | {"protocol": self.protocol} | rows | {"remarks": self.remarks, "refused": self.refused}
