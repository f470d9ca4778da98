"""A sheet's other columns have types, and none is guessed."""

import json

import pandas as pd
import pytest

import smearflow
from smearflow.inputs.sheets import Sheet
from smearflow.storage import sheet_columns


@pytest.fixture
def read(tmp_path):
    def columns(text):
        (tmp_path / "sheet.csv").write_text(text)
        said = Sheet.read(str(tmp_path / "sheet.csv")).attributes
        return sheet_columns.table(
            {key: sheet_columns.parse(json.dumps(said[key])) for key in said}, pd.Series(list(said))
        )

    return columns


def test_numbers_and_dates_get_their_types_and_identifiers_stay_text(read):
    table = read(
        "sample;patient;WBC;age;hb;lab no;bed;date\na;12;7,5;18 months;12,1;5;007;31.01.2026\nb;13;n/a;40;9;6;12;\n"
    )
    assert table.iloc[0].tolist() == ["12", 7.5, 1.5, 12.1, "5", "007", pd.Timestamp("2026-01-31")]
    assert [kind.kind for kind in table.dtypes] == list("OfffOOM")


@pytest.mark.parametrize(
    "written",
    [
        "2026-01-05",
        "2026/1/5 14:30",
        "20260105",
        "5 Jan 2026",
        "5-Jan-26",
        "January 5, 2026",
        "05.01.2026",
        "2026-01-05T09:00:00Z",
    ],
)
def test_a_date_may_be_written_in_any_plain_way(read, written):
    assert read(f'sample,date\na,"{written}"\n').date[0] == pd.Timestamp("2026-01-05")


def test_another_row_settles_the_order_of_day_and_month(read):
    assert read("sample,date\na,01/02/2026\nb,01/13/2026\n").date[0] == pd.Timestamp("2026-01-02")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("date\na,01/02/2026", "row 2: '01/02/2026' for date could be 02 January 2026 or 01 February 2026"),
        ("date\na,13/01/2026\nb,01/13/2026\nc,01/02/2026", "row 4.* could be"),
        ("date\na,46027", "is no date"),
        ("wbc\na,7500", "row 2, wbc"),
        ("age\na,3\na,30", "two values of age"),
    ],
)
def test_a_doubtful_value_is_refused_with_its_row(read, text, words):
    with pytest.raises(smearflow.InputError, match=words):
        read(f"sample,{text}\n")
