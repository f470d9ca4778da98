// The selected cell at full resolution, with its facts, its history and the confirmed cells that are most like it.

import { get } from "./api.js";
import * as commands from "./commands.js";
import { byId, el, fill, show } from "./dom.js";
import { pictureUrl } from "./gallery.js";
import { historyItem } from "./history.js";
import { cellsOf } from "./replay.js";
import { current, imageOf, sampleUrl, state, subscribe, tableOf, titleOf } from "./state.js";
import { pathOf, Viewer } from "./viewer.js";
import { capital, fileName } from "./words.js";

export const CROP_UM = 24;
const VIEW_UM = { cells: 30, red_cells: 22, platelets: 22 };
const LINGER_MS = 120; // cells that the reviewer only passes over are not fetched
export const viewer = new Viewer(byId("closeup"));
let details = null;
let shown = null;

export const imageUrl = (id) => `${sampleUrl}/images/${id}`;

/** What a viewer shows of one cell. `found` has the server's details of it, once they are here. */
export function sceneOf(item, found) {
  const image = imageOf(item.image);
  const scene = { url: imageUrl(item.image), image };
  if (tableOf(state) !== "cells") {
    const ring = new Path2D();
    ring.arc(item.x, item.y, (item.diameter_um / 2 + 1.2) / image.um, 0, 2 * Math.PI);
    return { ...scene, shapes: state.outlines ? [{ ...item, path: ring, colour: "#00d26a", width: 1.2 }] : [] };
  }
  const line = (points, colour) => ({ x: item.x, y: item.y, path: pathOf(points), colour, width: 1.2 });
  const outlines = found ? [line(found.outline, "#00d26a"), ...found.nuclei.map((ring) => line(ring, "#ffe14d"))] : [];
  const crops = [{ url: pictureUrl(item), x: item.cropX, y: item.cropY, side: CROP_UM / image.um }];
  return { ...scene, crops, shapes: state.outlines ? outlines : [] };
}

export function lookAt(target, item, sidePx) {
  const scale = (sidePx / VIEW_UM[tableOf(state)]) * imageOf(item.image).um;
  target.look(item.cropX ?? item.x, item.cropY ?? item.y, scale);
}

function drawDetails() {
  const path = imageOf(current()?.image)?.path;
  const pair = ([title, value]) => el("div", {}, el("dt", {}, title), el("dd", {}, value));
  const likeliest = details?.likeliest.map(([name, p]) => `${titleOf(name)} ${Math.round(100 * p)}%`).join(", ");
  fill(
    byId("details"),
    details && [
      el("p", {}, `Model: ${likeliest}.`, details.custom && ` Your model: ${details.custom}.`),
      el("dl", {}, details.measurements.map(pair)),
    ],
    path && el("p", { class: "soft path", title: path }, fileName(path)),
  );
}

function drawSimilar(cells) {
  const figure = ({ sample_id, cell_id, label, who, picture }) =>
    el(
      "a",
      { href: `/sample/${sample_id}#${cell_id}`, target: "_blank", title: `Classified by ${who}` },
      el("img", { src: picture, alt: "" }),
      titleOf(label),
    );
  const title = cells[0]?.close ? "Most similar confirmed cells" : "Nearest confirmed cells: none is close";
  fill(byId("similar"), cells.length > 0 && [el("h3", {}, title), el("div", {}, cells.map(figure))]);
}

async function fetchDetails(item, key) {
  await new Promise((resolve) => setTimeout(resolve, LINGER_MS));
  if (shown !== key) return;
  const found = await get(`${sampleUrl}/cells/${item.id}`);
  if (shown !== key) return;
  details = found;
  viewer.show(sceneOf(item, details));
  drawDetails();
  await fetchSimilar(item, key);
}

async function fetchSimilar(item, key) {
  const similar = await get(`${sampleUrl}/cells/${item.id}/similar`);
  if (shown === key) drawSimilar(similar);
}

function drawPicture() {
  const item = current();
  const key = item ? `${item.id}/${item.x}/${item.y}` : null;
  byId("cell").dataset.cell = item?.id ?? "";
  if (key === shown) return viewer.show(item && sceneOf(item, details));
  [shown, details] = [key, null];
  viewer.show(item && sceneOf(item, null));
  drawDetails();
  drawSimilar([]);
  if (!item) return;
  lookAt(viewer, item, Math.min(byId("closeup").clientWidth, byId("closeup").clientHeight));
  // The header says so when the server is away, and the picture and the keys work without the details.
  if (tableOf(state) === "cells") fetchDetails(item, key).catch(() => {});
}

function facts(item) {
  const others = state.selected.length - 1;
  const source = item.unsaved ? "not saved" : item.by ? `by ${item.by}` : item.toReview ? "to review" : "unreviewed";
  const countIt = el("button", { class: "link", click: commands.countIt }, "Count it");
  return [
    el("h2", {}, capital(titleOf(item.label)), el("span", { class: "size" }, source)),
    others > 0 && el("p", { class: "several" }, `and ${others} more selected`),
    item.why &&
      el(
        "p",
        { class: "warning" },
        `Not counted: ${state.server.whyNotCounted[item.why]}. `,
        item.why !== "not_a_cell" && countIt,
      ),
    item.unfamiliar && el("p", { class: "soft" }, "Unlike the cells that the model knows."),
    item.remark && el("p", { class: "comment" }, item.remark),
  ];
}

function drawFacts() {
  const item = current();
  show(byId("facts"), [item, state.selected.length], () => (item ? facts(item) : el("h2", {}, "No cell is selected")));
  const own = item ? state.actions.filter((action) => item.id in cellsOf(action)) : [];
  const marks = own.map(({ tag, undone, unsaved }) => [tag, undone, unsaved]);
  show(
    byId("cell-history"),
    [item?.id, marks],
    () =>
      own.length > 0 && [
        el("h3", {}, "History"),
        el(
          "ol",
          {},
          own.toReversed().map((action) => historyItem(action, item.id)),
        ),
      ],
  );
}

export function start() {
  byId("closer").onclick = () => viewer.zoom(1.5);
  byId("further").onclick = () => viewer.zoom(1 / 1.5);
  subscribe(["selected", "items", "outlines"], drawPicture);
  subscribe(["selected", "items"], drawFacts);
  subscribe(["server"], () => details && fetchSimilar(current(), shown).catch(() => {}));
}
