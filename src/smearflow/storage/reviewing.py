"""The methods of a store by which people correct, comment and sign."""

import getpass
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping

import pandas as pd

from smearflow.errors import InputError
from smearflow.storage import actions, editing, own_classes, placement, reviewed_cells, signoffs, withdrawal
from smearflow.storage.cells import table_with_ids
from smearflow.storage.derived import Tables
from smearflow.storage.directory import StoreDirectory
from smearflow.storage.snapshot import Snapshot

_OF_A_CELL = ["cell", "x", "y", "crop_x", "crop_y", "outline", "crop"]
_HISTORY = ["action_id", "sample_id", "kind", "cell_id", "x", "y", "value", "own_class", "who", "when", "undone"]


def white_cells(snapshot: Snapshot) -> pd.DataFrame:
    """What `editing` needs of each white cell, indexed by `cell_id`."""
    found = table_with_ids(snapshot, "outlines", _OF_A_CELL)
    images = snapshot.with_results[["image_id", "content_hash"]].drop_duplicates()
    return found.merge(images).set_index("cell_id")


def record(directory: StoreDirectory, rows: Mapping[str, list[editing.Row]], who: str, tag: str | None = None) -> str:
    """Store an action, given by `sample_id`, having first withdrawn the reports that it may make untrue."""
    who = editing.name_of(who)
    withdrawal.withdraw(directory, list(rows))
    return actions.append(directory, rows, who, tag)


class Reviewing(ABC):
    """Each method that changes something returns the id that `undo` takes. `who` defaults to the account's name."""

    directory: StoreDirectory

    @abstractmethod
    def snapshot(self, sample: str | None = None) -> Snapshot: ...

    @abstractmethod
    def snapshot_of(self, sample_ids: Collection[str]) -> Snapshot: ...

    def _record(self, rows: Mapping[str, list[editing.Row]], who: str | None) -> str:
        if not rows:
            raise InputError("Name at least one cell to correct.")
        return record(self.directory, rows, getpass.getuser() if who is None else who)

    def _change_cells[T](
        self, values: Mapping[str, T], row_of: Callable[[editing.Cell, T], editing.Row], who: str | None
    ) -> str:
        of_sample = defaultdict(list)
        for cell_id in values:
            of_sample[cell_id.partition("-")[0]].append(cell_id)
        rows = {}
        for sample_id, cell_ids in of_sample.items():
            try:
                cells = white_cells(self.snapshot(sample_id))
            except InputError as error:
                raise InputError(f"The store has no cell {cell_ids[0]!r}.") from error
            if missing := set(cell_ids).difference(cells.index):
                raise InputError(f"The store has no cell {missing.pop()!r}.")
            chosen = cells.loc[cell_ids].to_dict("index")
            rows[sample_id] = [row_of(chosen[cell_id], values[cell_id]) for cell_id in cell_ids]
        return self._record(rows, who)

    def correct(self, labels: Mapping[str, str | None], who: str | None = None) -> str:
        """Classify white cells.

        Parameters
        ----------
        labels : mapping
            By `cell_id`: a built-in type, one of `classes()`, "not_a_cell", or None to return it to unreviewed.
        who : str, optional
            The reviewer's name. Default: the account's.

        Returns
        -------
        str
            The action's id, which `undo` takes.

        Examples
        --------
        >>> cell_id = store.cells().cell_id[0]
        >>> action_id = store.correct({cell_id: "monocyte"}, who="Ada")
        >>> store.cells().label[0]
        'monocyte'
        """
        classes = self.classes()
        return self._change_cells(labels, lambda cell, name: editing.label(cell, name, classes), who)

    def set_counted(self, counted: Mapping[str, bool | None], who: str | None = None) -> str:
        """Overrule the counting rule.

        Parameters
        ----------
        counted : mapping
            By `cell_id`: True counts the cell, False marks it as a duplicate, and None leaves it to the rule.
        who : str, optional
            The reviewer's name. Default: the account's.

        Returns
        -------
        str
            The action's id, which `undo` takes.

        Examples
        --------
        >>> action_id = store.set_counted({store.cells().cell_id[0]: False}, who="Ada")
        >>> store.cells().counted.tolist()
        [False, True]
        """
        values = {True: actions.COUNTED, False: actions.DUPLICATE, None: None}
        return self._change_cells(counted, lambda cell, wish: editing.count(cell, values.get(wish, str(wish))), who)

    def remark(self, remarks: Mapping[str, str | None], who: str | None = None) -> str:
        """Remark on white cells.

        Parameters
        ----------
        remarks : mapping
            By `cell_id`: a text such as "Auer rods", which replaces the cell's earlier one, or None.
        who : str, optional
            The reviewer's name. Default: the account's.

        Returns
        -------
        str
            The action's id, which `undo` takes.

        Examples
        --------
        >>> action_id = store.remark({store.cells().cell_id[0]: "Toxic granulation"}, who="Ada")
        >>> store.history().value.iloc[-1]
        'Toxic granulation'
        """
        return self._change_cells(remarks, editing.remark, who)

    def _correct_rows(self, table: str, rows: pd.DataFrame, label: str | None, who: str | None) -> str:
        by_sample = {}
        for sample_id, own in rows.groupby(rows.image_id.str.partition("-")[0] if len(rows) else []):
            hashes = self.snapshot(str(sample_id)).with_results.groupby("image_id").content_hash.first()
            if not own.image_id.isin(hashes.index).all():
                raise InputError(f"Those are not rows of the store's {table}().")
            cells = own[["x", "y"]].assign(content_hash=own.image_id.map(hashes)).to_dict("records")
            by_sample[str(sample_id)] = [editing.red_cell_or_platelet(table, cell, label) for cell in cells]
        return self._record(by_sample, who)

    def correct_red_cells(self, rows: pd.DataFrame, shape: str | None, who: str | None = None) -> str:
        """Give red cells a shape.

        Parameters
        ----------
        rows : DataFrame
            Some rows of `red_cells()`.
        shape : str or None
            A shape, "not_a_cell", or None to return them to unreviewed.
        who : str, optional
            The reviewer's name. Default: the account's.

        Returns
        -------
        str
            The action's id, which `undo` takes.

        Examples
        --------
        >>> action_id = store.correct_red_cells(store.red_cells().head(1), "spherocyte", who="Ada")
        >>> store.red_cells().label[0]
        'spherocyte'
        """
        return self._correct_rows("red_cells", rows, shape, who)

    def correct_platelets(self, rows: pd.DataFrame, label: str | None, who: str | None = None) -> str:
        """Say what some platelets are.

        Parameters
        ----------
        rows : DataFrame
            Some rows of `platelets()`.
        label : {"platelet", "platelet_clump", "not_a_cell", None}
            None returns them to unreviewed.
        who : str, optional
            The reviewer's name. Default: the account's.

        Returns
        -------
        str
            The action's id, which `undo` takes.

        Examples
        --------
        >>> action_id = store.correct_platelets(store.platelets().head(1), "platelet_clump", who="Ada")
        >>> bool(store.platelets().in_clump[0])
        True
        """
        return self._correct_rows("platelets", rows, label, who)

    def comment(self, sample: str, text: str, who: str | None = None) -> str:
        """Replace the comment on a sample, which its reports print.

        Parameters
        ----------
        sample : str
            Its name or `sample_id`.
        text : str
            Up to 5,000 characters.
        who : str, optional
            The reviewer's name. Default: the account's.

        Returns
        -------
        str
            The action's id, which `undo` takes.

        Examples
        --------
        >>> action_id = store.comment("p7", "A thick smear.", who="Ada")
        >>> store.history().value.iloc[-1]
        'A thick smear.'
        """
        return self._record({self.snapshot(sample).rows.sample_id.iloc[0]: [editing.comment(text)]}, who)

    def sign(self, sample: str, who: str | None = None) -> str:
        """Sign a sample's present result, which `signoffs()` then keeps. It must have no cells left to review.

        Parameters
        ----------
        sample : str
            Its name or `sample_id`.
        who : str, optional
            The reviewer's name. Default: the account's.

        Returns
        -------
        str
            The action's id, which `undo` takes.

        Examples
        --------
        >>> action_id = store.sign("p7", who="Ada")
        >>> store.samples().signed_by.tolist()
        ['Ada']
        """
        snapshot = self.snapshot(sample)
        tables = Tables.of_snapshot(snapshot)
        cells, row = tables.cells.to_pandas(), tables.samples.drop(columns="revision").iloc[0]
        return self._record({row.sample_id: [editing.sign(snapshot, row, cells)]}, who)

    def _work(self, sample: str | None) -> pd.DataFrame:
        if sample is None:
            return actions.read(self.directory, actions.samples_with_work(self.directory))
        return self.snapshot(sample).work

    def undo(self, action_id: str, who: str | None = None) -> str:
        """Take back any action, however old. A signature is withdrawn only by its signer.

        Parameters
        ----------
        action_id : str
            As a method returned it, or from `history()`.
        who : str, optional
            The reviewer's name. Default: the account's.

        Returns
        -------
        str
            The id of the undoing, which can itself be undone.

        Examples
        --------
        >>> action_id = store.correct({store.cells().cell_id[1]: "blast"}, who="Ada")
        >>> _ = store.undo(action_id, who="Ada")
        >>> store.cells().label[1]
        'lymphocyte'
        """
        who = getpass.getuser() if who is None else who
        everyone = actions.samples_with_work(self.directory)
        work = actions.read(self.directory, [key for key in everyone if action_id in actions.ids(self.directory, key)])
        row = editing.undo(work, action_id, editing.name_of(who))
        in_force = work[(work.action_id == action_id) & ~work.undone]
        return self._record({sample_id: [row] for sample_id in in_force.sample_id.unique()}, who)

    def corrections(self) -> pd.DataFrame:
        """The label in force for each white cell that a person classified, with its crop.

        `cell_id` is null where the point no longer lies in a cell, or the sample no longer has the image.

        Returns
        -------
        DataFrame
            A row for each such cell, oldest first.

        Examples
        --------
        >>> _ = store.correct({store.cells().cell_id[0]: "monocyte"}, who="Ada")
        >>> store.corrections().label.tolist()
        ['monocyte']
        """
        work = self._work(None)
        snapshot = self.snapshot_of(list(work.sample_id.unique()))
        placed, key = placement.of(snapshot).rows, ["action_id", "x", "y"]
        # Work that followed its image to another sample is also still in the first one's folder.
        elsewhere = pd.MultiIndex.from_frame(work[key]).isin(pd.MultiIndex.from_frame(placed[key]))
        left = work[~elsewhere & (work.kind == actions.LABEL)].drop_duplicates(key)
        left = left.assign(image_id=left.sample_id + "-" + left.content_hash.str[:16])
        left = placement.Placement(left.assign(cell_id=pd.Series(dtype="str")), []).newest(actions.LABEL)
        held = reviewed_cells.labels(snapshot)
        left = left.assign(label=left.value, added=False).reindex(columns=held.columns).astype(held.dtypes)
        return pd.concat([held, left]).sort_values("action_id", kind="stable", ignore_index=True)

    def history(self, sample: str | None = None) -> pd.DataFrame:
        """Everything that people did, oldest first: a row for each cell of each action, undone ones included.

        Parameters
        ----------
        sample : str, optional
            A name or `sample_id`. Default: all.

        Returns
        -------
        DataFrame
            `action_id`, `sample_id`, `kind`, `cell_id`, `x` and `y` in pixels, `value`, `own_class`, `who`, `when` and
            `undone`.

        Examples
        --------
        >>> _ = store.comment("p7", "A thick smear.", who="Ada")
        >>> store.history("p7")[["kind", "who"]].iloc[-1].tolist()
        ['comment', 'Ada']
        """
        snapshot = self.snapshot(sample)
        key = ["sample_id", "action_id", "kind", "content_hash", "x", "y"]
        return snapshot.work.merge(placement.of(snapshot).rows[[*key, "cell_id"]], how="left")[_HISTORY]

    def signoffs(self, sample: str | None = None) -> pd.DataFrame:
        """Each signed result as it was, whatever has been reprocessed since.

        Parameters
        ----------
        sample : str, optional
            A name or `sample_id`. Default: all.

        Returns
        -------
        DataFrame
            `action_id`, `signed_by`, `signed_at`, the columns of `samples()`, and `cells`: a DataFrame in each row.

        Examples
        --------
        >>> _ = store.sign("p7", who="Ada")
        >>> signed = store.signoffs("p7").iloc[-1]
        >>> signed.signed_by, len(signed.cells)
        ('Ada', 2)
        """
        return signoffs.kept(self._work(sample))

    def classes(self) -> dict[str, str | None]:
        """The laboratory's own classes.

        Returns
        -------
        dict
            By name, the built-in type that each counts as, or None.

        Examples
        --------
        >>> name = store.define_class("hairy cell", counts_as="lymphocyte")
        >>> store.classes()[name]
        'lymphocyte'
        """
        return own_classes.read(self.directory)

    def define_class(self, name: str, counts_as: str | None = None) -> str:
        """Add a class of the laboratory's own.

        Parameters
        ----------
        name : str
            Such as "plasma cell".
        counts_as : str, optional
            The built-in type that the differential and the screen take it for. Default: the group `other`.

        Returns
        -------
        str
            Its name as stored, which `correct` takes.

        Examples
        --------
        >>> store.define_class("plasma cell") in store.classes()
        True
        """
        return own_classes.define(self.directory, name, counts_as)
