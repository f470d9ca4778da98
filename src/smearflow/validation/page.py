"""The validation report: one page that opens offline and prints."""

import base64
from collections.abc import Mapping

import pandas as pd

from smearflow.differential import screen
from smearflow.report import rendering
from smearflow.validation import plots
from smearflow.validation.study import VERDICTS, Study

_MOST_DISAGREEMENTS = 10


def _disagreements(study: Study) -> pd.DataFrame:
    """Each sample's widest difference outside the envelope, widest first."""
    outside = study.pairs[~study.pairs.inside_envelope]
    return outside.sort_values("difference", key=abs, ascending=False).drop_duplicates("sample_id")


def _wrong_verdicts(study: Study) -> pd.DataFrame:
    """Cleared leukaemia first, then false flags."""
    samples = study.samples.reset_index()
    missed = samples[(samples.leukaemia == 1) & (samples.screen == screen.NOT_FLAGGED)]
    return pd.concat([missed, samples[(samples.leukaemia == 0) & (samples.screen == screen.FLAGGED)]])


def render(study: Study, about: Mapping[str, str]) -> str:
    """The report as HTML, for a folder beside the store's `reports`.

    Parameters
    ----------
    study : Study
    about : mapping
        What was compared, and when, by the words to print before each.

    Returns
    -------
    str
        The whole page, with its plots embedded.
    """
    pictures = {}
    for group, pairs in study.pairs.groupby("group"):
        content = plots.agreement(pairs, study.groups[str(group)])
        pictures[group] = "data:image/png;base64," + base64.b64encode(content).decode()
    disagreements = _disagreements(study)
    return (
        rendering.environment("smearflow.validation")
        .get_template("validation.html")
        .render(
            study=study,
            about=about,
            pictures=pictures,
            n_reviewed=int((study.samples.n_corrected > 0).sum()),
            n_disagreements=len(disagreements),
            disagreements=disagreements.head(_MOST_DISAGREEMENTS).to_dict("records"),
            wrong_verdicts=_wrong_verdicts(study).to_dict("records"),
            verdicts=VERDICTS,
        )
    )
