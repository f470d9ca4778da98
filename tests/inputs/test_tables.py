import csv
import io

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
