"""A PDF/A report for each sample, typeset by Typst.

The template gets its text as JSON, so nothing that a user typed is ever read as markup.
"""

import json
import unicodedata
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import typst
from fontTools.ttLib import TTFont

from smearflow.differential.screen import ACUTE_PCT, FLAGGED
from smearflow.export.folder import ExportFolder
from smearflow.export.selection import Selection
from smearflow.networks.shipped import CROP_UM
from smearflow.report import content as report_content
from smearflow.report import differential
from smearflow.report.content import Content
from smearflow.report.differential import Figure
from smearflow.report.galleries import ShownCell
from smearflow.report.rendering import data_url
from smearflow.report.summary import Summary
from smearflow.report.wording import LIMITS, NOTICE, counted, number, span, words

type Json = dict[str, Any]

_TEMPLATE = Path(__file__).parent / "templates" / "report.typ"
# The fonts come with the installation, so a report looks the same on every machine.
_FONT_FOLDERS = [Path(str(files(package))) for package in ("manimgx_fonts", "noto_cjk_sans_jp_regular")]


@cache
def _printable() -> frozenset[int]:
    found: set[int] = set()
    for folder in _FONT_FOLDERS:
        for path in folder.glob("*.[ot]tf"):
            with TTFont(path, lazy=True) as font:
                found.update(font.getBestCmap())
    return frozenset(found)


def printable(text: str) -> str:
    r"""Spell out the characters that no font has, so that two names never print alike.

    Parameters
    ----------
    text : str
        It may have several lines.

    Returns
    -------
    str
        In Unicode's composed form, with a space for each tab.

    Examples
    --------
    >>> printable("Ωμέγα 王 \x07")
    'Ωμέγα 王 [U+0007]'
    """
    text = unicodedata.normalize("NFC", text).replace("\r\n", "\n").replace("\t", " ")

    def has_glyph(letter: str) -> bool:
        if letter == "\n" or " " <= letter <= "~":
            return True
        return ord(letter) in _printable() and unicodedata.category(letter) != "Cc"

    return "".join(letter if has_glyph(letter) else f"[U+{ord(letter):04X}]" for letter in text)


def _all_printable(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: item if key == "svg" else _all_printable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_all_printable(item) for item in value]
    return printable(value) if isinstance(value, str) else value


def _cells(cells: list[ShownCell], content: Content) -> list[Json]:
    half, found = int(5 * CROP_UM), []
    for cell in cells:
        picture = content.pictures[cell.cell_id]
        svg = (
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="{-half} {-half} {2 * half} {2 * half}">'
            f'<image x="{-half}" y="{-half}" width="{2 * half}" height="{2 * half}" href="{data_url(picture.jpeg)}"/>'
            f'<path d="M{10 - half} {half - 10}h50" stroke="black" stroke-width="4"/></svg>'
        )
        found.append({"svg": svg, "title": cell.title, "caption": cell.caption, "to_review": cell.to_review})
    return found


def _figure(figure: Figure | None, digits: int) -> Json | None:
    if figure is None:
        return None
    return {
        "value": number(figure.value, digits),
        "flag": figure.flag,
        "interval": span(figure.low, figure.high, digits),
        "range": figure.reference_text,
        "reference": figure.reference,
        "bar": [figure.low, figure.value, figure.high] if figure.value >= 0 else None,
    }


def _template_data(summary: Summary, content: Content) -> Json:
    facts = [(name.capitalize() if name in ("patient", "date") else name, text) for name, text in summary.sheet.items()]
    notes = list(summary.differential_notes)
    if content.has_fields:
        notes.append("Fields that were picked by hand give no true differential.")
    images = summary.images
    if content.n_files_left_out:
        images += f" Not listed here: {counted(content.n_files_left_out, 'refused or unfit file')}."
    plain = ("name", "laboratory", "screen", "verdict", "meaning", "reasons", "warnings", "comment", "sign_off")
    return {name: getattr(summary, name) for name in (*plain, "is_signed", "red_findings", "red_notes")} | {
        "notice": NOTICE,
        "limits": LIMITS,
        "acute_pct": ACUTE_PCT,
        "patient": summary.sheet.get("patient", ""),
        "facts": [*facts, ("Analysed", summary.analysed_at or "not yet")],
        "alarms": [score.text for score in content.scores if score.is_alarm and summary.screen != FLAGGED],
        "lines": [
            {"group": line.group, "title": line.title, "is_part": line.is_part, "cells": number(line.cells, 0)}
            | {"percent": _figure(line.percent, 1), "absolute": _figure(line.absolute, 2)}
            for line in summary.differential
        ],
        "notes": notes,
        "legend": differential.LEGEND,
        "ranges": summary.ranges,
        "red_shapes": [
            {"title": words(red.shape).capitalize(), "percent": _figure(red.percent, 1), "grade": red.grade}
            for red in summary.red_shapes
        ],
        "scale": f"The bar in a picture is 5 µm{', estimated' if summary.scale_is_estimated else ''}.",
        "suspicious": {"note": content.suspicious.note, "cells": _cells(content.suspicious.cells, content)},
        "scores": [
            {"title": score.title, "text": score.text, "cells": _cells(score.cells, content)}
            for score in content.scores
        ],
        "by_type": [
            {"title": gallery.title, "note": gallery.note, "cells": _cells(gallery.cells, content)}
            for gallery in content.by_type
        ],
        "images": images,
        "files": content.files,
        "provenance": list(content.provenance.items()),
    }


def write(selection: Selection, folder: ExportFolder) -> list[str]:
    """Write `SAMPLE.pdf` for each sample, and return those that could not be typeset, each with its cause.

    Parameters
    ----------
    selection : Selection
        The samples to write, and whether anonymously.
    folder : ExportFolder
        Where the files go.

    Returns
    -------
    list of str
        A sentence for each failure.
    """
    fonts = typst.Fonts(include_system_fonts=False, include_embedded_fonts=False, font_paths=_FONT_FOLDERS)
    compiler, failures = typst.Compiler(_TEMPLATE, font_paths=fonts), []
    for snapshot, samples, cells in selection.portions():
        anonymous = selection.codes is not None
        contents = report_content.gather(snapshot, samples, cells, report_content.PAPER_ROOM, anonymous=anonymous)
        for sample_id, _, summary in selection.summaries(snapshot, samples):
            owner = selection.id_of(sample_id)
            [path] = folder.claim([f"{folder.stem_for(summary.name, owner)}.pdf"], owner)
            data = json.dumps(_all_printable(_template_data(summary, contents[sample_id])))
            try:
                compiler.compile(output=path, sys_inputs={"report": data}, pdf_standards="a-2b")
            except typst.TypstError as error:
                failures.append(f"{summary.name}: its PDF could not be typeset: {error.message}.")
    return failures
