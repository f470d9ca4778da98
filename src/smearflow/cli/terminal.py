"""What commands print."""

import re
from collections.abc import Mapping
from typing import Any

import pandas as pd
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn
from rich.segment import Segment, Segments
from rich.style import Style

from smearflow.differential.counts import WHITE_GROUPS
from smearflow.pipeline.changes import Changes
from smearflow.report.rendering import number
from smearflow.runtime.progress import Watcher

_TONES = {"flagged": Style(color="red", bold=True), "inconclusive": Style(color="yellow")}
_SHORT = {"neutrophil": "neut", "eosinophil": "eos", "basophil": "baso", "lymphocyte": "lymph", "monocyte": "mono"}
_SHORT |= {"reactive_lymphocyte": "react", "immature_granulocyte": "immat"}
_SHOWN = ["sample", "screen", "urgent", "n_to_review", "n_counted", "blast_low", "blast_high"]
_SHOWN += [f"{name}_pct" for name in WHITE_GROUPS]
_WIDEST_NAME = 32


def plain(text: str) -> str:
    """A file's name must not steer the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", "?", text)


def counted(count: int, thing: str) -> str:
    """A number with its noun, as in "1 file" and "1,200 files"."""
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


class Terminal(Watcher):
    """Prints a flow's progress and results. With `stderr`, standard output stays free for JSON."""

    def __init__(self, *, stderr: bool = False) -> None:
        self._console = Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._bar = Progress(
            "Analysing",
            BarColumn(),
            MofNCompleteColumn(),
            TimeRemainingColumn(elapsed_when_finished=True),
            console=self._console,
        )

    def say(self, text: str = "") -> None:
        """Print one line."""
        self._console.print(plain(text))

    def found(self, samples: pd.DataFrame) -> None:
        files, todo = int(samples.files.sum()), int(samples.todo.sum())
        work = f"{todo:,}" if todo else "nothing"
        self.say(f"Found {counted(len(samples), 'sample')} in {counted(files, 'file')}; {work} to analyse.")
        width = min(max(map(len, samples["sample"]), default=0), _WIDEST_NAME)
        lines = (
            f"  {name:{width}}  {counted(count, 'file'):>11}  "
            f"{'by sheet or pattern' if place.startswith('named:') else place}"
            for name, count, place in zip(samples["sample"], samples.files, samples.place, strict=True)
        )
        self._console.out("\n".join(map(plain, lines)))

    def advanced(self, done: int, total: int) -> None:
        if not self._bar.tasks:
            self._bar.add_task("", total=total)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], completed=done, total=total)

    def remarked(self, text: str) -> None:
        self.end_bar()
        self.say(text)

    def end_bar(self) -> None:
        """Leave the progress bar as it stands, so that other lines can follow."""
        if self._bar.tasks:
            self._bar.stop()
            self._bar.remove_task(self._bar.task_ids[0])

    def samples(self, samples: pd.DataFrame) -> None:
        """Print each sample's differential and verdict on one line."""
        width = min(max(map(len, samples["sample"]), default=0), _WIDEST_NAME)
        parts = []  # as segments, since laying out thousands of lines as text takes seconds
        for row in samples[_SHOWN].to_dict("records"):
            counts = plain(f"{row['sample']:{width}}  {_differential(row)}  ")
            parts += [Segment(counts), Segment(row["screen"], _TONES.get(row["screen"]))]
            if row["urgent"]:
                parts.append(Segment(", urgent", _TONES["flagged"]))
            if row["screen"] == "inconclusive" and row["n_to_review"]:
                parts.append(Segment(f", {row['n_to_review']} to review"))
            parts.append(Segment.line())
        self._console.print(Segments(parts))

    def changes(self, changes: Changes) -> None:
        """Print the verdicts that changed, and then a table of the old against the new labels."""
        verdicts, labels = changes.verdicts, changes.labels
        if len(verdicts) or len(labels):
            self.say(f"{counted(len(verdicts), 'verdict')} changed{':' if len(verdicts) else '.'}")
        for row in verdicts.to_dict("records"):
            self.say(f"  {row['sample']}: {row['before']} -> {row['after']}")
        if len(labels):
            moved = labels[labels.before != labels.after]
            total = counted(int(labels.cells.sum()), "cell")
            self.say(f"The model's label changed for {moved.cells.sum():,} of {total}{':' if len(moved) else '.'}")
            if len(moved):
                for line in moved.to_string(index=False).splitlines():
                    self.say(f"  {line}")

    def refused(self, causes: Mapping[str, str]) -> None:
        """Print why each path was refused."""
        if causes:
            self.say(f"Refused {counted(len(causes), 'file')}:")
            self._console.out("\n".join(plain(f"  {path}: {cause}") for path, cause in causes.items()))

    def figures(self, table: pd.DataFrame) -> None:
        """Print a table of figures, with its shares as percentages."""
        shares = [name for name in table.select_dtypes("number") if name not in ("cells", "patients", "samples")]
        shown = table.assign(**{name: (100 * table[name]).map(number) for name in shares})
        shown = shown.rename(columns=lambda name: name.replace("_", " "))
        for line in shown.to_string(index=False, float_format="{:.0f}".format).splitlines():
            self.say(line)


def _differential(row: Mapping[Any, Any]) -> str:
    if not row["n_counted"]:
        return "   0 cells"
    shares = " ".join(f"{_SHORT[name]} {number(row[f'{name}_pct'], 0):>2}%" for name in WHITE_GROUPS if name != "blast")
    interval = f"({row['blast_low']:.1f}–{row['blast_high']:.1f})"
    return f"{row['n_counted']:>4} cells  {shares}  blasts {number(row['blast_pct']):>4}% {interval:11}"
