"""Time the review page in Chromium, against one pass of DINOv2-small (Y): a gallery of 2,000 cells, and a key press.

python benchmarks/review.py DATA [FOLDER]

The stores are built in FOLDER, and used again if they are there.
"""

import common  # isort: skip

import hashlib
import shutil
import statistics
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from playwright.sync_api import sync_playwright

import smearflow
from smearflow.report import publishing
from smearflow.review.app import serving
from smearflow.storage.index import Index, to_table

CELLS, OTHER_SAMPLES, IMAGES_IN_EACH = 2000, 1000, 2
KEYS, REPEATS = "mlnebmlneb", 3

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
    """A store of one sample of real cells, and a copy with many more samples, whose rows are copied."""
    sources = sorted((data / "hopkins" / "train").rglob("*.jpg"))[:CELLS]
    smearflow.analyze(common.write_archive(folder / "in", sources, CELLS, CELLS), store=folder / "one", workers=1)
    store = smearflow.open_store(shutil.copytree(folder / "one", folder / "many"))
    rows = store.snapshot().rows
    copies = []
    for number in range(OTHER_SAMPLES):
        name, some = f"copy {number}", rows.iloc[number * IMAGES_IN_EACH :][:IMAGES_IN_EACH]
        sample_id = hashlib.sha256(name.encode()).hexdigest()[:12]
        copies.append(some.assign(sample_id=sample_id, sample_name=name, sample_origin=name, path=name + some.path))
    Index(store.directory).append(to_table(pd.concat(copies)))
    publishing.publish(store)


def measure(browser, location, sample_id):
    """Medians in ms. Each opening meets a new server, which has read nothing of the sample."""
    opening, presses = [], []
    for _ in range(REPEATS):
        with serving(smearflow.open_store(location), 0) as address, browser.new_context() as context:
            page = context.new_page()
            page.set_viewport_size({"width": 1366, "height": 650})
            page.goto(address)
            page.wait_for_selector("#rows a")
            page.evaluate("localStorage.setItem('reviewer', 'benchmark')")
            page.goto(address.partition("?")[0] + f"sample/{sample_id}", wait_until="commit")
            opening.append(page.evaluate(USABLE))
            page.wait_for_timeout(2000)
            page.keyboard.press("End")
            for key in KEYS:
                page.keyboard.press("ArrowUp")
                page.wait_for_timeout(700)
                page.keyboard.press("z")
                page.wait_for_timeout(700)
                presses.append(page.evaluate(PRESS, key))
    shown, saved = zip(*presses, strict=True)
    return statistics.median(opening), statistics.median(shown), statistics.median(saved), max(saved)


def main(data, folder):
    from speed import yardstick_ms

    if not (folder / "many").exists():
        build(data, folder)
    print(f"Y is {(y := yardstick_ms()):.1f} ms.")
    sample_id = smearflow.open_store(folder / "one").samples().sample_id[0]
    common.header("samples in the store", "gallery usable", "key shown", "key saved", "slowest save")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name, samples in (("one", 1), ("many", 1 + OTHER_SAMPLES)):
            times = measure(browser, folder / name, sample_id)
            common.row(samples, *(f"{ms:.0f} ms, {ms / y:.2f} Y" for ms in times))


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), Path(sys.argv[2] if len(sys.argv) > 2 else scratch))
