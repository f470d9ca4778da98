import json

import numpy as np
import pandas as pd
import pytest

from smearflow.errors import InputError
from smearflow.validation import manual, page, study

SHARES = {"neutrophil": 55, "lymphocyte": 30, "monocyte": 10, "blast": 5}


@pytest.fixture
def read(tmp_path):
    def from_text(text):
        (tmp_path / "manual.csv").write_text(text, "utf-8")
        return manual.read(str(tmp_path / "manual.csv"))

    return from_text


@pytest.mark.parametrize(
    ("text", "cells"),
    [
        ("sample,neutrophil,lymphocyte,monocyte,blast\na,110,60,20,10", 200),
        ("Sample ID,Segs,Bands,Lymphs,Monos,Myeloblasts,NRBC,Smudge cells\na,100,10,60,20,10,7,30", 200),
        ("sample,Neutrophils,Segs,Bands,Lymph,Mono,Blasts\na,110,100,10,60,20,10", 200),
        ("sample,Neutrophils,Bands,Lymph,Mono,Blasts,Total\na,100,10,60,20,10,200", 200),
        ("Ward 4 counts\n\nsample;NEUT %;LYMPH %;MONO %;Blasts (%)\na;55,0;30,0;10,0;5,0", 100),
        ("sample,neut,lymph,mono,blast,cells counted\na,55%,30%,10%,5%,400", 400),
        ("sample,neut,lymph,mono,blast,total\na,55,30,10,5,200", 200),
        ("sample,neut %,lymph %,mono %,blast %,smudge %\na,44,24,8,4,20", 100),
        ("sample,neut %,lymph %,mono %,blast %,NRBC/100 WBC\na,55,30,10,5,20", 100),
        ("sample,neut #,neut %,lymph #,lymph %,mono %,blast %\na,4.4,55,2.4,30,10,5", 100),
        ("sample,neut,lymph,mono,blast\na,0.55,0.3,0.1,0.05", 100),
    ],
)
def test_one_count_as_laboratories_write_it(read, text, cells):
    row = read(text).first.loc["a"]
    assert row[list(SHARES)].to_dict() == pytest.approx(SHARES)
    assert row.n_counted == cells


@pytest.mark.parametrize("text", ["sample,blasts %\na,12", "sample,blasts,total\na,24,200"])
def test_a_table_of_some_types_is_not_scaled_up(read, text):
    assert read(text).first.blast["a"] == 12


def test_a_blank_is_none_seen_but_a_value_that_is_not_known_is_no_zero(read):
    table = read("sample,neut %,lymph %,mono %,blast %\na,60,30,10,\nb,n/a,30,10,0\nc,,30,10,0")
    assert table.first.blast.to_dict() == {"a": 0, "c": 0}
    assert [remark[:6] for remark in table.remarks[:2]] == ["Row 3:", "Row 4:"]


def test_other_white_cells_are_in_the_denominator_and_unknown_columns_are_named(read):
    table = read("sample,neutrophils,lymphocytes,monocytes,plasma cells,ward\na,100,50,10,40,4")
    assert table.first.neutrophil["a"] == 50
    assert "ward" in table.remarks[0]


@pytest.mark.parametrize(
    "text",
    [
        "sample,neut,blast,neut_2,blast_2\na,90,10,80,20",
        "sample,neut1,blast1,neut2,blast2\na,90,10,80,20",
        "sample,Neut (reader 1),Blast (reader 1),Second reader neut,Second reader blast\na,90,10,80,20",
        "sample,reader,neut,blast\na,X,90,10\na,Y,80,20",
    ],
)
def test_a_second_reader(read, text):
    table = read(text)
    assert (table.first.blast["a"], table.second.blast["a"]) == (10, 20)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("sample,neut,blast\na,90,10\na,80,20", "row 3: the sample a comes again"),
        ("sample,neut,blast\na,90,many", "many"),
        ("sample,neut,blast\na,90,-3", "row 2: blast is below zero"),
        ("sample,blast\na,12", "makes no share"),
        ("sample,neut %,blast %\na,90,40", "add up to 130"),
        ("sample,neut %,blast\na,90,10", "in one way"),
        ("sample,ward\na,4", "no counts and no diagnosis"),
    ],
)
def test_a_table_that_could_be_misread_is_refused(read, text, words):
    with pytest.raises(InputError, match=words):
        read(text)


def store_of(names, blasts, screens):
    blasts = np.array(blasts, float)
    columns = {"blast_pct": blasts, "neutrophil_pct": 100 - blasts, "n_counted": 100, "n_corrected": 1}
    return pd.DataFrame(
        {"sample": names, "sample_id": [f"id{n}" for n in range(len(names))], "screen": screens} | columns
    )


def test_a_name_matches_only_where_it_can_mean_one_sample():
    samples = store_of(["mon/p7", "tue/p7", "wed/P8", "007"], [0] * 4, "flagged")
    assert study.match(["p7", "tue/p7", "p8", "7"], samples).to_dict() == {"tue/p7": "id1", "p8": "id2"}
    with pytest.raises(InputError, match="both name one sample"):
        study.match(["p8", "wed/P8"], samples)


def test_the_study_gives_agreement_and_the_screen_before_and_after_review(read):
    table = read(
        "sample,neut,blast,diagnosis\n"
        "a,100,0,healthy\n<b>,90,10,AML\nc,80,20,ALL\nd,70,30,APL\ne,100,0,sepsis\nlost,50,50,AML"
    )
    names = ["a", "<b>", "c", "d", "e", "extra"]
    after = store_of(names, [2, 22, 42, 62, 2, 0], ["not_flagged", "not_flagged", *["flagged"] * 4])
    before = store_of(names, [1, 11, 21, 31, 1, 0], ["inconclusive", "not_flagged", "inconclusive", *["flagged"] * 3])
    result = study.compare(table, after, before)
    figures = json.loads(json.dumps(result.as_json(), allow_nan=False))

    blast = figures["blast"]
    assert [blast[name] for name in ("n", "pearson_r", "slope", "intercept", "bias")] == pytest.approx([5, 1, 2, 2, 14])
    assert (blast["before_review"]["bias"], blast["before_review"]["inside_envelope"]) == pytest.approx((1, 1))
    assert figures["screen"]["positive"] == {"flagged": 2, "inconclusive": 0, "not_flagged": 1}
    assert (figures["screen"]["sensitivity"], figures["screen"]["specificity"]) == pytest.approx((2 / 3, 1))
    assert figures["screen"]["before_review"]["inconclusive"] == 0.5
    assert (figures["unmatched"], figures["not_in_table"]) == (["lost"], ["extra"])
    assert "sepsis" in " ".join(figures["remarks"])

    html = page.render(result, {"Manual counts": "manual.csv"})
    assert "<b>&lt;b&gt;" not in html
    assert html.index('id1.html">&lt;b&gt;</a>') < html.index("id3.html") < html.index("id2.html")
    assert html.count("data:image/png") == 2
    assert "lost" in html
