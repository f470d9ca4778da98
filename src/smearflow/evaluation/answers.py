"""A classifier's answers beside the truth, in one vocabulary."""

from collections.abc import Collection
from dataclasses import dataclass

import pandas as pd

from smearflow.cell_types import COARSE, members, type_named

MISSED = "(not found)"


def _within(label: str, others: Collection[str]) -> str:
    """The label if the others have it, or else the one among them that takes it in."""
    kinds = set(members(type_named(label) or label))
    wider = [other for other in sorted(others) if kinds <= set(members(type_named(other) or other))]
    if label in others or not wider:
        return label
    return min(wider, key=lambda other: len(members(type_named(other) or other)))


@dataclass(frozen=True)
class Answers:
    """All three are indexed by the rows of the label table."""

    truth: pd.Series
    answer: pd.Series
    probabilities: pd.DataFrame

    @classmethod
    def align(cls, truth: pd.Series, answer: pd.Series, probabilities: pd.DataFrame) -> Answers:
        """`answer` and `probabilities` may lack the rows whose cell was not found, and those count as wrong.

        Where one side says `neutrophil` and the other `band_neutrophil`, they are compared at the coarser.
        """
        truth = truth.map(
            {label: _within(label, list(probabilities)) if label not in COARSE else label for label in set(truth)}
        )
        names = {name: _within(name, set(truth)) for name in probabilities}
        answer = answer.map(names).reindex(truth.index)
        # A platelet that was not taken for a white cell is rightly left out.
        answer = answer.fillna(truth.where(truth.map(type_named) == "platelet", MISSED))
        inside = [
            given in COARSE and type_named(said) in COARSE[given] for given, said in zip(truth, answer, strict=True)
        ]
        probabilities = probabilities.T.groupby(names).sum().T.reindex(truth.index).fillna(0)
        for label in set(truth) & set(COARSE):
            probabilities[label] = probabilities[
                [name for name in probabilities if name == label or type_named(name) in COARSE[label]]
            ].sum(axis=1)
        return cls(truth, answer.mask(inside, truth), probabilities)

    @property
    def classes(self) -> list[str]:
        """The true classes, in order."""
        return sorted(set(self.truth))

    @property
    def right(self) -> pd.Series:
        """For each row, whether its answer is its label."""
        return self.truth == self.answer

    def of(self, rows: pd.Index) -> Answers:
        """Only these rows."""
        return Answers(self.truth[rows], self.answer[rows], self.probabilities.loc[rows])
