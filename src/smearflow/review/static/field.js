// The whole field or slide, in which any cell can be picked and a missed one added.

import { get } from "./api.js";
import { CROP_UM, imageUrl } from "./closeup.js";
import { addCell } from "./commands.js";
import { byId, el, show } from "./dom.js";
import { pictureUrl } from "./gallery.js";
import { only } from "./selection.js";
import { classes, current, imageOf, state, subscribe, titleOf, update } from "./state.js";
import { pathOf, Viewer } from "./viewer.js";
import { count } from "./words.js";

const STEP_PX = 12;
const NEAR_PX = 8; // where cells are drawn as dots, a click this near picks one
const AROUND_CELL_PX_PER_UM = 5;
const hitTest = document.createElement("canvas").getContext("2d");
export const viewer = new Viewer(byId("field"), (point) => place(point));
let outlines = { key: null, paths: new Map() };

const isOpen = () => state.tab === "images" && state.marker !== null;
const cellsOfImage = () => [...state.items.values()].filter((item) => item.image === state.marker.image);

/** Put the marker on a point. The cell under it, or none, is the selection. */
function place({ x, y }) {
  const { id, width, height } = imageOf(state.marker.image);
  const marker = { image: id, x: Math.min(Math.max(x, 0), width - 1), y: Math.min(Math.max(y, 0), height - 1) };
  const under = (item) =>
    (outlines.paths.has(item.id) && hitTest.isPointInPath(outlines.paths.get(item.id), marker.x, marker.y)) ||
    Math.hypot(item.x - marker.x, item.y - marker.y) * viewer.scale < NEAR_PX;
  update({ marker, ...only(cellsOfImage().find(under)?.id) });
}

export function moveMarker(across, down, far) {
  if (!isOpen()) return;
  const step = (far ? 8 * STEP_PX : STEP_PX) / viewer.scale;
  place({ x: state.marker.x + across * step, y: state.marker.y + down * step });
  viewer.keepInView(state.marker);
}

export function zoom(factor) {
  if (!isOpen()) return;
  viewer.zoom(factor);
  viewer.keepInView(state.marker);
}

function openImage(image) {
  if (!image) return;
  update({ marker: { image: image.id, x: image.width / 2, y: image.height / 2 }, ...only(null) });
  viewer.fit();
}

export function stepImage(offset) {
  if (isOpen()) openImage(state.server.images[state.server.images.indexOf(imageOf(state.marker.image)) + offset]);
}

/** On opening, and when a cell of another image is selected, go to the selected cell. */
function follow(before) {
  if (state.tab !== "images") return;
  const [item, opened] = [current(), before.tab !== "images"];
  const from = opened && before.items.get(before.selected.at(-1)); // which may be a red cell or a platelet
  const goal = item && (opened || item.image !== state.marker?.image) ? item : from;
  if (goal) {
    update({ marker: { image: goal.image, x: goal.x, y: goal.y } });
    const scale = AROUND_CELL_PX_PER_UM * imageOf(goal.image).um;
    if (scale > viewer.fitting) viewer.look(goal.x, goal.y, scale);
    else viewer.fit();
  } else if (!imageOf(state.marker?.image)) {
    if (state.marker) update({ marker: null });
    openImage(state.server.images[0]);
  }
}

async function fetchOutlines(key, image) {
  const found = await get(`${imageUrl(image)}/outlines`);
  if (outlines.key !== key) return;
  outlines.paths = new Map(Object.entries(found).map(([id, points]) => [id, pathOf(points)]));
  draw();
}

function drawChooser() {
  const { images } = state.server;
  const text = ({ path, n, problem }, at) =>
    `${at + 1}/${images.length} · ${path.split("/").pop()} · ${n ? count(n, "cell") : "no cell"} counted${problem ? ` · ${problem}` : ""}`;
  show(byId("image"), images, () => images.map((image, at) => el("option", { value: image.id }, text(image, at))));
  byId("image").value = state.marker?.image ?? "";
  byId("add").disabled = !state.marker || Boolean(current());
}

function draw() {
  if (state.tab !== "images") return;
  drawChooser();
  const image = imageOf(state.marker?.image);
  if (!image) return viewer.show(null);
  const items = cellsOfImage();
  const key = [image.id, state.server.edition, ...items.map((item) => item.id)].join();
  if (outlines.key !== key) {
    outlines = { key, paths: new Map() };
    fetchOutlines(key, image.id).catch(() => {
      outlines.key = null;
    });
  }
  const colours = new Map(classes().map(({ name, colour }) => [name, colour]));
  const shape = (item) => ({
    x: item.x,
    y: item.y,
    path: outlines.paths.get(item.id),
    colour: item.why ? "#555" : colours.get(item.label),
    width: state.selected.includes(item.id) ? 4 : 2,
    text: `${titleOf(item.label)}${item.why && item.why !== "not_a_cell" ? ", not counted" : ""}`,
  });
  const crop = (item) => ({ url: pictureUrl(item), x: item.cropX, y: item.cropY, side: CROP_UM / image.um });
  viewer.show({
    url: imageUrl(image.id),
    image,
    marker: current() ? null : state.marker,
    crops: items.length <= 200 ? items.map(crop) : [],
    shapes: state.outlines ? items.filter((item) => outlines.paths.has(item.id)).map(shape) : [],
  });
}

export function start() {
  byId("image").onchange = (event) => {
    openImage(imageOf(event.target.value));
    byId("work").focus();
  };
  byId("previous-image").onclick = () => stepImage(-1);
  byId("next-image").onclick = () => stepImage(1);
  byId("zoom-in").onclick = () => zoom(1.5);
  byId("zoom-out").onclick = () => zoom(1 / 1.5);
  byId("fit").onclick = () => isOpen() && viewer.fit();
  byId("add").onclick = addCell;
  subscribe(["tab", "marker", "items", "selected", "outlines"], draw);
  subscribe(["tab", "selected", "server"], follow);
}
