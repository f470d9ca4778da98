// The selected cells side by side, at one scale.

import { lookAt, sceneOf } from "./closeup.js";
import { ask } from "./dialogs.js";
import { byId, el, fill } from "./dom.js";
import { state, titleOf, update } from "./state.js";
import { Viewer } from "./viewer.js";
import { capital } from "./words.js";

const MOST = 8;

export function compare() {
  if (state.selected.length < 2) return update({ message: "Select two or more cells to set them side by side." });
  const items = state.selected.slice(-MOST).map((id) => state.items.get(id));
  const canvases = items.map(() => el("canvas"));
  const caption = (item) => el("figcaption", {}, capital(titleOf(item.label)), item.by && ` ✓ ${item.by}`);
  const grid = fill(
    byId("compared"),
    items.map((item, at) => el("figure", {}, canvases[at], caption(item))),
  );
  grid.style.setProperty("--columns", Math.min(items.length, 4));
  grid.style.setProperty("--rows", Math.ceil(items.length / 4));
  byId("compare-note").textContent = state.selected.length > MOST ? `The last ${MOST} of the selected cells.` : "";
  ask("compare-dialog");
  for (const [at, canvas] of canvases.entries()) {
    const viewer = new Viewer(canvas);
    viewer.show({ ...sceneOf(items[at], null), shapes: [] });
    lookAt(viewer, items[at], Math.min(canvas.clientWidth, canvas.clientHeight));
  }
}
