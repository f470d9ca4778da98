"""Time the review page in Chromium, against one pass of DINOv2-small (Y): a gallery of 2,000 cells, and a key press.

python benchmarks/review.py DATA [FOLDER]

The stores are built in FOLDER, and used again if they are there.
"""

import common  # isort: skip

import shutil
import statistics
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import sync_playwright
from scale import fill_with_copies
from speed import yardstick_ms

import smearflow
from smearflow.review.app import serving

CELLS, MANY_CELLS = 2000, 1_000_000
KEYS, REPEATS = "mlneb", 3
WINDOW, READING_MS = {"width": 1366, "height": 650}, 3000  # while the list is read, the next sample is prepared

# Usable: the first cell is selected, keys work, and its picture is on the screen.
USABLE = """async () => {
  while (!document.querySelector(".tile.cursor img")?.naturalWidth) await new Promise(requestAnimationFrame);
  return performance.now();
}"""
PRESS = """async (key) => {
  const [status, start] = [document.getElementById("status"), performance.now()];
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
  const shown = performance.now() - start;
  await new Promise((resolve) => {
    new MutationObserver(() => status.textContent === "Saved" && resolve()).observe(status, { childList: true });
  });
  return [shown, performance.now() - start];
}"""


def build(data, folder):
    """A store of one sample of real cells, and another in which its rows are copied up to a million cells."""
    if not (folder / "one").exists():
        sources = sorted((data / "hopkins" / "train").rglob("*.jpg"))[:CELLS]
        smearflow.analyze(common.write_archive(folder / "in", sources, CELLS, CELLS), store=folder / "one", workers=1)
    if not (folder / "many").exists():
        fill_with_copies(shutil.copytree(folder / "one", folder / "many"), MANY_CELLS)


def usable_ms(page, address, sample_id):
    page.add_init_script("localStorage.setItem('reviewer', 'benchmark')")
    page.goto(address.partition("?")[0] + f"sample/{sample_id}", wait_until="commit")
    return page.evaluate(USABLE)


def measure(browser, location, sample_id):
    """Medians in ms. Each turn meets a new server, which has read nothing of the sample."""
    cold, prepared, presses = [], [], []
    for _ in range(REPEATS):
        with serving(smearflow.open_store(location), 0) as address, browser.new_context(viewport=WINDOW) as context:
            context.request.get(address)  # for the cookie
            cold.append(usable_ms(context.new_page(), address, sample_id))
        with serving(smearflow.open_store(location), 0) as address, browser.new_context(viewport=WINDOW) as context:
            (page := context.new_page()).goto(address)
            page.wait_for_timeout(READING_MS)
            prepared.append(usable_ms(page, address, sample_id))
            page.wait_for_timeout(2000)
            page.keyboard.press("End")
            for key in KEYS:
                page.keyboard.press("ArrowUp")
                page.wait_for_timeout(700)
                page.keyboard.press("z")
                page.wait_for_timeout(700)
                presses.append(page.evaluate(PRESS, key))
    shown, saved = zip(*presses, strict=True)
    return *map(statistics.median, (prepared, cold, shown, saved)), max(saved)


def main(data, folder):
    build(data, folder)
    print(f"Y is {(y := yardstick_ms()):.1f} ms.")
    sample_id = smearflow.open_store(folder / "one").samples().sample_id[0]
    common.header(
        "store", "gallery usable, from the list", "as the first page", "key shown", "key saved", "slowest save"
    )
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name, store in (("one", "this sample alone"), ("many", "a million cells")):
            times = measure(browser, folder / name, sample_id)
            common.row(store, *(f"{ms:.0f} ms, {ms / y:.2f} Y" for ms in times))


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), Path(sys.argv[2] if len(sys.argv) > 2 else scratch))
