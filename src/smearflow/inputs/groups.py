"""A sample as the index describes it, and a group of a run's files that may be one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from smearflow.inputs.lineage import File

SHEET = "sheet"
_NEW_PATIENT = "A later sample sheet gave these files to another patient than the first did. Check which is right."


@dataclass(frozen=True)
class Sample:
    """What the index says of a sample in each of its rows."""

    origin: str
    name: str
    grouping: str
    attributes: Mapping[str, Any] | None = None  # in a group's, None is a value that the sheet leaves blank
    follows: frozenset[str] = frozenset()
    doubts: tuple[str, ...] = ()
    patient_key: str = ""

    def contradicts(self, other: Sample, column: str = "patient") -> bool:
        """Whether sheets give the two different values in a column."""
        values = [(sample.attributes or {}).get(column) for sample in (self, other)]
        return None not in values and str(values[0]) != str(values[1])

    def has_patient_of(self, other: Sample) -> bool:
        """Whether sheets give the two one patient."""
        return all((sample.attributes or {}).get("patient") for sample in (self, other)) and not self.contradicts(other)

    def doubting(self, text: str) -> Sample:
        """With one more warning."""
        return self if text in self.doubts else replace(self, doubts=(*self.doubts, text))

    def described(self, attributes: Mapping[str, Any] | None) -> Sample:
        """With a sheet's columns added to those that it has. Another patient's replace them."""
        if attributes is None:
            return self
        if self.contradicts(replace(self, attributes=attributes)):
            return replace(self, attributes=None).described(attributes).doubting(_NEW_PATIENT)
        merged = {**(self.attributes or {}), **attributes}
        return replace(self, attributes={name: value for name, value in merged.items() if value is not None})


@dataclass(eq=False)
class Group:
    """The files that a folder, a rule or a sheet puts together, and what it says of them."""

    sample: Sample
    files: list[File] = field(default_factory=list)
    is_told: bool = False  # by a rule or a sheet that this run was given
    covers: Callable[[str], bool] = lambda _: False  # whether the sheet also gives it a path outside this run
