"""Random histories of a folder tree, against the true patient of each picture."""

import random
from collections import defaultdict
from functools import cache
from itertools import count

import pandas as pd
import pytest
from filing import Filing, picture

from smearflow.images.files import content_hash
from smearflow.inputs import grouping, identity
from smearflow.inputs.lineage import File, Lineage, StoredFile

CALIBRATION = 0


class Tree:
    """`files` has each path's picture, as a number. After each change it yields the paths that are half written."""

    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), count(1)
        self.files, self.patient_of, self.latest = {}, {}, {}
        self.may_be_split = set()

    def _in(self, folder):
        return sorted(path for path in self.files if path.startswith(f"{folder}/") and self.files[path] != CALIBRATION)

    def _own(self, folder):
        return [path for path in self._in(folder) if self.patient_of[self.files[path]] == self.latest[folder]]

    def _write(self, paths, patient):
        """As a camera or a copier does: all at once, or with looks in between."""
        step = self.random.choice([1, 2, len(paths), len(paths)])
        for start in range(0, len(paths), step):
            for path in paths[start : start + step]:
                self.files[path] = next(self.numbers)
                self.patient_of[self.files[path]] = patient
            if self.random.random() < 0.3:
                yield self.random.sample(paths[start : start + step], 1)
            if self.random.random() < 0.5:
                yield []

    def _new_names(self, folder, most):
        return [f"{folder}/{next(self.numbers)}.jpg" for _ in range(self.random.randint(1, most))]

    def _admit(self, folder, paths):
        self.latest[folder] = next(self.numbers)
        yield from self._write(paths, self.latest[folder])

    def new(self, _):
        folder = f"in/f{next(self.numbers)}"
        if self.random.random() < 0.4:
            self.files[f"{folder}/calibration.jpg"] = CALIBRATION
        yield from self._admit(folder, [f"{folder}/{n}.jpg" for n in range(self.random.randint(2, 8))])

    def overwrite(self, folder):
        own, more = self._own(folder), [path for path in self._in(folder) if path not in self._own(folder)]
        paths = [*own, *more, *self._new_names(folder, 3)]
        yield from self._admit(folder, paths[: self.random.randint(1, len(paths))])

    def refill(self, folder):
        for path in self._in(folder):
            del self.files[path]
        if self.random.random() < 0.5:
            yield []
        yield from self._admit(folder, self._new_names(folder, 6))

    def add(self, folder):
        yield from self._write(self._new_names(folder, 3), self.latest[folder])

    def _duplicate(self, folder):
        target = f"in/f{next(self.numbers)}"
        self.files |= {target + p.removeprefix(folder): n for p, n in self.files.items() if p.startswith(f"{folder}/")}
        return target

    def copy(self, folder):
        self.may_be_split |= {self.patient_of[self.files[path]] for path in self._in(folder)}
        self._duplicate(folder)
        yield []

    def move(self, folder):
        target = self._duplicate(folder)
        self.latest[target] = self.latest[folder]
        yield from self.delete(folder)

    def delete(self, folder):
        self.files = {path: n for path, n in self.files.items() if not path.startswith(f"{folder}/")}
        del self.latest[folder]
        yield []

    def delete_one(self, folder):
        if len(own := self._own(folder)) > 1:
            self.may_be_split.add(self.latest[folder])
            del self.files[self.random.choice(own)]
        yield []

    def rename_one(self, folder):
        self.files[self._new_names(folder, 1)[0]] = self.files.pop(self.random.choice(self._in(folder)))
        yield []

    def history(self, length):
        changes = [self.new, self.overwrite, self.refill, self.add, self.copy, self.move, self.delete]
        changes += [self.overwrite, self.delete_one, self.rename_one]
        for _ in range(length):
            change = self.random.choice(changes) if self.latest else self.new
            self.told = change.__name__
            yield from change(self.random.choice(sorted(self.latest) or [None]))
            yield []


@cache
def table_of(count):
    return pd.DataFrame({"root": ["/in"] * count, "patient_key": ""})


class InMemory:
    """The rules alone, with a dictionary for an index."""

    def __init__(self):
        self.rows, self.samples = {}, {}

    def look(self, tree, waiting):
        files = [
            File(f"/{path}", None, None, waiting=True) if path in waiting else File(f"/{path}", str(number))
            for path, number in sorted(tree.files.items())
        ]
        stored = [
            StoredFile(key, path, 0, 0, content, "ok" if content else "pending", "", None, None, None)
            for (key, path), content in self.rows.items()
        ]
        lineage = Lineage(files, stored, still_holds=lambda _: False)
        lineage.trace()
        groups = grouping.group(table_of(len(files)), lineage, grouping.Rules(), self.samples)
        assigned = identity.assign(lineage, groups.groups, {}, self.samples, {key for key, _ in self.rows})
        for row in assigned.gone:
            del self.rows[row.sample_id, row.path]
        for file, key in assigned.sample_ids.items():
            self.rows[key, file.path] = file.content_hash or self.rows.get((key, file.path))
        self.samples |= assigned.samples
        return [(key, content and int(content)) for (key, _), content in sorted(self.rows.items())]


class OnDisk:
    def __init__(self, folder):
        self.folder, self.filing, self.written, self.numbers = folder, Filing(folder / "store"), {}, {}

    def look(self, tree, waiting):
        for path in self.written.keys() - tree.files.keys():
            (self.folder / path).unlink()
        for path, number in tree.files.items() - self.written.items():
            (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / path).write_bytes(picture(number))
            self.numbers[content_hash(picture(number))] = number
        self.written = dict(tree.files)
        rows = self.filing.run(self.folder / "in", waiting=[self.folder / path for path in waiting], inbox=True).rows
        return [
            (key, self.numbers.get(content)) for key, content in zip(rows.sample_id, rows.content_hash, strict=True)
        ]


def play(seed, length, store):
    tree, seen, last = Tree(seed), set(), None
    for waiting in tree.history(length):
        if last == (last := (dict(tree.files), waiting)):
            continue
        rows, patients, samples = store.look(tree, waiting), defaultdict(set), defaultdict(set)
        for key, number in rows:
            if number:
                patients[key].add(tree.patient_of[number])
                samples[tree.patient_of[number]].add(key)
        where = f"seed {seed}, at {tree.told}"
        held = {number for _, number in rows}
        assert all(len(own) == 1 for own in patients.values()), f"two patients were merged: {where}"
        assert seen <= held, f"a result was lost: {where}"
        seen = held - {None}
        if not waiting:
            assert set(tree.files.values()) <= held and None not in held, f"a file was not taken: {where}"
            split = {patient for patient, own in samples.items() if len(own) > 1}
            assert split <= tree.may_be_split, f"a patient was split for no reason: {where}"
    assert store.look(tree, []) == rows, f"a second look changed something: seed {seed}"


def test_no_history_merges_or_erases_a_patient():
    for seed in range(100):
        play(seed, 12, InMemory())


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.thorough) for seed in range(1, 20))])
def test_nor_does_one_in_real_folders_and_a_real_index(seed, tmp_path):
    play(seed, 6, OnDisk(tmp_path))
