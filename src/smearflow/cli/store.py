"""The commands that look after a store."""

import json
import os
import re
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option, Typer

from smearflow.cli import options as o

if TYPE_CHECKING:
    from smearflow.maintenance.removal import Removal

commands = Typer()

_WAITING = {
    "images_pending": "images or regions that are not analysed yet. Run `smearflow analyze` again.",
    "samples_to_review": "samples with cells to review. Run `smearflow review`.",
    "samples_to_reprocess": "samples that an earlier classifier analysed. Run `smearflow reprocess`.",
    "reports": "reports that are not up to date. Any run, such as `smearflow reprocess`, writes them.",
    "removals": "removals that were stopped. Run `smearflow remove` again.",
}


def _say(lines: list[str]) -> None:
    """A file's name must not steer the terminal."""
    print("\n".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", "?", line) for line in lines))


def _status_lines(found: dict[str, Any]) -> list[str]:
    verdicts = ", ".join(f"{count:,} {verdict}" for verdict, count in found["screen"].items())
    lines = [
        f"Store    {found['store']} (format {found['format']})",
        f"Samples  {found['samples']:,}: {verdicts}; {found['samples_signed']:,} signed; "
        f"{found['samples_with_warnings']:,} with warnings",
        f"Images   {found['images']:,} analysed, {found['files_refused']:,} refused, "
        f"{found['files_loose']:,} in no sample",
        f"Cells    {found['cells_counted']:,} counted, {found['cells_corrected']:,} reviewed",
    ]
    lines += [
        f"Model    {model['name']} ({model['version']}), samples: {model['samples']:,}" for model in found["models"]
    ]
    waiting = [f"Waiting  {found['waiting'][key]:,} {text}" for key, text in _WAITING.items() if found["waiting"][key]]
    lines += waiting or ["Waiting  nothing"]
    if found["private"] is False:
        lines.append("Other accounts can enter this store. Run `chmod 700` on it, unless you mean to share it.")
    return lines


@commands.command()
def status(store: o.Store, as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False) -> None:
    """Say what a store holds, what waits, and which models made it."""
    from smearflow.maintenance import overview

    found = overview.status(store)
    _say([json.dumps(found)] if as_json else _status_lines(found))


def _removal_lines(removal: Removal) -> list[str]:
    lines = ["This goes for good, with its crops, masks, measurements, reports and training examples:"]
    lines += [f"  sample {name} (files: {count:,})" for name, count in removal.samples.items()]
    lines += [f"  file {path}" for path in removal.files]
    if removal.n_actions:
        lines.append(f"  corrections, comments and signatures: {removal.n_actions:,}")
    if removal.kept_elsewhere:
        lines.append(f"Pictures that another sample also has, and keeps: {removal.kept_elsewhere:,}.")
    if removal.models:
        lines.append(f"These models learnt from it, and stay until you train them again: {', '.join(removal.models)}.")
    return lines


def _agrees() -> bool:
    try:
        return input("Remove it? [y/N] ").strip().casefold() in ("y", "yes")
    except EOFError:
        return False


@commands.command()
def remove(
    store: o.Store,
    sample: Annotated[list[str] | None, Option(metavar="NAME", help="A sample. May be repeated.")] = None,
    patient: Annotated[list[str] | None, Option(metavar="ID", help="All samples of a sheet's patient.")] = None,
    file: Annotated[list[str] | None, Option(metavar="PATH", help="An image, or all in a folder.")] = None,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask.")] = False,
) -> None:
    """Take samples, patients or files out of a store for good. The input files are not touched."""
    from smearflow.maintenance import removal

    def confirm(going: Removal) -> bool:
        _say(_removal_lines(going))
        return yes or _agrees()

    if removal.remove(store, samples=sample or (), patients=patient or (), files=file or (), confirm=confirm) is None:
        _say(["Nothing was removed. Answer yes, or give --yes."])
        raise Exit(2)
    _say(["Removed. Earlier backups and exports still hold it, and so do the input files."])


@commands.command()
def backup(file: Annotated[str, Argument(metavar="FILE", help="The ZIP file to write.")], store: o.Store) -> None:
    """Write all of a store that cannot be recomputed to one file. A run may be going on."""
    from smearflow.maintenance import backups

    written = backups.backup(file, store)
    _say([f"Wrote {written} ({written.stat().st_size / 1e6:,.1f} MB). It holds patients' data, and is not encrypted."])
    if os.environ.get("MLFLOW_TRACKING_URI"):
        _say(["The runs and the registry at MLFLOW_TRACKING_URI are not in it. Back that server up too."])


@commands.command()
def restore(file: Annotated[str, Argument(metavar="FILE", help="What `backup` wrote.")], store: o.Store) -> None:
    """Make a new store from a backup."""
    from smearflow.maintenance import backups

    restored = backups.restore(file, store)
    _say([f"Restored to {restored.directory.location}. Samples: {len(restored.catalogue()):,}."])
