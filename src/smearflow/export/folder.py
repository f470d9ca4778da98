"""The folder that an export goes to: which file belongs to which sample, and what a later export replaces."""

import re
import shutil
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from smearflow.errors import InputError
from smearflow.storage.directory import EXPORT_MARKER

_ANONYMOUS = "# anonymous"
_MOST_NAME_BYTES = 120
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


def safe_name(name: str) -> str:
    """Make a file name that Windows, macOS and Linux all take.

    Parameters
    ----------
    name : str
        Any text. Letters and digits of every script are kept.

    Returns
    -------
    str
        Never empty, and of about 60 characters at most. Two names may give the same one.

    Examples
    --------
    >>> safe_name("day 1/Müller"), safe_name("../x"), safe_name("NUL")
    ('day_1_Müller', '_x', '_NUL')
    """
    letters = unicodedata.normalize("NFC", name)
    kept = "".join(c if unicodedata.category(c)[0] in "LMN" or c in "_.()-" else " " for c in letters)
    short = re.sub(" +", "_", kept).strip(".")[:60].encode()[:_MOST_NAME_BYTES].decode(errors="ignore").rstrip(".")
    if not short or _WINDOWS_DEVICE.match(short):
        return f"_{short}"
    return short


class ExportFolder:
    """A new or empty folder, or that of an earlier export.

    Its hidden marker file lists each file written with the sample that it belongs to.

    Parameters
    ----------
    path : Path
    anonymous : bool
        Anonymous and named exports never share a folder, since the folder is what gets passed on.
    """

    def __init__(self, path: Path, *, anonymous: bool) -> None:
        self.path, self._marker, self._anonymous = path, path / EXPORT_MARKER, anonymous
        lines = self._marker.read_text(encoding="utf-8").splitlines() if self._marker.exists() else []
        if path.exists() and (not path.is_dir() or any(child != self._marker for child in path.iterdir())):
            if not self._marker.exists():
                raise InputError(f"{path} holds something other than an export. Name a new or empty folder.")
            if anonymous != (_ANONYMOUS in lines):
                earlier = "an export with names" if anonymous else "an anonymous export"
                raise InputError(f"{path} holds {earlier}. Name a new or empty folder.")
        entries = (line.partition("\t") for line in lines if line != _ANONYMOUS)
        self._owners = {name: owner for name, _, owner in entries}
        self._written: set[str] = set()
        self._stems: dict[str, set[str]] = defaultdict(set)
        for name, owner in self._owners.items():
            self._stems[self._stem(name)].add(owner)
        path.mkdir(parents=True, exist_ok=True)
        self._write_marker()

    @staticmethod
    def _stem(name: str) -> str:
        first, slash, _ = name.partition("/")
        return (first if slash else first.rpartition(".")[0]).casefold()

    def _write_marker(self) -> None:
        lines = [f"{name}\t{owner}\n" for name, owner in self._owners.items()]
        if self._anonymous:
            lines.insert(0, f"{_ANONYMOUS}\n")
        self._marker.write_text("".join(lines), encoding="utf-8")

    def stem_for(self, name: str, owner: str) -> str:
        """Name a sample's own file or subfolder, never as another sample's is named here, now or earlier.

        Parameters
        ----------
        name, owner : str
            The sample's name and id.
        """
        stem = safe_name(name)
        if self._stems[stem.casefold()] - {owner, ""}:
            stem = f"{stem}-{owner}"
        self._stems[stem.casefold()].add(owner)
        return stem

    def claim(self, names: Iterable[str], owner: str) -> list[Path]:
        """List files as a sample's, before they are written, and make their folders.

        Parameters
        ----------
        names : iterable of str
            Paths inside the folder, with forward slashes.
        owner : str
            The sample's id.
        """
        claimed = list(names)
        with self._marker.open("a", encoding="utf-8") as marker:
            marker.writelines(f"{name}\t{owner}\n" for name in claimed)
        self._owners.update(dict.fromkeys(claimed, owner))
        self._written.update(claimed)
        paths = [self.path / name for name in claimed]
        for parent in {path.parent for path in paths}:
            parent.mkdir(exist_ok=True)
        return paths

    def remove_earlier(self, suffix: str, owners: set[str] | None) -> None:
        """Delete what an earlier export wrote and this one did not, or one image could stand under two patients.

        Parameters
        ----------
        suffix : str
            The ending of this format's files.
        owners : set of str or None
            The samples whose files may go; None for all.
        """
        for name, owner in list(self._owners.items()):
            if name in self._written or not name.endswith(suffix) or (owners is not None and owner not in owners):
                continue
            path = self.path / name
            if path.resolve().is_relative_to(self.path.resolve()):
                if path.is_dir():
                    shutil.rmtree(path)
                path.unlink(missing_ok=True)
                if path.parent.is_dir() and not any(path.parent.iterdir()):
                    path.parent.rmdir()
            del self._owners[name]
        self._write_marker()
