import re
import shutil

import pandas as pd
import pytest
from filed import HOSTILE, NON_LATIN, copy_of, write_store
from hypothesis import given
from hypothesis import strategies as st

import smearflow
from smearflow.report import galleries, patients, scores
from smearflow.report.differential import Figure
from smearflow.report.publishing import publish
from smearflow.storage import reports
from smearflow.storage.directory import StoreDirectory

VERDICT = re.compile(r'class="(verdict|badge) ')


@pytest.fixture(scope="module")
def store(analyze, tmp_path_factory):
    written = write_store(analyze, tmp_path_factory.mktemp("reports"))
    publish(written)
    return written


@pytest.fixture
def copied(store, tmp_path):
    return copy_of(store, tmp_path)


def id_of(store, name):
    return store.samples(name).sample_id.item()


def path_of(store, page):
    return store.directory.root / "reports" / page


def read(store, page):
    return path_of(store, page).read_text(encoding="utf-8")


def page_of(store, name):
    return read(store, f"{id_of(store, name)}.html")


def test_a_report_has_what_filing_needs_and_only_the_chosen_sheet_columns(store):
    page, sample = page_of(store, NON_LATIN), store.samples(NON_LATIN).iloc[0]
    wanted = [f"{sample.analysed_at:%Y-%m-%d %H:%M} UTC", f"smearflow {smearflow.__version__}", sample.model_version]
    wanted += ["Signed by Dr Quist", "*Not bold* &lt;b&gt;", "Hairy cell", "Auer rods", "Northfield", "ward seven"]
    wanted += ["2026-01-05", "10⁹/L", "A red H", "research use", "does not exclude leukaemia", "lymphoblast"]
    assert [text for text in wanted if text not in page] == []
    assert "5550100" not in re.sub(r'(src|d)="[^"]*"', "", page)
    assert "Preliminary: not signed" in page_of(store, "007")
    assert "picked by hand" in page_of(store, "007")


def test_names_stay_text_on_every_page(store):
    text = "".join(path.read_text(encoding="utf-8") for path in path_of(store, "").glob("*.html"))
    assert "&lt;img src=x" in text
    assert not any(markup in text for markup in ("<img src=x", "<script>", "http://", "https://"))


def test_warnings_stand_in_the_verdict_box_and_in_the_index(store):
    box = page_of(store, HOSTILE).split('class="verdict')[1].split("</div>")[0]
    assert "1 file is refused" in box
    assert "1 file is refused" in reports.IndexPage.read(store.directory).rows[id_of(store, HOSTILE)].line.decode()


def test_a_patients_page_has_their_samples_in_the_order_of_their_dates(store):
    page = read(store, reports.patient_page("Okafor"))
    assert re.findall(r'href="(\w+)\.html"', page) == ["index", id_of(store, NON_LATIN), id_of(store, HOSTILE)]
    assert f"2026-01-05, {NON_LATIN}: 25.0% (0.6–80.6)" in page  # the exact interval of 1 in 4
    assert "Lindqvist" not in page


def test_a_sample_without_a_clear_date_is_listed_but_not_drawn(store):
    page = patients.render(store.samples().assign(date=["2026-01-05", "05/01/2026", None]), "")
    assert "for want of a date or of cells: 2 samples" in page


def test_one_correction_writes_only_its_own_pages(copied):
    publish(copied)
    before = {path: path.stat().st_mtime_ns for path in path_of(copied, "").glob("*.html")}
    publish(copied)
    assert all(path.stat().st_mtime_ns == time for path, time in before.items())
    copied.correct({copied.cells("007").cell_id.iloc[0]: "blast"})
    publish(copied)
    written = {path.name for path, time in before.items() if path.stat().st_mtime_ns != time}
    assert written == {"index.html", f"{id_of(copied, '007')}.html", reports.patient_page("Lindqvist")}
    assert 'class="verdict flagged"' in page_of(copied, "007")


def test_until_it_is_published_a_changed_sample_shows_no_verdict_anywhere(copied):
    copied.correct({copied.cells("007").cell_id.iloc[0]: "blast"})
    rows = reports.IndexPage.read(copied.directory).rows
    shown = [
        page_of(copied, "007"),
        read(copied, reports.patient_page("Lindqvist")),
        rows[id_of(copied, "007")].line.decode(),
    ]
    assert not VERDICT.search("".join(shown))
    assert VERDICT.search(rows[id_of(copied, NON_LATIN)].line.decode())
    assert "1 being updated" in read(copied, "index.html")


def test_a_forgotten_sample_leaves_nothing_of_its_patient(copied):
    reports.forget(copied.directory, [id_of(copied, "007")])
    assert not any("Lindqvist" in path.read_text(encoding="utf-8") for path in path_of(copied, "").iterdir())


def test_pages_that_are_missing_damaged_or_of_no_sample_are_mended(copied):
    expected = {path.name: path.read_bytes() for path in path_of(copied, "").iterdir()}
    path_of(copied, f"{id_of(copied, '007')}.html").unlink()
    path_of(copied, reports.patient_page("Okafor")).unlink()
    path_of(copied, "0123456789ab.html").touch()
    publish(copied)
    assert {path.name: path.read_bytes() for path in path_of(copied, "").iterdir()} == expected
    path_of(copied, "index.html").write_bytes(expected["index.html"][:-5000])
    publish(copied)
    assert path_of(copied, "index.html").read_bytes() == expected["index.html"]


@given(st.lists(st.text(), max_size=4))
def test_the_index_gives_back_its_rows_whatever_the_names(tmp_path_factory, names):
    from markupsafe import escape

    directory = StoreDirectory(str(tmp_path_factory.mktemp("index")))
    rows = [reports.new_row(f"{n:012}", n, "", "flagged", name, str(escape(name)), "") for n, name in enumerate(names)]
    written = reports.IndexPage("<!--rows-->\n<!--/rows-->", {row.sample_id: row for row in rows})
    written.write(directory)
    assert reports.IndexPage.read(directory) == written


def test_cells_to_review_come_first_and_a_long_gallery_says_what_is_left_out():
    cells = pd.DataFrame(
        {
            "cell_id": list("abcde"),
            "label": ["blast", "monocyte", "lymphocyte", "blast", "lymphocyte"],
            "p_blast": [0.99, 0.4, 0.6, 0.9, 0.0],
            "to_review": [False, True, True, False, False],
            "counted": [True, True, False, True, True],
            "corrected_by": ["Ann", None, None, "Ann", None],
        }
    ).assign(sample_id="s", confidence=0.5, p_promyelocyte=0.0, unfamiliar=False, own_class=None, remark=None)
    gallery = galleries.suspicious(galleries.by_sample(cells)["s"], 3, anonymous=False)
    assert [cell.cell_id for cell in gallery.cells] == ["b", "c", "a"]
    assert gallery.note == "4 cells, 2 to review; 3 shown, 1 left out"


@pytest.mark.parametrize(("low", "high", "flag"), [(11, 30, "H"), (9, 30, ""), (0, 2, ""), (0, 1.9, "L")])
def test_a_figure_is_marked_only_if_its_whole_interval_is_out_of_range(low, high, flag):
    assert Figure((low + high) / 2, low, high, (2, 10)).flag == flag


def test_the_apl_score_is_a_suspicion_and_a_low_one_excludes_nothing():
    assert scores.apl_text(0.9).startswith("Suspicion of")
    assert "does not exclude" in scores.apl_text(0.1)
    assert all("one laboratory" in scores.apl_text(score) for score in (0.1, 0.9))


# The contrast of each text against the first opaque background behind it, as WCAG 2 defines it.
LEAST_CONTRAST = """() => {
  const channels = (colour) => colour.match(/[\\d.]+/g).map(Number);
  const linear = (value) => (value <= 10.31 ? value / 3294.6 : ((value / 255 + 0.055) / 1.055) ** 2.4);
  const light = (colour) => [0.2126, 0.7152, 0.0722].reduce((sum, w, i) => sum + w * linear(channels(colour)[i]), 0.05);
  const behind = (element) => {
    const colour = getComputedStyle(element).backgroundColor;
    return channels(colour)[3] === 0 ? behind(element.parentElement) : colour;
  };
  const texts = [...document.querySelectorAll("main *")].filter((element) => element.textContent.trim());
  const ratios = texts.map((element) => light(getComputedStyle(element).color) / light(behind(element)));
  return Math.min(...ratios.map((ratio) => Math.max(ratio, 1 / ratio)));
}"""


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.mark.slow
def test_the_index_sorts_by_patient_and_date_and_is_searched(store, browser):
    page = browser.new_page()
    page.goto(path_of(store, "index.html").as_uri())
    names = page.locator("tbody tr:visible > th")
    page.get_by_role("button", name="Patient").click()
    assert names.all_inner_texts() == ["007", NON_LATIN, HOSTILE]
    page.get_by_role("button", name="Date").click()
    assert names.all_inner_texts() == [NON_LATIN, HOSTILE, "007"]
    page.get_by_role("button", name="Date").click()
    assert names.all_inner_texts() == ["007", HOSTILE, NON_LATIN]
    page.get_by_role("searchbox").fill("MULLER")
    assert names.all_inner_texts() == [NON_LATIN]


@pytest.mark.slow
def test_pages_fit_a_phone_and_their_text_has_contrast(store, browser):
    page = browser.new_page(viewport={"width": 360, "height": 740})
    for path in path_of(store, "").glob("*.html"):
        page.goto(path.as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path.name
        assert page.evaluate(LEAST_CONTRAST) >= 4.5, path.name


@pytest.mark.slow
def test_every_printed_page_has_the_name_its_number_and_the_notice(store, browser, tmp_path):
    from pypdf import PdfReader

    page = browser.new_page()
    page.goto(path_of(store, f"{id_of(store, HOSTILE)}.html").as_uri())
    page.pdf(path=tmp_path / "printed.pdf", format="A5")
    sheets = [" ".join(sheet.extract_text().split()) for sheet in PdfReader(tmp_path / "printed.pdf").pages]
    assert len(sheets) > 1
    for number, text in enumerate(sheets, 1):
        assert all(part in text for part in (HOSTILE, f"Page {number} of {len(sheets)}", "research use only"))
