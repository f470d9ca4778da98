"""Reference ranges and the screen's limits, by age, and what a laboratory may put in their place."""

import math
import tomllib
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from smearflow.errors import InputError

ADULT_YEARS = 40.0  # stands for a sample of unknown age

type Group = Literal[
    "neutrophil",
    "eosinophil",
    "basophil",
    "lymphocyte",
    "reactive_lymphocyte",
    "monocyte",
    "immature_granulocyte",
    "other",
]


def _ascending(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] > ends[1]:
        raise ValueError("the lower end must come first")
    return ends


type _Percent = Annotated[float, Field(ge=0, le=100)]
type _Count = Annotated[float, Field(ge=0)]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class AgeBand(_Strict):
    """What is normal, and what is a marked excess, between two ages.

    Attributes
    ----------
    name, source : str
        Whom the band is for, and where its ranges come from, as reports print them.
    from_years, below_years : float
    ranges_pct, ranges_abs : dict
        By group, the reference range in percent, and in 10⁹/L. They do not affect the screen.
    limits_pct, limits_abs, limits_per_100 : dict
        By group, the screen's limit in percent, in 10⁹/L, and per 100 white cells.
    """

    name: str = ""
    source: str = ""
    from_years: _Count = 0
    below_years: _Count = math.inf
    ranges_pct: dict[Group, Annotated[tuple[_Percent, _Percent], AfterValidator(_ascending)]] = {}
    ranges_abs: dict[Group, Annotated[tuple[_Count, _Count], AfterValidator(_ascending)]] = {}
    limits_pct: dict[Group, _Percent] = {}
    limits_abs: dict[Group, _Count] = {}
    limits_per_100: dict[Literal["erythroblast", "smudge"], _Count] = {}

    def overruled_by(self, other: AgeBand) -> AgeBand:
        """This band, with every value that `other` gives in place of its own."""
        tables = ("ranges_pct", "ranges_abs", "limits_pct", "limits_abs", "limits_per_100")
        changes = {name: getattr(self, name) | getattr(other, name) for name in tables}
        source = self.source
        if other.ranges_pct or other.ranges_abs:
            own = other.source or "the laboratory's own"
            source = f"{own}; otherwise {self.source}" if self.source else own
        return self.model_copy(update=changes | {"name": other.name or self.name, "source": source})


_SOURCE = "Davis's Lab and Diagnostic Tests, “Complete Blood Count, WBC Count and Differential”"
_RANGED = ("neutrophil", "lymphocyte", "monocyte", "eosinophil", "basophil", "immature_granulocyte")
# name, from and below which age in years, then the range of each of _RANGED in percent and in 10⁹/L
_RANGES = (
    (
        ("newborns", 0, 1 / 12),
        [(24, 58), (26, 56), (7, 13), (0, 8), (0, 2.5), (0, 0.4)],
        [(5.5, 18.3), (2.8, 9.3), (0.5, 1.7), (0.02, 0.7), (0.1, 0.2), (0, 0.03)],
    ),
    (
        ("1 to 23 months", 1 / 12, 2),
        [(21, 67), (20, 64), (4, 11), (0, 3.3), (0, 1), (0, 0.4)],
        [(1.9, 5.4), (3.7, 10.7), (0.3, 0.8), (0.2, 0.5), (0, 0.1), (0, 0.03)],
    ),
    (
        ("2 to 10 years", 2, 11),
        [(30, 77), (14, 50), (4, 9), (0, 5.8), (0, 1), (0, 0.4)],
        [(2.4, 7.3), (1.7, 5.1), (0.2, 0.6), (0.1, 0.3), (0, 0.1), (0, 0.03)],
    ),
    (
        ("11 years and over", 11, math.inf),
        [(40, 75), (12, 44), (4, 9), (0, 5.5), (0, 1), (0, 0.9)],
        [(2.7, 6.5), (1.5, 3.7), (0.2, 0.4), (0.05, 0.5), (0, 0.1), (0, 0.09)],
    ),
)
# A later entry overrules an earlier one, so each younger age states only what differs.
_LIMITS = (
    {
        "limits_pct": {
            "lymphocyte": 55,
            "reactive_lymphocyte": 10,
            "monocyte": 15,
            "immature_granulocyte": 5,
            "eosinophil": 20,
            "basophil": 4,
            "other": 2,
        },
        "limits_abs": {"lymphocyte": 5, "monocyte": 1.5},
        "limits_per_100": {"smudge": 25, "erythroblast": 3},
    },
    {"below_years": 12, "limits_pct": {"lymphocyte": 65}, "limits_abs": {"lymphocyte": 7, "monocyte": 3}},
    {"below_years": 6, "limits_pct": {"lymphocyte": 80}, "limits_abs": {"lymphocyte": 9.5}},
    {"below_years": 2, "limits_abs": {"lymphocyte": 13.5}},
    {"below_years": 0.25, "limits_pct": {"monocyte": 20}, "limits_abs": {"lymphocyte": 16.5}},
    {"below_years": 1 / 12, "limits_pct": {"immature_granulocyte": 10}, "limits_per_100": {"erythroblast": 10}},
)


def _builtin_band(years: float) -> AgeBand:
    (name, _, _), percent, absolute = next(row for row in _RANGES if years < row[0][2])
    band = AgeBand.model_validate(
        {
            "name": name,
            "source": _SOURCE,
            "ranges_pct": dict(zip(_RANGED, percent, strict=True)),
            "ranges_abs": dict(zip(_RANGED, absolute, strict=True)),
        }
    )
    for limits in map(AgeBand.model_validate, _LIMITS):
        if years < limits.below_years:
            band = band.overruled_by(limits)
    return band


class ReportSettings(_Strict):
    """The laboratory's name, and the sample sheet's columns that reports print."""

    laboratory: str = ""
    sheet_columns: tuple[str, ...] = ()


class Settings(_Strict):
    """A laboratory's settings. `Settings()` are the built-in ones.

    Attributes
    ----------
    least_cells : int
        White cells without which no sample is cleared.
    wbc_includes_nrbc : bool
        Whether the sheet's `wbc` counts erythroblasts too, and so is to be corrected for them.
    ages : tuple of AgeBand
        The laboratory's own ranges and limits. A later band overrules an earlier one.
    report : ReportSettings
    """

    least_cells: Annotated[int, Field(ge=100)] = 100
    wbc_includes_nrbc: bool = False
    ages: tuple[AgeBand, ...] = ()
    report: ReportSettings = Field(default_factory=ReportSettings)

    def band(self, years: float | None = None) -> AgeBand:
        """The ranges and limits at an age in years. An unknown age is an adult's.

        Examples
        --------
        >>> Settings().band(2).limits_pct["lymphocyte"], Settings().band().limits_pct["lymphocyte"]
        (80.0, 55.0)
        """
        if years is None or math.isnan(years):
            years = ADULT_YEARS
        band = _builtin_band(years)
        for own in self.ages:
            if own.from_years <= years < own.below_years:
                band = band.overruled_by(own)
        return band


def parse(content: bytes, location: str) -> Settings:
    """Read a settings file.

    Parameters
    ----------
    content : bytes
        TOML, in UTF-8.
    location : str
        What to call the file in a message.

    Returns
    -------
    Settings
        With the default for whatever the file leaves out.

    Raises
    ------
    InputError
        If it is no TOML, or has a key or value that means nothing here.

    Examples
    --------
    >>> parse(b"least_cells = 200", "settings.toml").least_cells
    200
    """
    try:
        return Settings.model_validate(tomllib.loads(content.decode("utf-8-sig")))
    except (UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"{location} is not TOML in UTF-8: {error}. Mend it, or take it away.") from error
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(str(part) for part in first["loc"] if isinstance(part, str) and part != "[key]")
        problem = "there is no such setting" if first["type"] == "extra_forbidden" else first["msg"]
        raise InputError(f"{location}, {key}: {problem}. Mend it, or take it away.") from error
