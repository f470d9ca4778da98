"""The planner's coming interface over its present one. This file goes when the new planner and settling land."""

from dataclasses import dataclass

import pandas as pd

from smearflow.errors import InputError
from smearflow.pipeline import plan
from smearflow.storage.index import EXAMPLES, Index, newest_per_sample
from smearflow.storage.store import Store


@dataclass(frozen=True)
class Named(plan.Plan):
    names: pd.Series = None


def _named(made):
    return Named(**vars(made), names=newest_per_sample(made.rows).set_index("sample_id").sample_name)


def for_inputs(directory, files, rules, recipe, setup):
    if "waiting" in files:
        files = files[~files.waiting].drop(columns="waiting").reset_index(drop=True)
    known, examples = Index(directory).current(), Index(directory, EXAMPLES).current()
    return _named(plan.for_inputs(files, rules, known, examples, recipe, setup))


def for_stored(directory, only, rules, recipe, setup):
    chosen = known = Index(directory).current()
    if only:
        names = Store(directory).catalogue()["sample"]
        if unknown := set(only) - {*names, *names.index}:
            raise InputError(f"The store has no sample {sorted(unknown)[0]!r}.")
        chosen = known[known.sample_id.isin(names.index[names.isin(only) | names.index.isin(only)])]
    if rules.sheet is None and rules.sample_from is None:
        return _named(plan.for_stored(chosen, recipe, setup))
    if (rules.sample_from or "").isdecimal():
        raise InputError(
            "A folder depth counts from an input folder. Give it to `smearflow analyze`, which redoes nothing."
        )
    stored = chosen.loc[
        (chosen.region == 0) & chosen.content_hash.notna(),
        ["path", "size", "mtime_ns", "written_ns", "sample_id", "sample_origin"],
    ]
    stored = stored.rename(columns={"sample_id": "stored_id", "sample_origin": "stored_origin"})
    files = stored.sort_values("written_ns").drop_duplicates("path", keep="last").drop(columns="written_ns")
    files = files.astype({"size": int, "mtime_ns": int}).assign(root="", unreadable="").reset_index(drop=True)
    return _named(plan.for_inputs(files, rules, known, known[:0], recipe, setup))
