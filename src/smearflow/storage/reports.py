"""Where the reports lie, and which state of each sample they show.

The index page is its own record: each sample has one line in it, which names the revision that the line and the
sample's page show. Changing one sample therefore renders one line, and no second file can fall out of step.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from html import escape
from typing import NamedTuple

from smearflow.storage.directory import StoreDirectory

FOLDER = "reports"
INDEX = f"{FOLDER}/index.html"
_PATIENT_PREFIX = "patient-"
_ROWS_START, _ROWS_END = "<!--rows-->\n", "<!--/rows-->"
_TOTALS = re.compile(r'(?<=<h1 id="totals">)[^<]*')
_RESULT = "<!--result-->"  # in a row, parts who the sample is from what was found
_ROW = '<tr data-sample="{}" data-revision="{}" data-patient="{}" data-screen="{}" data-order="{}">'
_WITHDRAWN = "withdrawn"
_WITHDRAWN_TEXT = (
    "Being updated: the results have changed. If no analysis or review is running, "
    "run smearflow reprocess with this store."
)
_WITHDRAWN_PAGE = (
    '<!doctype html>\n<html lang="en"><meta charset="utf-8">'
    '<meta name="viewport" content="width=device-width, initial-scale=1"><title>Being updated · smearflow</title>'
    f'<body style="font: 16px system-ui, sans-serif; margin: 2em"><p>{_WITHDRAWN_TEXT}</p>'
    '<p><a href="index.html">All samples</a></p></body></html>\n'
)


class Row(NamedTuple):
    """One sample's line of the index page, and the attributes that it begins with."""

    sample_id: str
    revision: str  # empty once withdrawn
    patient_page: str  # a file name, or empty
    screen: str
    order: str  # rows are sorted by this text
    line: bytes  # never decoded whole, which would take most of a correction's time in a large store

    @classmethod
    def parse(cls, line: bytes) -> Row:
        """Read a line's attributes. Raises ValueError if it is no row."""
        _, sample_id, _, revision, _, patient, _, screen, _, order = line[: line.index(b'">')].decode().split('"')
        return cls(sample_id, revision, patient, screen, order, line)


def new_row(
    sample_id: str, revision: int | str, patient_page: str, screen: str, order: str, who: str, result: str
) -> Row:
    """Make a line of the index.

    Parameters
    ----------
    sample_id, revision, patient_page, screen, order
        As the fields of `Row`.
    who, result : str
        HTML table cells: those that name the sample, and those that go when it is withdrawn.
    """
    line = _ROW.format(sample_id, revision, patient_page, screen, escape(order)) + f"{who}{_RESULT}{result}</tr>"
    return Row.parse(line.replace("\n", " ").encode())


@dataclass
class IndexPage:
    """The index as its rows, by `sample_id`, and the HTML `frame` around them."""

    frame: str = _WITHDRAWN_PAGE
    rows: dict[str, Row] = field(default_factory=dict)

    @classmethod
    def read(cls, directory: StoreDirectory) -> IndexPage:
        """Read a store's index. One that is missing, damaged or of an earlier release has no rows."""
        try:
            content = (directory.root / INDEX).read_bytes()
            start, end = content.index(_ROWS_START.encode()) + len(_ROWS_START), content.rindex(_ROWS_END.encode())
            rows = [Row.parse(line) for line in content[start:end].split(b"\n") if line]
            frame = (content[:start] + content[end:]).decode()
        except FileNotFoundError, ValueError:
            return cls()
        return cls(_TOTALS.sub("", frame), {row.sample_id: row for row in rows})

    def write(self, directory: StoreDirectory) -> None:
        """Replace the store's index."""
        head, start, tail = _TOTALS.sub(self._totals(), self.frame).partition(_ROWS_START)
        lines = [row.line for row in sorted(self.rows.values(), key=lambda row: row.order)]
        content = b"\n".join([(head + start).removesuffix("\n").encode(), *lines, tail.encode()])
        directory.put(INDEX, content, durable=False)

    def _totals(self) -> str:
        screens = Counter(row.screen for row in self.rows.values())
        parts = ["1 sample" if len(self.rows) == 1 else f"{len(self.rows):,} samples"]
        for screen, words in (("flagged", "flagged"), ("inconclusive", "inconclusive"), (_WITHDRAWN, "being updated")):
            if screens[screen]:
                parts.append(f"{screens[screen]:,} {words}")
        return ", ".join(parts)


def sample_page(sample_id: str) -> str:
    """The file name of a sample's page, in the reports folder."""
    return f"{sample_id}.html"


def patient_page(patient: str) -> str:
    """The file name of a patient's page, in the reports folder.

    Examples
    --------
    >>> patient_page("P7") == patient_page("p7")
    False
    """
    return f"{_PATIENT_PREFIX}{hashlib.sha256(patient.encode()).hexdigest()[:20]}.html"


def pages(directory: StoreDirectory) -> set[str]:
    """The file names of the samples' and patients' pages that exist."""
    ours = re.compile(rf"({_PATIENT_PREFIX})?[0-9a-f]{{12}}[\w-]*\.html|revisions\.json")  # the latter is format 1's
    return set(filter(ours.fullmatch, directory.names(FOLDER)))


def put_page(directory: StoreDirectory, name: str, html: str) -> None:
    """Write the page with the file name `name`."""
    directory.put(f"{FOLDER}/{name}", html.encode(), durable=False)


def remove_page(directory: StoreDirectory, name: str) -> None:
    """Delete the page with the file name `name`, if it exists."""
    directory.remove(f"{FOLDER}/{name}")


def _pages_of(index: IndexPage, sample_ids: list[str]) -> list[str]:
    patients = {index.rows[key].patient_page for key in sample_ids if key in index.rows}
    return [*(patients - {""}), *map(sample_page, sample_ids)]


def _shows_a_verdict(directory: StoreDirectory, name: str) -> bool:
    try:
        return (directory.root / FOLDER / name).stat().st_size != len(_WITHDRAWN_PAGE.encode())
    except FileNotFoundError:
        return False


def _withdrawn(row: Row) -> Row:
    who = row.line.decode().partition('">')[2].partition(_RESULT)[0]
    result = f'<td colspan="6" class="soft">{_WITHDRAWN_TEXT}</td>'
    return new_row(row.sample_id, "", row.patient_page, _WITHDRAWN, "", who, result)


def withdraw(directory: StoreDirectory, sample_ids: Iterable[str] | None = None) -> None:
    """Take verdicts out of the reports, before a write that may change them.

    A run that is stopped then leaves no page with a verdict that the store no longer holds. Publishing puts them back.

    Parameters
    ----------
    directory : StoreDirectory
    sample_ids : iterable of str, optional
        All samples if left out.
    """
    # A sample's own page is withdrawn last and published first, so it tells whether anything is left to do.
    if sample_ids is None:
        names = [name for name in pages(directory) if name.endswith(".html") and not name.startswith(_PATIENT_PREFIX)]
        sample_ids = [name.removesuffix(".html") for name in names]
    chosen = [key for key in sample_ids if _shows_a_verdict(directory, sample_page(key))]
    if not chosen:
        return
    index = IndexPage.read(directory)
    index.rows.update({key: _withdrawn(index.rows[key]) for key in chosen if key in index.rows})
    index.write(directory)
    for name in _pages_of(index, chosen):
        put_page(directory, name, _WITHDRAWN_PAGE)


def forget(directory: StoreDirectory, sample_ids: Iterable[str]) -> None:
    """Delete some samples' pages, their patients' pages and their lines of the index.

    Parameters
    ----------
    directory : StoreDirectory
    sample_ids : iterable of str
    """
    index, chosen = IndexPage.read(directory), list(sample_ids)
    for name in _pages_of(index, chosen):
        remove_page(directory, name)
    if (directory.root / INDEX).exists():
        for key in chosen:
            index.rows.pop(key, None)
        index.write(directory)
