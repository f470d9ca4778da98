// A map of the store's cells by embedding. A region of it opens as a gallery.

import { get, post } from "./api.js";
import { byId, el, fill } from "./dom.js";
import { capital, count } from "./words.js";

const MOST_SHOWN = 120;
const MARGIN_PX = 14;
const CLICK_SIDE = 0.08; // of the map, for a click or the keyboard
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const canvas = byId("map");
const view = { cells: [], classes: new Map(), hidden: new Set(), box: null, dragFrom: null, request: 0 };

const spans = () => [canvas.clientWidth, canvas.clientHeight].map((px) => px - 2 * MARGIN_PX);
const toScreen = (point) => point.map((value, axis) => MARGIN_PX + value * spans()[axis]);
const toMap = (event) => [event.offsetX, event.offsetY].map((px, axis) => (px - MARGIN_PX) / spans()[axis]);
const around = (point) => [-0.5, 0.5].map((side) => point.map((value) => value + side * CLICK_SIDE));
const visible = () => view.cells.filter((cell) => !view.hidden.has(cell.label));

function draw() {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const context = canvas.getContext("2d");
  const [across, down] = spans();
  const radius = view.cells.length > 3000 ? 1.6 : 3;
  context.scale(devicePixelRatio, devicePixelRatio);
  context.globalAlpha = 0.75;
  for (const { x, y, label } of visible()) {
    context.fillStyle = view.classes.get(label).colour;
    context.beginPath();
    context.arc(MARGIN_PX + x * across, MARGIN_PX + y * down, radius, 0, 2 * Math.PI);
    context.fill();
  }
  if (!view.box) return;
  const [[left, top], [right, bottom]] = view.box.map(toScreen);
  Object.assign(context, { globalAlpha: 1, lineWidth: 2, strokeStyle: "#1c2330" });
  context.strokeRect(left, top, right - left, bottom - top);
}

function figure(cell, picture) {
  const title = capital(view.classes.get(cell.label).title);
  return el(
    "a",
    { href: `/sample/${cell.id.split("-")[0]}#${cell.id}`, target: "_blank" },
    el("img", { src: picture, alt: "" }),
    el("b", {}, cell.confirmed ? `✓ ${title}` : title),
    el("span", {}, cell.sample),
  );
}

async function openRegion() {
  const between = (value, axis) => (value - view.box[0][axis]) * (value - view.box[1][axis]) <= 0;
  const inside = visible().filter(({ x, y }) => between(x, 0) && between(y, 1));
  const shown = inside.filter((_, at) => at % Math.ceil(inside.length / MOST_SHOWN) === 0);
  const request = ++view.request;
  const part = shown.length < inside.length ? `, of which ${shown.length} are shown` : "";
  byId("region-title").textContent = `${count(inside.length, "cell")} in this region${part}`;
  const pictures = await post("/api/crops", { cells: shown.map((cell) => cell.id) });
  if (request !== view.request) return;
  fill(
    byId("region"),
    shown.filter((cell) => pictures[cell.id]).map((cell) => figure(cell, pictures[cell.id])),
  );
}

function choose(box) {
  view.box = box;
  draw();
  openRegion().catch((error) => fill(byId("region-title"), error.message));
}

function legendButton({ name, title, colour }, cells) {
  const toggle = ({ currentTarget }) => {
    if (!view.hidden.delete(name)) view.hidden.add(name);
    currentTarget.ariaPressed = !view.hidden.has(name);
    if (view.box) choose(view.box);
    else draw();
  };
  return el("button", { click: toggle, "aria-pressed": "true", "--colour": colour }, `${title} ${cells.length}`);
}

canvas.onpointerdown = (event) => {
  canvas.setPointerCapture(event.pointerId);
  view.dragFrom = toMap(event);
};
canvas.onpointermove = (event) => {
  if (!view.dragFrom) return;
  view.box = [view.dragFrom, toMap(event)];
  draw();
};
canvas.onpointerup = (event) => {
  const [from, to] = [view.dragFrom, toMap(event)];
  view.dragFrom = null;
  if (from) choose(Math.hypot(from[0] - to[0], from[1] - to[1]) < 0.01 ? around(to) : [from, to]);
};
canvas.onkeydown = (event) => {
  const arrow = ARROWS[event.key];
  if (!arrow) return;
  event.preventDefault();
  const moved = (point) => point.map((value, axis) => value + (arrow[axis] * CLICK_SIDE) / 2);
  choose((view.box ?? around([0.5, 0.5])).map(moved));
};
new ResizeObserver(draw).observe(canvas);

try {
  const { cells, classes, note } = await get("/api/map", {}, { signal: null });
  Object.assign(view, { cells, classes: new Map(classes.map((known) => [known.name, known])) });
  const groups = Map.groupBy(cells, (cell) => cell.label);
  const present = classes.filter(({ name }) => groups.has(name));
  fill(
    byId("legend"),
    present.map((known) => legendButton(known, groups.get(known.name))),
  );
  byId("note").textContent = note;
  draw();
} catch (error) {
  byId("note").textContent = error.message;
}
