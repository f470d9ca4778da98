"""File pictures under their samples as a run does, with the real planner and index, but analyse none.

The pictures are tiny, and only have to differ.
"""

import io

import numpy as np
from PIL import Image

from smearflow.differential import copies
from smearflow.errors import ImageError
from smearflow.inputs import discovery
from smearflow.pipeline import plan
from smearflow.pipeline.recipe import Recipe
from smearflow.pipeline.setup import Setup
from smearflow.storage import schemas, sources
from smearflow.storage.catalogue import Catalogue
from smearflow.storage.directory import open_directory
from smearflow.storage.index import Index, to_table
from smearflow.storage.snapshot import Snapshot


def picture(seed, form="JPEG"):
    coarse = np.random.default_rng(seed).integers(40, 220, (6, 6, 3), np.uint8)
    Image.fromarray(coarse).resize((48, 48), Image.Resampling.BICUBIC).save(content := io.BytesIO(), form, quality=95)
    return content.getvalue()


def write(folder, seeds, name="{n}.jpg", start=0):
    """A picture for each seed, numbered from `start`."""
    folder.mkdir(parents=True, exist_ok=True)
    for n, seed in enumerate(seeds, start):
        (folder / name.format(n=n)).write_bytes(picture(seed, "BMP" if name.endswith("bmp") else "JPEG"))
    return folder


def tag(path):
    content = path.read_bytes()
    path.write_bytes(content[:2] + b"\xff\xfe\x00\x06seen" + content[2:])


def _finished(row):
    try:
        rgb = sources.picture_of(row).rgb
    except ImageError as error:
        return {"state": schemas.REFUSED, "reason": str(error)}
    found = {"state": schemas.OK, "problem": "", "thumbprint": copies.thumbprint(rgb), "n_cells": 0}
    return found | dict(zip(("height", "width"), rgb.shape, strict=False)) | dict.fromkeys(schemas.BATCHES, "0-none")


class Filing:
    def __init__(self, location):
        self.directory = open_directory(location, create=True)

    def _carry_out(self, todo):
        todo.begin(index := Index(self.directory))
        rows = todo.rows[todo.rows.todo]
        done = [row | _finished(row) for row in to_table(rows).to_pylist()]
        index.append(to_table(rows).from_pylist(done, schemas.INDEX), todo.after_ns)
        self.plan, self.analysed = todo, len(done)
        return self

    def run(self, *inputs, waiting=(), inbox=False, **options):
        recipe, files = Recipe(**options), discovery.find(inputs, may_be_empty=inbox)
        files["waiting"] = files.path.isin(list(map(str, waiting)))
        rules = recipe.rules(inbox=inbox)
        return self._carry_out(plan.for_inputs(self.directory, files, rules, recipe, Setup(self.directory)))

    def regroup(self, only=None, **options):
        recipe = Recipe(**options)
        return self._carry_out(plan.for_stored(self.directory, only, recipe.rules(), recipe, Setup(self.directory)))

    @property
    def rows(self):
        return Snapshot.take(self.directory).rows

    def counts(self, status=schemas.OK):
        rows = self.rows
        return rows[rows.status == status]["sample"].value_counts().to_dict()

    @property
    def warnings(self):
        return Catalogue.read(self.directory).samples.set_index("sample").warnings.to_dict()

    @property
    def attributes(self):
        catalogue = Catalogue.read(self.directory)
        return {catalogue.samples["sample"][key]: said for key, said in catalogue.attributes.items()}
