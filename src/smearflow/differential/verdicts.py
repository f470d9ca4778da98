"""From cells to each sample's differential and verdict."""

import numpy as np
import pandas as pd

from smearflow.differential import counts, evidence, screen
from smearflow.differential.screen_fit import ScreenFit
from smearflow.differential.settings import ADULT_YEARS, Settings


def judge(cells: pd.DataFrame, samples: pd.DataFrame, fit: ScreenFit, settings: Settings) -> pd.DataFrame:
    """Count and screen samples that one classifier answered for.

    Parameters
    ----------
    cells : DataFrame
        As `evidence.tally` takes them.
    samples : DataFrame
        Indexed by `sample_id`, with those that are known of `age` (years), `wbc` (10⁹/L), `wbc_includes_nrbc` and the
        keys of `screen.NOTHING_MISSING`.
    fit : ScreenFit
    settings : Settings

    Returns
    -------
    DataFrame
        A row for each sample: the counts, the tallies, `screen`, `reasons`, `urgent`, and `ranges`, which names the
        age band.
    """
    ids = samples.index
    sheet = samples.reindex(columns=["age", "wbc", "wbc_includes_nrbc"]).astype(float)
    includes_nrbc = sheet.wbc_includes_nrbc.fillna(float(settings.wbc_includes_nrbc)).to_numpy(bool)
    shares = counts.differential(cells, ids)
    parts = [shares, counts.absolute(shares, sheet.wbc.to_numpy(), includes_nrbc), evidence.tally(cells, ids, fit)]

    ages = sheet.age.fillna(ADULT_YEARS).tolist()
    bands = {age: settings.band(age) for age in set(ages)}
    names = [name for part in (samples, *parts) for name in part.columns.tolist()]
    rows = np.hstack([part.to_numpy(object) for part in (samples, *parts)])
    verdicts = []
    for values, age in zip(rows, ages, strict=True):
        row = screen.NOTHING_MISSING | dict(zip(names, values, strict=True))
        verdicts.append(screen.screen(row, fit, bands[age], settings.least_cells))
    outcome = {
        "screen": pd.array([verdict.screen for verdict in verdicts], "str"),
        "reasons": pd.array([verdict.reasons for verdict in verdicts], "str"),
        "urgent": np.array([verdict.urgent for verdict in verdicts], bool),
        "ranges": pd.array([bands[age].name for age in ages], "str"),
    }
    return pd.concat([pd.DataFrame(outcome, ids), *parts], axis=1)


def with_second_opinion(own: pd.DataFrame, builtin: pd.DataFrame) -> pd.DataFrame:
    """Keep a user's model from clearing what the built-in classifier would not.

    Parameters
    ----------
    own, builtin : DataFrame
        From `judge`, on the same samples, with the answers of the user's model and of the built-in classifier.

    Returns
    -------
    DataFrame
        `own`, made `inconclusive` where only it clears a sample, with the higher of the two bounds on blasts.

    Examples
    --------
    >>> own = pd.DataFrame({"screen": [screen.NOT_FLAGGED], "reasons": "", "blast_bound": 2.0})
    >>> builtin = own.assign(screen=screen.FLAGGED, blast_bound=30.0)
    >>> with_second_opinion(own, builtin)[["screen", "blast_bound"]].values.tolist()
    [['inconclusive', 30.0]]
    """
    overruled = (own.screen == screen.NOT_FLAGGED) & (builtin.screen != screen.NOT_FLAGGED)
    downgraded = (own.screen == screen.INCONCLUSIVE) & (builtin.screen == screen.FLAGGED)
    both_clear = (own.screen == screen.NOT_FLAGGED) & ~overruled
    reasons = own.reasons.case_when(
        [
            (overruled, "Your model would clear this sample, but the built-in one would not. " + builtin.reasons),
            (downgraded, own.reasons + " The built-in model would flag this sample: " + builtin.reasons),
            (both_clear & (builtin.blast_bound > own.blast_bound), builtin.reasons),
        ]
    )
    return own.assign(
        screen=own.screen.mask(overruled, screen.INCONCLUSIVE),
        reasons=reasons,
        blast_bound=np.maximum(own.blast_bound, builtin.blast_bound),
    )
