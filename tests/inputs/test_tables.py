import csv
import datetime
import io

import openpyxl
import pandas as pd
import pytest
from drawing import write_cells
from hypothesis import given
from hypothesis import strategies as st

from smearflow.errors import InputError
from smearflow.inputs import labels, tables

NAMES = st.text("07aé ;,\"'NA-", min_size=1, max_size=8).map(str.strip).filter(bool)


@given(
    st.lists(NAMES, min_size=1, max_size=4),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from([[], [["Samples of May"], []], [["sep=;"]]]),
    st.sampled_from([["path", "sample"], ["PATH ", " Sample"], ["File name", "Sample ID"]]),
)
def test_a_table_reads_alike_however_it_was_saved(tmp_path_factory, names, delimiter, encoding, newline, title, header):
    text = io.StringIO()
    rows = [*title, [*header, ""], *(row for name in names for row in ([r"día 1\a.jpg", name, ""], ["", "", ""]))]
    csv.writer(text, delimiter=delimiter, lineterminator=newline).writerows(rows)
    path = tmp_path_factory.mktemp("table") / "sheet.csv"
    path.write_bytes(text.getvalue().encode(encoding))
    assert tables.read_table(str(path), ["sample"]).to_dict("list") == {
        "path": ["día 1/a.jpg"] * len(names),
        "sample": names,
    }


def test_an_excel_workbook_reads_like_a_csv(tmp_path):
    pd.DataFrame({"Sample": ["007", 8], "Path": ["a", "b"]}).to_excel(tmp_path / "sheet.xlsx", index=False)
    assert tables.read_table(str(tmp_path / "sheet.xlsx"), ["sample"])["sample"].tolist() == ["007", "8"]


def test_a_table_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MOST_ROWS", 10)
    (tmp_path / "long.csv").write_text("sample\n" + "a\n" * 11)
    with pytest.raises(InputError, match="limit of 10 rows"):
        tables.read_table(str(tmp_path / "long.csv"), ["sample"])


def test_class_folders_give_labels_and_their_subfolders_samples(tmp_path):
    write_cells(tmp_path / "Band Neutrophils" / "p1", ["band_neutrophil"])
    write_cells(tmp_path / "Lymphoblast", ["blast"])
    assert labels.read([tmp_path])[["label", "sample"]].to_numpy().tolist() == [
        ["band_neutrophil", "p1"],
        ["lymphoblast", ""],
    ]


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ("cells\\0.JPG,blast,train\ngone.jpg,blast,val", "row 3: it names the file 'gone.jpg', which is missing"),
        ("cells/0.jpg,,train", "row 2: cells/0.jpg has no label"),
        ("cells/0.jpg,blast,dev", "split 'dev'"),
        ("cells/0.jpg,blast,\ncells/0.jpg,monocyte,", "both blast and monocyte"),
        ('cells/0.jpg,"blast,train\ncells/0.jpg,blast,train', "quotation mark"),
        ("cells/0.jpg,blast,train,oops", "more values than the header"),
    ],
)
def test_a_faulty_label_table_is_named_by_row(tmp_path, rows, words):
    write_cells(tmp_path / "cells", ["blast"])
    (tmp_path / "labels.csv").write_text(f"path,label,split\n{rows}\n")
    with pytest.raises(InputError, match=words):
        labels.read([tmp_path / "labels.csv"])


def test_split_folders_and_an_analysers_export_are_not_taken_for_classes(tmp_path):
    write_cells(tmp_path / "Train" / "p1" / "Blasts", ["blast"])
    write_cells(tmp_path / "val" / "p2" / "monocyte", ["monocyte"])
    assert labels.read([tmp_path])[["label", "sample", "split"]].to_numpy().tolist() == [
        ["blast", "p1", "train"],
        ["monocyte", "p2", "test"],
    ]


@given(
    st.lists(st.integers(0, 99_999), min_size=1, max_size=4),
    st.sampled_from([".", ","]),
    st.sampled_from(["", " ", "\u202f", "'", "other"]),
    st.sampled_from(["", "%", "\xa0%"]),
)
def test_numbers_read_alike_however_they_were_written(hundredths, mark, thousands, percent):
    thousands = thousands.replace("other", "," if mark == "." else ".")
    values = [number * 7 / 100 for number in hundredths]
    written = [f"{value:_.2f}".replace(".", mark).replace("_", thousands) + percent for value in values]
    table = tables.read_table(pd.DataFrame({"wbc": written}), ["wbc"])
    assert tables.numbers(table, "wbc", "sheet").tolist() == pytest.approx(values)
    assert tables.is_percent(table, "wbc") == bool(percent)


@pytest.mark.parametrize(("other", "value"), [("0,5", 1.234), ("0.5", 1234), ("5", None)])
def test_a_number_of_two_meanings_follows_the_rest_of_the_table_or_is_refused(tmp_path, other, value):
    (tmp_path / "a.csv").write_text(f"Counts of May\nsample;wbc;age\na;1,234;{other}\n")
    table = tables.read_table(str(tmp_path / "a.csv"), ["sample"])
    if value:
        assert tables.numbers(table, "wbc", "a.csv").tolist() == [value]
    else:
        with pytest.raises(InputError, match=r"row 3: '1,234' for wbc could be 1234 or 1\.234"):
            tables.numbers(table, "wbc", "a.csv")


def test_a_workbooks_cells_read_as_they_are_shown(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet()
    sheet.append(["Sample", "Blasts", "Date"])
    sheet.append([7, 0.125, datetime.date(2026, 2, 1)])
    sheet["A2"].number_format, sheet["B2"].number_format = "000", "0.0%"
    book.save(tmp_path / "a.xlsx")
    assert tables.read_table(str(tmp_path / "a.xlsx"), ["sample"]).to_numpy().tolist() == [
        ["007", "12.5%", "2026-02-01"]
    ]
