"""What a run leaves behind: the derived tables, the reports, a Prefect artefact, and a summary for its caller."""

from dataclasses import dataclass

import pandas as pd
from prefect.artifacts import create_markdown_artifact

from smearflow.differential import screen
from smearflow.report import publishing
from smearflow.storage import garbage_collection, reports, schemas
from smearflow.storage.directory import StoreDirectory
from smearflow.storage.snapshot import Snapshot
from smearflow.storage.store import Store

_MOST_LISTED = 200


@dataclass(frozen=True)
class Outcome:
    samples: pd.DataFrame  # the run's rows of `Store.samples()`
    analysed: int  # images and regions that workers handled; 0 if nothing was new
    refused: dict[str, str]  # path: cause
    remarks: list[str]
    report: str  # the index of the reports


@dataclass(frozen=True)
class Work:
    """What is left to know of a plan once it is carried out."""

    files: pd.DataFrame  # `sample_id` and `path`
    analysed: int
    left_out: dict[str, str]  # path: why it got no new row
    remarks: list[str]


def _shared_content(snapshot: Snapshot, sample_ids: pd.Series) -> list[str]:
    files = snapshot.rows.loc[
        (snapshot.rows.status == schemas.OK) & (snapshot.rows.region == 0), ["content_hash", "sample", "sample_id"]
    ]
    files = files[files.content_hash.duplicated(keep=False)]
    files = files[files.content_hash.isin(files.content_hash[files.sample_id.isin(sample_ids)])].sort_values("sample")
    together = files.groupby("content_hash")["sample"].agg(lambda names: " and ".join(names.iloc[:4])).value_counts()
    return [
        f"The same {'image is' if n == 1 else f'{n} images are'} in {names}. Check for a mix-up."
        for names, n in together.head(20).items()
    ]


def _as_text(lines: list[str]) -> str:
    """An indented block, in which Markdown gives no character a meaning."""
    shown = [" ".join(line.split()) for line in lines[:_MOST_LISTED]] + [f"and {len(lines) - _MOST_LISTED} more"] * (
        len(lines) > _MOST_LISTED
    )
    return "\n".join(f"    {line}" for line in shown or ["none"])


def _leave_artefact(outcome: Outcome) -> None:
    flagged = outcome.samples[outcome.samples.screen == screen.FLAGGED]
    sections = {
        "Counts": [
            f"images and regions analysed: {outcome.analysed}",
            f"samples: {len(outcome.samples)}",
            f"white cells counted: {outcome.samples.n_counted.sum()}",
            f"files refused: {len(outcome.refused)}",
        ],
        "Flagged samples": [
            f"{name}: {reasons}" for name, reasons in zip(flagged["sample"], flagged.reasons, strict=True)
        ],
        "Refused files": [f"{path}: {cause}" for path, cause in outcome.refused.items()],
        "Remarks": outcome.remarks,
    }
    create_markdown_artifact(
        "\n\n".join(f"## {title}\n\n{_as_text(lines)}" for title, lines in sections.items()), key="smearflow-run"
    )


def conclude(directory: StoreDirectory, work: Work) -> Outcome:
    files = work.files
    if work.analysed:
        garbage_collection.collect(directory)
    derived = publishing.publish(Store(directory))
    snapshot, report = derived.snapshot, directory.url(reports.INDEX)
    refused = snapshot.rows[snapshot.rows.state == schemas.REFUSED].merge(files)
    causes = dict(zip(refused.path, refused.reason, strict=True)) | work.left_out
    samples = (
        derived.samples[derived.samples.sample_id.isin(files.sample_id)].drop(columns="revision").reset_index(drop=True)
    )
    outcome = Outcome(
        samples,
        work.analysed,
        dict(sorted(causes.items())),
        work.remarks + _shared_content(snapshot, files.sample_id),
        report,
    )
    _leave_artefact(outcome)
    return outcome
