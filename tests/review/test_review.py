import shutil

import httpx
import pytest
from drawing import write_cells
from playwright.sync_api import expect, sync_playwright

import smearflow
from smearflow.review.app import serving

HOSTILE = "<img src=x onerror=document.title='run'>"


@pytest.fixture(scope="module")
def made(analyze, tmp_path_factory):
    folder = tmp_path_factory.mktemp("review")
    write_cells(folder / "in" / "p1", ["monocyte"] * 12 + ["segmented_neutrophil"] * 3)
    write_cells(folder / "in" / HOSTILE, ["blast"] * 4)
    analyze(folder / "in", folder / "store")
    return folder / "store"


@pytest.fixture
def store(made, tmp_path):
    return smearflow.open_store(shutil.copytree(made, tmp_path / "store"))


@pytest.fixture
def address(store):
    with serving(smearflow.open_store(store.directory.root), 0) as url:
        yield url


@pytest.fixture(scope="module")
def browser():
    chromium = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not chromium:
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    errors, page = [], browser.new_page(viewport={"width": 1366, "height": 768})
    page.on("pageerror", errors.append)
    page.on(
        "request",
        lambda request: request.url.startswith(("http://127.0.0.1", "file:", "data:")) or errors.append(request.url),
    )
    yield page
    page.close()
    assert not errors


def tiles(page, label):
    return page.locator(f"[data-gallery={label}] .tile")


def test_samples_sort_filter_and_search_and_names_stay_text(page, address):
    page.goto(address)
    names = page.locator("tbody tr:visible th")
    page.get_by_role("button", name="Cells").click()
    page.get_by_role("button", name="Cells").click()
    expect(names).to_have_text(["p1", HOSTILE])
    page.get_by_label("Search by name").fill("ONERR")
    expect(names).to_have_text([HOSTILE])
    page.get_by_label("Screen").select_option("not_flagged")
    expect(names).to_have_count(0)
    assert page.title() == "Review · smearflow"


def test_the_mouse_retypes_and_the_screen_follows_and_undo_takes_it_back(page, address, store):
    page.goto(address)
    page.get_by_role("link", name="p1").click()
    tiles(page, "monocyte").nth(1).click()
    expect(page.locator("#cell")).to_contain_text("Nucleus to cell")
    tiles(page, "monocyte").nth(3).click(modifiers=["Shift"])
    tiles(page, "segmented_neutrophil").first.click(modifiers=["Control"])
    page.get_by_role("button", name="b blast").click()
    expect(tiles(page, "blast")).to_have_count(4)
    expect(page.locator("#summary")).to_contain_text("A person confirmed 4 blasts")
    assert (store.cells("p1").label == "blast").sum() == 4
    page.get_by_role("button", name="undo").click()
    expect(tiles(page, "monocyte")).to_have_count(12)
    expect(page.locator("#summary")).not_to_contain_text("confirmed")
    assert store.corrections().empty


def test_the_keyboard_alone_closes_the_loop(page, address, store, inline, reprocess):
    page.goto(address)
    page.keyboard.type("p1\n")
    expect(tiles(page, "segmented_neutrophil")).to_have_count(3)
    for key in ["x", "c", "ArrowRight", "Control+a", "r", "u", "Home", "ArrowDown", *["Shift+ArrowRight"] * 9]:
        page.keyboard.press(key)
        expect(page.get_by_role("status")).not_to_have_text("Saving…")
        if key == "u":
            expect(tiles(page, "monocyte")).to_have_count(12)
    page.keyboard.press("r")
    expect(page.get_by_role("status")).to_have_text("Saved: 10 as reactive lymphocyte")
    corrected = store.cells("p1").dropna(subset="corrected_at").label.value_counts().to_dict()
    assert corrected == {"reactive_lymphocyte": 10, "not_a_cell": 1, "segmented_neutrophil": 1}
    inline(smearflow.train, None, store.directory.root, name="ourlab")
    reprocess(store.directory.root, model="ourlab")
    page.reload()
    expect(tiles(page, "reactive_lymphocyte")).to_have_count(12)
    expect(tiles(page, "not_a_cell")).to_have_count(1)


def test_a_report_opens_offline_with_outlines_that_switch_off(page, store):
    page.goto((store.directory.root / "reports" / "index.html").as_uri())
    page.get_by_role("link", name=HOSTILE).click()
    expect(page.locator(".verdict")).to_contain_text("Flagged")
    expect(page.locator(".outline").first).to_be_visible()
    page.get_by_label("Outlines").uncheck()
    expect(page.locator(".outline").first).to_be_hidden()


def test_other_hosts_origins_and_files_are_refused(address, store):
    cell = store.cells().iloc[0]
    url = f"{address}/sample/{cell.sample_id}"
    body = {"labels": {cell.cell_id: "monocyte"}, "who": "ann", "edition": httpx.get(f"{url}/state").json()["edition"]}
    assert httpx.get(address, headers={"Host": "elsewhere.example"}).status_code == 400
    for headers in ({}, {"Origin": "http://elsewhere.example"}, {"Origin": "http://127.0.0.1:1"}):
        assert httpx.post(f"{url}/correct", json=body, headers=headers).status_code == 403
    for wrong in ({"edition": "old"}, {"labels": {cell.cell_id: "dragon"}}, {"labels": {"x": "blast"}}, {"labels": []}):
        assert httpx.post(f"{url}/correct", json=body | wrong, headers={"Origin": address}).status_code == 400
    for path in (
        "/crop/0/..%2f..%2fsmearflow.json.jpg",
        "/static/..%2fapp.py",
        "/cell/x",
        f"/cell/{cell.image_id}-99",
        "/sample/none",
    ):
        assert httpx.get(address + path).status_code == 404
    assert store.corrections().empty
