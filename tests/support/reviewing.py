"""What the tests of the review page share: where the drawn cells lie, and a reviewer at a page."""

import re

from playwright.sync_api import expect

ODD_NAME = "émile_<img src=x onerror=alert(1)>"
MISSED = 360 + 270j  # the middle of a field
FIELD_PLACES = ([MISSED], [MISSED, 130 + 130j, 590 + 400j, 715 + 150j])  # the last is cut by the edge
SLIDE_PLACES = [MISSED, 1000 + 300j, 700 + 850j]

# For each element with text of its own: the text, and its contrast with the nearest background.
CONTRASTS = """() => {
  const channels = (colour) => colour.match(/[\\d.]+/g).map(Number);
  const luminance = (colour) => {
    const [r, g, b] = channels(colour).map((v) => (v <= 10 ? v / 3294 : (v / 269 + 0.0521) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = (element) => {
    const colour = element ? getComputedStyle(element).backgroundColor : "rgb(255, 255, 255)";
    return channels(colour)[3] === 0 ? behind(element.parentElement) : colour;
  };
  const hasText = (element) => [...element.childNodes].some((node) => node.nodeType === 3 && node.data.trim());
  return [...document.body.querySelectorAll("*")].filter(hasText).map((element) => {
    const pair = [getComputedStyle(element).color, behind(element)].map(luminance);
    return [element.textContent, Math.max(...pair) / Math.min(...pair)];
  });
}"""


class Reviewer:
    def __init__(self, page, address, store):
        self.page, self.address, self.store = page, address, store

    def url(self, sample):
        return self.address.replace("/?", f"/sample/{self.store.samples(sample).sample_id[0]}?")

    def open(self, sample):
        self.page.goto(self.url(sample))
        self.page.wait_for_selector(".tile.cursor")
        if self.page.get_by_label("Your name").is_visible():
            self.page.keyboard.type("ann\n")
        expect(self.page.locator("#reviewer")).to_have_text("Reviewer: ann")
        return self

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def click(self, name):
        self.page.get_by_role("button", name=re.compile(f"^(. ?)?{name}( ?.)?$")).click()

    def tile(self, cell_id):
        return self.page.locator(f'[id="{cell_id}"]')

    def ids(self, gallery="segmented_neutrophil"):
        return self.page.locator(f"[data-gallery={gallery}] .tile").evaluate_all("tiles => tiles.map(tile => tile.id)")

    @property
    def shown(self):
        """The cell in the close-up."""
        return self.page.locator("#cell").get_attribute("data-cell")

    def saved(self):
        """Waits until the server has everything and the page has its answer."""
        expect(self.page.locator("#status")).to_have_text("Saved")
        expect(self.page.locator("#result")).not_to_have_class(re.compile("stale"))

    def given(self):
        """People's labels in the store, by cell."""
        self.saved()
        found = self.store.corrections()
        return dict(zip(found.cell_id, found.own_class.fillna(found.label), strict=True))

    def click_in_image(self, point, width, height):
        self.click("Whole")
        box = self.page.locator("#field").bounding_box()
        scale = min(box["width"] / width, box["height"] / height)
        self.page.mouse.click(
            box["x"] + box["width"] / 2 + (point.real - width / 2) * scale,
            box["y"] + box["height"] / 2 + (point.imag - height / 2) * scale,
        )
