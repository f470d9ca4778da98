"""Compare stores by what users read from them."""

import numpy as np
import pandas as pd

import smearflow


def assert_same_results(location, other):
    a, b = smearflow.open_store(location), smearflow.open_store(other)
    for table in ("images", "cells", "samples", "features", "red_cells"):
        ours, theirs = (getattr(store, table)().drop(columns="analysed_at", errors="ignore") for store in (a, b))
        pd.testing.assert_frame_equal(ours, theirs, obj=table)
    for image_id in a.images().query("status == 'ok'").image_id[:3]:
        assert np.array_equal(a.masks(image_id), b.masks(image_id))


def batch_files(location):
    """By table, the names of its batches."""
    return {folder.name: {path.name for path in folder.iterdir()} for folder in (location / "batches").iterdir()}


def counts(location):
    """By sample, the counted cells of any type."""
    samples = smearflow.open_store(location).samples().set_index("sample")
    return samples[["n_counted", "n_erythroblast", "n_smudge", "n_platelet"]].sum(axis=1).to_dict()
