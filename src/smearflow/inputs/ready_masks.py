"""Masks that another tool has made: which file belongs to which image."""

import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from smearflow.errors import InputError
from smearflow.images.files import stamp
from smearflow.paths import locate

_PREFIX, _BETWEEN = "masks:", "|"


def _absolute(pattern: str | Path) -> str:
    text = str(pattern).replace("\\", "/")
    if unknown := set(re.findall(r"\{.*?\}", text)) - {"{dir}", "{folder}", "{stem}"}:
        raise InputError(f"A mask pattern may hold {{dir}}, {{folder}} and {{stem}}, but not {unknown.pop()}.")
    if "{stem}" not in text:
        if "{" in text or Path(text).is_file():
            raise InputError(f"Masks are named by a folder, or by a pattern such as 'masks/{{stem}}.png', not {text}.")
        text = f"{text.rstrip('/')}/{{stem}}.png"
    return text if text.startswith("{dir}") else locate(text)


@dataclass(frozen=True)
class MaskFiles:
    """Patterns, in which `{dir}` is an image's folder, `{folder}` that folder's name and `{stem}` the image's name.

    Examples
    --------
    >>> MaskFiles("{dir}/{stem}_cells.png", "/masks/{folder}/{stem}.tif").of("/smears/p7/12.jpg")
    ['/smears/p7/12_cells.png', '/masks/p7/12.tif']
    """

    cells: str
    nuclei: str = ""

    @classmethod
    def parse(cls, cells: str | Path, nuclei: str | Path | None) -> MaskFiles:
        """From a user's patterns. A plain folder stands for `FOLDER/{stem}.png`."""
        return cls(_absolute(cells), _absolute(nuclei) if nuclei else "")

    @classmethod
    def from_segmenter(cls, segmenter: str) -> MaskFiles | None:
        """The patterns that the index records in place of a segmenter's name, if it does."""
        return cls(*segmenter.removeprefix(_PREFIX).split(_BETWEEN)) if is_masks(segmenter) else None

    @property
    def patterns(self) -> list[str]:
        """The cells' pattern, and the nuclei's if there is one."""
        return [pattern for pattern in (self.cells, self.nuclei) if pattern]

    @property
    def segmenter(self) -> str:
        """What the index records in place of a segmenter's name."""
        return _PREFIX + _BETWEEN.join(self.patterns)

    def of(self, image: str) -> list[str]:
        """The mask files of the image at this path."""
        folder, _, name = image.rpartition("/")
        parts = {"dir": folder, "folder": folder.rpartition("/")[2], "stem": PurePosixPath(name).stem}
        return [pattern.format_map(parts) for pattern in self.patterns]

    def version(self, image: str) -> str:
        """Changes when one of the image's mask files does. Empty if one is missing."""
        try:
            return ",".join("{}@{}".format(*stamp(path)) for path in self.of(image))
        except OSError:
            return ""


def is_masks(segmenter: str) -> bool:
    """Whether a recorded segmenter stands for ready masks.

    Parameters
    ----------
    segmenter : str
        As the index's column `segmenter` has it.

    Returns
    -------
    bool

    Examples
    --------
    >>> is_masks("masks:{stem}_mask.png"), is_masks("network")
    (True, False)
    """
    return segmenter.startswith(_PREFIX) and "{stem}" in segmenter
