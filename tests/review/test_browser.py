"""The review page in Chromium: no correction is lost or misplaced, and a sample can be finished and signed."""

import json
import os
import re
import shutil
from urllib.parse import urlsplit

import pytest
from drawing import write_cells
from playwright.sync_api import expect, sync_playwright
from reviewing import CONTRASTS, MISSED, ODD_NAME, Reviewer

import smearflow
from smearflow.review.app import serving

pytestmark = pytest.mark.slow
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser(made):
    chromium = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not chromium:
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def context(browser):
    faults, context = [], browser.new_context(viewport={"width": 1366, "height": 650})
    context.set_default_timeout(60_000)
    context.on("weberror", lambda fault: faults.append(fault.error))
    context.on("request", lambda sent: sent.url.startswith(("http://127.0.0.1:", "data:")) or faults.append(sent.url))
    yield context
    context.close()
    assert not faults


@pytest.fixture
def ann(context, store):
    with serving(smearflow.open_store(store.directory.root), 0) as address:
        yield Reviewer(context.new_page(), address, store)
        for page in context.pages:
            page.close()


def test_a_second_tab_cannot_overwrite_the_blast_of_the_first(ann, context, store):
    second = Reviewer(context.new_page(), ann.address, store).open("cells")
    cells = second.ids()
    looks = re.compile(r"/api/samples/\w+\?")
    second.page.route(looks, lambda route: route.fulfill(status=204))  # it has not looked yet
    ann.open("cells").tile(cells[1]).click()
    ann.press("b")
    ann.saved()

    second.tile(cells[0]).click()
    second.press("Control+a", "c")
    expect(second.page.get_by_role("alert")).to_contain_text("1 cell had been changed elsewhere")
    second.page.unroute(looks)
    assert second.given() == dict.fromkeys(cells, "segmented_neutrophil") | {cells[1]: "blast"}
    assert cells[1] in second.ids("blast") and store.samples("cells").screen[0] == "flagged"
    expect(ann.tile(cells[0])).to_have_class(re.compile("checked"))  # and the first tab gets the second's work


def test_a_change_goes_to_the_cell_in_the_close_up_and_to_no_other(ann):
    cells = ann.open("cells").ids()
    ann.tile(cells[0]).click()
    ann.page.get_by_role("button", name="monocyte").dblclick()
    ann.press("Enter")
    assert ann.given() == {cells[0]: "monocyte"}

    ann.tile(cells[1]).click()
    ann.press("l", "u", "b")
    assert ann.given() == {cells[0]: "monocyte", cells[1]: "blast"}

    ann.tile(cells[3]).click()
    ann.tile(cells[4]).click(modifiers=["Control"])
    ann.tile(cells[4]).click(modifiers=["Control"])
    assert ann.shown == cells[3]
    ann.press("e")
    ann.tile(ann.shown).click(modifiers=["Control"])
    assert ann.shown == ""
    ann.press("b")
    assert ann.given() == {cells[0]: "monocyte", cells[1]: "blast", cells[3]: "eosinophil"}


def test_work_stays_visibly_unsaved_while_the_server_is_stopped_and_is_sent_again(context, store):
    with serving(store, 0) as address:
        ann = Reviewer(context.new_page(), address, store).open("cells")
        cells = ann.ids()
        ann.tile(cells[0]).click()
    ann.page.route("**/api/**", lambda route: route.abort())  # also cuts connections that outlive the server
    ann.press("b", "m")
    expect(ann.page.locator("#status")).to_have_text("2 changes not saved")
    expect(ann.page.locator(".tile.unsaved")).to_have_count(2)
    expect(ann.page.locator(".tile.checked")).to_have_count(0)
    ann.page.close()
    assert store.corrections().empty

    with serving(store, urlsplit(address).port):
        ann = Reviewer(context.new_page(), address, store).open("cells")
        assert ann.given() == {cells[0]: "blast", cells[1]: "monocyte"}
        # The answer to a save is lost, so that the page sends it twice.
        ann.page.route("**/actions", lambda route: (route.fetch(), route.abort()), times=1)
        ann.tile(cells[2]).click()
        ann.press("e")
        assert ann.given()[cells[2]] == "eosinophil" and len(store.history()) == 3
        ann.page.close()


def test_history_and_undo_outlast_a_reload_and_a_cell_returns_to_unreviewed(ann, store):
    cells = ann.open("cells").ids()
    store.correct({cells[0]: "monocyte"}, "bo")
    expect(ann.tile(cells[0])).to_have_class(re.compile("checked"))
    ann.tile(cells[1]).click()
    ann.press("b", "e")
    ann.saved()
    ann.open("cells").press("u")
    assert ann.given() == {cells[0]: "monocyte", cells[1]: "blast"}
    ann.tile(cells[1]).click()
    ann.press("z")
    expect(ann.page.locator("#cell-history .what")).to_have_text(["Back to unreviewed", "Blast"])
    ann.page.get_by_role("tab", name="History").click()
    ann.page.locator("#history li", has_text="bo,").get_by_role("button", name="Undo").dblclick()
    assert ann.given() == {} and store.cells("cells").corrected_by.isna().all()


def test_a_name_is_needed_and_never_takes_the_keys(ann, store):
    ann.page.goto(ann.url("cells"))
    name = ann.page.get_by_label("Your name")
    name.fill("  ")
    ann.press("Enter")
    expect(name).to_be_visible()
    ann.press("Escape", "b")
    expect(name).to_be_visible()
    assert store.history().empty
    ann.page.keyboard.type("ann\nb")
    ann.click("Reviewer: ann")
    ann.page.keyboard.type("bo\nm")
    assert list(ann.given().values()) == ["blast", "monocyte"]
    assert store.history().who.tolist() == ["ann", "bo"]


def assert_signed(ann, sample, comment):
    expect(ann.page.locator("#review-state")).to_contain_text("Signed by ann")
    row = ann.store.samples(sample).iloc[0]
    assert (row.review_state, row.signed_by, row.comment, row.n_to_review) == ("signed", "ann", comment, 0)
    assert ann.store.cells(sample).corrected_by.eq("ann").all()
    if sample != "cells":
        (added,) = ann.store.cells(sample).query("added").itertuples()
        assert (added.label, added.counted, row.screen) == ("blast", True, "flagged")
        assert abs(complex(added.x, added.y) - MISSED) < 40


def finish_by_mouse(ann, sample):
    page = ann.page
    page.goto(ann.address)
    page.get_by_role("link", name=sample, exact=True).click()
    page.get_by_label("Your name").fill("ann")
    ann.click("Continue")
    for gallery in page.locator("[data-gallery]").evaluate_all("all => all.map(one => one.dataset.gallery)"):
        page.locator(f"[data-gallery={gallery}]").get_by_text("select all").click()
        ann.click("confirm")
    if sample != "cells":
        page.get_by_role("tab", name="Images").click()
        page.get_by_label("Image", exact=True).select_option(index=0)
        expect(page.locator("#field")).to_have_attribute("data-source", "shown")
        expect(page.locator("#field")).to_have_attribute("data-bar", re.compile(r"\d+ µm"))
        ann.click_in_image(MISSED, *((720, 540) if sample == "fields" else (1400, 1100)))
        ann.click("Add this cell")
        expect(page.locator("#message")).to_contain_text("Added")
        ann.click("blast")
    ann.click("Comment on the sample")
    page.get_by_role("textbox").fill("Seen.")
    ann.click("Save")
    ann.click("Sign")
    ann.click("Sign as ann")
    assert_signed(ann, sample, "Seen.")


@pytest.mark.parametrize("sample", ["cells", "slide"])
def test_a_sample_is_finished_and_signed_by_mouse(ann, sample):
    finish_by_mouse(ann, sample)


def test_fields_are_finished_and_signed_by_mouse_on_s3(context, made):
    import fsspec
    from moto.server import ThreadedMotoServer

    s3 = ThreadedMotoServer("127.0.0.1", urlsplit(os.environ["AWS_ENDPOINT_URL"]).port, verbose=False)
    s3.start()
    try:
        files = fsspec.filesystem("s3", use_listings_cache=False)
        files.mkdirs("review", exist_ok=True)
        files.put(str(made), "review/store", recursive=True)
        store = smearflow.open_store("s3://review/store")
        with serving(store, 0) as address, context.new_page() as page:
            finish_by_mouse(Reviewer(page, address, store), "fields")
    finally:
        s3.stop()


@pytest.mark.parametrize("sample", ["cells", "fields", "slide"])
def test_a_sample_is_finished_and_signed_by_keyboard_alone(ann, store, sample):
    page = ann.page
    page.goto(ann.address)
    page.wait_for_selector("#rows a")
    page.keyboard.type(f"{sample}\n")
    expect(page.get_by_label("Your name")).to_be_focused()
    page.keyboard.type("ann\n")
    ann.press("ArrowDown", "Home", *"c" * len(store.cells(sample)))
    if sample == "fields":
        ann.press("f", "PageUp")
    if sample == "slide":
        ann.press("Escape", "f")
        box = page.locator("#field").bounding_box()
        steps = (700 + 550j - MISSED) * min(box["width"] / 1400, box["height"] / 1100) / 12
        ann.press(*["ArrowLeft"] * round(steps.real), *["ArrowUp"] * round(steps.imag))
    if sample != "cells":
        ann.press("a")
        expect(page.locator("#message")).to_contain_text("Added")
        ann.press("b")
    page.keyboard.type(",Seen.")
    ann.press("Control+Enter", "i")
    expect(page.locator("#sign-as")).to_be_focused()
    ann.press("Enter")
    assert_signed(ann, sample, "Seen.")
    ann.press(".")
    expect(page.locator("#review-state")).to_have_text("New")


def test_own_classes_remarks_counting_red_cells_and_comparing(ann, store):
    page = ann.open("fields").page
    cut = store.cells("fields").query("not counted").cell_id.item()
    before = store.samples("fields").n_counted[0]
    ann.tile(cut).click()
    ann.click("blast")
    expect(page.locator("#facts")).to_contain_text("Not counted: the image's edge cuts it")
    expect(page.locator("#result")).to_contain_text("Not in the count: 1 cell")
    ann.click("Count it")
    expect(page.locator("[data-type=blast] td").first).to_have_text("1")

    first, second = ann.ids()[:2]
    ann.click("New class…")
    page.keyboard.type("Plasma cell\n")
    expect(page.get_by_role("button", name="Plasma cell")).to_be_visible()
    ann.tile(first).click()
    page.keyboard.type("qAuer rods\n1")
    ann.tile(second).click()
    ann.press("j")
    expect(page.locator("#similar a")).to_have_count(2)
    ann.tile(first).click(modifiers=["Control"])
    ann.press("v")
    expect(page.locator("#compared canvas[data-source=shown]")).to_have_count(2)
    ann.press("Escape", "w")
    page.wait_for_selector("[data-table=red_cells] .tile.cursor img")
    ann.press("s", "w")
    page.wait_for_selector("[data-table=platelets] .tile.cursor img")
    ann.press("l")

    assert ann.given() == {cut: "blast", first: "Plasma cell"}
    row = store.samples("fields").iloc[0]
    assert (row.n_counted, json.loads(row.own_classes)) == (before, {"Plasma cell": 1})
    assert store.cells("fields").remark.dropna().tolist() == ["Auer rods"]
    assert store.red_cells("fields").dropna(subset="corrected_by").counted_as.tolist() == ["schistocyte"]
    assert store.platelets("fields").dropna(subset="corrected_by").in_clump.tolist() == [True]


def test_the_list_keeps_names_and_its_filter_and_shows_new_results(ann, store, analyze, tmp_path):
    page = ann.page
    page.goto(ann.address)
    page.get_by_label("Search").fill("EMILE <img")
    names = page.locator("#rows a")
    expect(names).to_have_text([ODD_NAME], use_inner_text=True)
    names.click()
    expect(page.locator("h1")).to_have_text(ODD_NAME)
    page.go_back()
    expect(names).to_have_text([ODD_NAME])
    page.get_by_label("Search").fill("")
    page.get_by_label("State").select_option("new")
    expect(names).to_have_count(4)
    store.comment("slide", "Thick.", "bo")
    analyze(write_cells(tmp_path / "later", ["monocyte"], first_seed=70), store.directory.root)
    expect(page.get_by_role("link", name="later")).to_be_visible()
    expect(page.get_by_role("link", name="slide")).to_have_count(0)


def test_a_region_of_the_map_opens_as_a_gallery_that_leads_to_its_cells(ann, context, store):
    page = ann.page
    page.goto(ann.address.replace("/?", "/map?"))
    page.wait_for_selector("#legend button")
    box = page.locator("#map").bounding_box()
    page.mouse.move(box["x"] + 2, box["y"] + 2)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] - 2, box["y"] + box["height"] - 2)
    page.mouse.up()
    expect(page.locator("#region a")).to_have_count(int(store.cells().counted.sum()))
    with context.expect_page() as opened:
        page.locator("#region a").last.click()
    expect(opened.value.locator("#cell")).to_have_attribute("data-cell", opened.value.url.partition("#")[2])


def test_pages_fit_a_laptop_and_a_tablet_and_their_text_has_contrast(ann):
    page = ann.open("cells").page
    expect(page.locator("#result")).to_contain_text("cut.jpg: the file is cut short")
    expect(page.locator("#closeup")).to_have_attribute("data-source", "shown")
    for name in ("#closeup", "#sign", "footer", ".verdict"):
        for width, height in ((1366, 650), (1024, 768), (768, 1024)):
            page.set_viewport_size({"width": width, "height": height})
            expect(page.locator(name).first).to_be_in_viewport(ratio=0.99)
    contrasts = page.evaluate(CONTRASTS)
    page.goto(ann.address)
    page.wait_for_selector("#rows a")
    assert page.evaluate("document.documentElement.scrollWidth") <= 768
    assert [text for text, contrast in contrasts + page.evaluate(CONTRASTS) if contrast < 4.5] == []
