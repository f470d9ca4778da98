"""What folders' names say: which only sort one patient's cells by type, and what a sample should be called."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable

from smearflow.cell_types import ANALYSER_CODES, names_a_type, spelling, type_named

_LEAST_CODES = 4
_ORDER, _COUNT = r"^\d{1,2}[\W_]+", r"\s*[(\[]\s*(n\s*=\s*)?\d+[^)\]]*[)\]]$"
_COUNT_WITHOUT_BRACKETS = r"[\W_]+(n\s*=\s*)?\d{1,3}$"
# The Greek and Latin roots that European languages share, and the words for what is left over.
_TYPE_WORD = re.compile(
    r"(pro|meta)?(l[yi]m(ph|f)o|linfo|mono|m[yi]elo|granulo|t?h?rombo|plasmo)([czs][yi]t|blast)\w*"
    r"|(neutro|eosino|eozino|ba[sz]o)(ph|f)\w+|(er[yi]th?ro|normo)?blast(s|e|es|en|i|o|os|y)?"
    r"|others?|unknown|abnormal|atypical|immature|debris|rbcs?"
)
_SAYS_NO_PATIENT = re.compile(
    r"(\d+x|x\d+)(_oil)?|\d{4}_\d\d?_\d\d?|\d\d?_\d\d?_\d{4}|(slide|smear|film)_?\d{1,2}|images?|dcim|jpe?g|tiff?"
)


def parent(path: str) -> str:
    """The folder that holds a path.

    Parameters
    ----------
    path : str
        A path or URL with forward slashes, and none at its end.

    Returns
    -------
    str

    Examples
    --------
    >>> parent("s3://lab/p7/1.jpg")
    's3://lab/p7'
    """
    return path.rpartition("/")[0]


def last_name(path: str) -> str:
    """A path's own name.

    Parameters
    ----------
    path : str
        A path or URL with forward slashes, and none at its end.

    Returns
    -------
    str

    Examples
    --------
    >>> last_name("s3://lab/p7/1.jpg")
    '1.jpg'
    """
    return path.rpartition("/")[2]


def _bare(name: str) -> str:
    """Without accents, a place in an order, and a count of cells."""
    name = re.sub(_COUNT_WITHOUT_BRACKETS, "", re.sub(_COUNT, "", re.sub(_ORDER, "", name)))
    return spelling("".join(c for c in unicodedata.normalize("NFD", name) if not unicodedata.combining(c)))


def _is_type(bare: str) -> bool:
    return names_a_type(bare) or bool(_TYPE_WORD.fullmatch(bare))


def _type_folders(names: Collection[str], with_subfolders: Collection[str]) -> list[str]:
    """Of the folders that lie side by side, those that sort the cells of the sample above them."""
    bare = {name: _bare(name) for name in names}
    certain = [name for name in names if names_a_type(re.sub(_COUNT, "", name))]
    types = {type_named(word) or word for word in bare.values() if _is_type(word)}
    codes = [name for name in names if bare[name] in ANALYSER_CODES]
    # Short codes could be initials, and one type with different numbers could be different patients.
    if len(types) < 2 and len(codes) < _LEAST_CODES:
        return certain
    typed = [name for name in names if _is_type(bare[name]) or any(map(_is_type, bare[name].split("_")))]
    typed = [name for name in typed if not re.search(r"\d", bare[name])] + codes
    if 2 * len(typed) <= len(names):
        return certain
    like_a_patient = [name for name in names if re.search(r"\d", name) or name in with_subfolders]
    return [name for name in names if name in typed or name not in like_a_patient]


def sample_folders(folders: Iterable[str], joined_before: Collection[str] = ()) -> dict[str, str]:
    """The sample's folder for each folder that holds images: itself, or its parent if it is one of several types.

    The siblings decide. Where most of them are named for cell types, so are the rest, unless they look like patients'.

    Parameters
    ----------
    folders : iterable of str
    joined_before : collection of str
        Folders that the store already has as parts of their parents.

    Returns
    -------
    dict
        By each of `folders`.

    Examples
    --------
    >>> set(sample_folders(["/P7/Lymphocyte", "/P7/01_Blast", "/P7/Blasts (25)", "/P7/Odd"]).values())
    {'/P7'}
    >>> sample_folders(["/ward/01_Blast", "/ward/02_Blast"])
    {'/ward/01_Blast': '/ward/01_Blast', '/ward/02_Blast': '/ward/02_Blast'}
    """
    holding = dict.fromkeys(folders)
    children, with_subfolders = defaultdict(set), defaultdict(set)
    for folder in (*holding, *joined_before):
        children[parent(folder)].add(last_name(folder))
        with_subfolders[parent(parent(folder))].add(last_name(parent(folder)))
    joined = set(joined_before)
    for above, names in children.items():
        joined |= {f"{above}/{name}" for name in _type_folders(names, with_subfolders[above])}
    return {folder: parent(folder) if folder in joined else folder for folder in holding}


def sample_name(place: str, root: str) -> str:
    """A sample's path from the input, with the folders above if that is only a date, a magnification or the like.

    Parameters
    ----------
    place : str
        The sample's folder, or a slide's path without its suffix.
    root : str
        The input under which it was found.

    Returns
    -------
    str
        With forward slashes, and without `.zip`.

    Examples
    --------
    >>> sample_name("/in/P1/left", "/in"), sample_name("/in/P2/100x", "/in/P2/100x")
    ('P1/left', 'P2/100x')
    """
    above = [part for part in place.partition("://")[2 if "://" in place else 0].split("/") if part]
    depth = place.removeprefix(root).count("/") if place.startswith(f"{root}/") and root else 1
    while depth < len(above) and all(_SAYS_NO_PATIENT.fullmatch(spelling(part)) for part in above[-depth:]):
        depth += 1
    return "/".join(re.sub(r"(?i)(?<=.)\.zip$", "", part) for part in above[-depth:])
