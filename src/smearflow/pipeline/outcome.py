"""The summary of a run, for its caller and as a Prefect artefact."""

from dataclasses import dataclass

import pandas as pd
from prefect.artifacts import create_markdown_artifact

from smearflow.differential import screen
from smearflow.pipeline.changes import Baseline, Changes
from smearflow.pipeline.execution import Work
from smearflow.pipeline.plan import Plan
from smearflow.runtime.privacy import is_own_server
from smearflow.storage import reports, schemas
from smearflow.storage.store import Store

_MOST_LISTED = 200


@dataclass(frozen=True)
class Outcome:
    """What `analyze`, `ingest` or `reprocess` did.

    Attributes
    ----------
    samples : DataFrame
        The run's rows of `Store.samples()`. For `ingest`, only those of the samples that it changed.
    analysed : int
        The images and regions that workers handled; 0 if nothing was new.
    refused : dict
        By path, why a file could not be analysed.
    remarks : list of str
        What else the user should know, such as a possible mix-up.
    report : str
        The path or URL of the reports' index.
    changed : list of str
        The `sample_id` of each sample that the run changed.
    changes : Changes
        How verdicts and labels that the store had before now differ.
    """

    samples: pd.DataFrame
    analysed: int
    refused: dict[str, str]
    remarks: list[str]
    report: str
    changed: list[str]
    changes: Changes


def _refused(plan: Plan, work: Work, baseline: Baseline, *, only_news: bool) -> dict[str, str]:
    without_work = plan.rows[(plan.rows.state == schemas.REFUSED) & ~plan.rows.todo]
    left_out = plan.left_out
    if only_news:
        without_work = without_work[without_work.path.isin(plan.notes["path"].to_pylist())]
        left_out = {path: cause for path, cause in left_out.items() if path not in baseline.loose_files}
    causes = dict(zip(without_work.path, without_work.reason, strict=True)) | left_out | work.refused
    return dict(sorted(causes.items()))


def conclude(store: Store, plan: Plan, work: Work, baseline: Baseline, *, only_news: bool) -> Outcome:
    """Sum up a run once its reports are written.

    With `only_news`, samples and refusals that the run left as they were are not mentioned.
    """
    sample_ids = set(baseline.sample_ids) if only_news else {*baseline.sample_ids, *plan.rows.sample_id.unique()}
    samples = store.samples_of(store.catalogue().index.intersection(list(sample_ids)))
    warned = samples[samples.warnings != ""]
    warnings = [
        f"{name}: {line}"
        for name, text in zip(warned["sample"], warned.warnings, strict=True)
        for line in text.splitlines()
    ]
    return Outcome(
        samples=samples,
        analysed=work.done,
        refused=_refused(plan, work, baseline, only_news=only_news),
        remarks=plan.remarks + warnings,
        report=store.directory.url(reports.INDEX),
        changed=baseline.sample_ids,
        changes=baseline.compare(samples),
    )


def _as_text(lines: list[str]) -> str:
    """An indented block, in which Markdown gives no character a meaning."""
    shown = [" ".join(line.split()) for line in lines[:_MOST_LISTED]]
    if len(lines) > _MOST_LISTED:
        shown.append(f"and {len(lines) - _MOST_LISTED} more")
    return "\n".join(f"    {line}" for line in shown or ["none"])


def _as_table(table: pd.DataFrame) -> str:
    rows = [["before \\ after", *table.columns], ["---"] * (len(table.columns) + 1), *table.itertuples()]
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in rows)


def summary(outcome: Outcome, *, with_names: bool) -> str:
    """A run's summary in Markdown.

    Parameters
    ----------
    outcome : Outcome
        Only the samples that it changed are listed, so an idle run repeats no old flag.
    with_names : bool
        Without it there are ids and counts only: no name, path or reason.
    """
    samples = outcome.samples[outcome.samples.sample_id.isin(outcome.changed)]
    flagged, verdicts = samples[samples.screen == screen.FLAGGED], outcome.changes.verdicts
    who = "sample" if with_names else "sample_id"
    sections = {}
    if len(verdicts):
        lines = verdicts[who] + ": " + verdicts.before + " -> " + verdicts.after
        sections["Changed verdicts"] = _as_text(lines.tolist())
    if len(outcome.changes.labels):
        sections["Old and new labels"] = _as_table(outcome.changes.table())
    sections["Counts"] = _as_text(
        [
            f"images and regions analysed: {outcome.analysed}",
            f"samples changed: {len(samples)}",
            f"white cells counted in them: {samples.n_counted.sum()}",
            f"files refused: {len(outcome.refused)}",
        ]
    )
    if with_names:
        sections["Flagged samples"] = _as_text((flagged["sample"] + ": " + flagged.reasons).tolist())
        sections["Refused files"] = _as_text([f"{path}: {cause}" for path, cause in outcome.refused.items()])
        sections["Remarks"] = _as_text(outcome.remarks)
    else:
        sections["Flagged samples"] = _as_text(flagged.sample_id.tolist())
    return "\n\n".join(f"## {title}\n\n{text}" for title, text in sections.items())


def leave_artefact(outcome: Outcome) -> None:
    """Show the summary in Prefect's UI. Only the store's own server is told names."""
    create_markdown_artifact(summary(outcome, with_names=is_own_server()), key="smearflow-run")
