// The galleries of white cells, red cells or platelets.

import { arrange, byId, el } from "./dom.js";
import * as selection from "./selection.js";
import { current, sampleUrl, state, subscribe, tableOf, titleOf, update } from "./state.js";
import { refresh } from "./sync.js";

const tiles = new Map(); // by id, kept so that a cell's picture is not loaded again when it moves
const galleries = new Map();
let highlighted = new Set();

// A picture is fetched when it comes near the window: thousands at once would hold up the saving.
const nearView = new IntersectionObserver(
  (entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      nearView.unobserve(target);
      target.append(el("img", { src: target.dataset.picture, alt: "", error: (event) => event.target.remove() }));
    }
  },
  { root: byId("galleries"), rootMargin: "200px" },
);

export function pictureUrl(item) {
  if (tableOf(state) === "cells") return `${sampleUrl}/cells/${item.id}.jpg?at=${item.x},${item.y}`;
  return `${sampleUrl}/images/${item.image}/${tableOf(state)}.jpg?x=${item.x}&y=${item.y}`;
}

function caption(item, section) {
  const mark = item.unsaved ? "not saved" : item.given ? "✓" : "";
  const label = section.key === item.label ? "" : titleOf(item.label);
  const doubt = item.given || item.confidence === undefined ? "" : `${Math.round(100 * item.confidence)}%`;
  return [mark, label, doubt].filter(Boolean).join(" ");
}

function tileOf(item, section) {
  const picture = pictureUrl(item);
  if (tiles.get(item.id)?.picture !== picture) {
    const element = el("div", { role: "option", id: item.id, "data-picture": picture, "aria-selected": "false" });
    nearView.observe(element);
    highlighted.delete(item.id);
    tiles.set(item.id, { element, picture });
  }
  const tile = tiles.get(item.id);
  const look = item.unsaved ? "tile unsaved" : item.given ? "tile checked" : "tile";
  const flags = [item.why && "not counted", item.added && "added", item.remark].filter(Boolean).join(" · ");
  const note = caption(item, section);
  const shown = [look, flags, note, item.label].join();
  if (tile.shown !== shown) {
    tile.shown = shown;
    tile.element.className = look;
    tile.element.ariaLabel = `${titleOf(item.label)} ${note} ${flags}`;
    Object.assign(tile.element.dataset, { note, flags });
  }
  return tile.element;
}

function showMore() {
  update({ limit: 4 * state.limit });
  refresh();
}

function galleryOf(section) {
  const key = `${tableOf(state)}/${section.key}`;
  if (!galleries.has(key)) {
    const all = () => selection.selectGallery(state.sections.find((other) => other.key === section.key));
    const heading = el(
      "h2",
      { "--colour": section.colour ?? "var(--ink)" },
      section.title,
      el("span", { class: "size" }),
      el("button", { class: "link", tabindex: -1, click: all }, "select all"),
      el("button", { class: "link more", click: showMore }, "show more"),
    );
    const list = el("div", {
      class: "tiles",
      role: "listbox",
      "aria-multiselectable": "true",
      "aria-label": section.title,
    });
    galleries.set(key, el("section", { "data-gallery": section.key }, heading, list));
  }
  const gallery = galleries.get(key);
  const { items, more, hint } = section;
  const left = items.filter((item) => item.toReview).length;
  let size = more ? `${items.length} of ${(items.length + more).toLocaleString("en")}` : String(items.length);
  if (section.key === "to_review") size = left ? `${left} left` : "done";
  gallery.firstChild.querySelector(".size").textContent = hint ? `${size} · ${hint}` : size;
  gallery.firstChild.querySelector(".more").hidden = !more;
  arrange(
    gallery.lastChild,
    items.map((item) => tileOf(item, section)),
  );
  return gallery;
}

function drawGalleries() {
  const table = tableOf(state);
  const loading = table !== "cells" && !state.small[table];
  const empty = loading ? "Loading…" : "Nothing was found. Look at the images, where a missed white cell can be added.";
  const missing = state.small[table]?.missing;
  const note = missing && `Pictures are cut from the image files, and one is not at hand. ${missing}`;
  const sections = state.sections.length ? state.sections.map(galleryOf) : [el("p", { class: "empty" }, empty)];
  byId("galleries").dataset.table = table;
  arrange(byId("galleries"), note ? [el("p", { class: "warning" }, note), ...sections] : sections);
}

function drawSelection(before) {
  const selected = new Set(state.selected);
  for (const id of highlighted.symmetricDifference(selected)) {
    tiles.get(id)?.element.setAttribute("aria-selected", selected.has(id));
  }
  highlighted = selected;
  const tile = tiles.get(current()?.id)?.element;
  byId("galleries").querySelector(".cursor")?.classList.remove("cursor");
  tile?.classList.add("cursor");
  byId("work").setAttribute("aria-activedescendant", tile?.id ?? "");
  if (state.selected !== before.selected || state.tab !== before.tab) tile?.scrollIntoView({ block: "nearest" });
}

/** The cell in the row above (-1) or below (1), which may be in another gallery. */
export function neighbour(direction) {
  const at = state.sections.findIndex((section) => section.items.includes(current()));
  if (at < 0) return state.sections[0]?.items[0]?.id;
  const { items } = state.sections[at];
  const columns = getComputedStyle(byId(current().id).parentElement).gridTemplateColumns.split(" ").length;
  const index = items.indexOf(current());
  const row = Math.floor(index / columns) + direction;
  const inRow = (cells, number) => cells[Math.min(number * columns + (index % columns), cells.length - 1)]?.id;
  if (row >= 0 && row * columns < items.length) return inRow(items, row);
  const others = state.sections[at + direction]?.items ?? [];
  return inRow(others, direction > 0 ? 0 : Math.floor((others.length - 1) / columns));
}

export function start() {
  byId("galleries").onclick = (event) => {
    const id = event.target.closest(".tile")?.id;
    if (!id) return;
    if (event.shiftKey) selection.extendTo(id);
    else if (event.ctrlKey || event.metaKey || state.several) selection.toggle(id);
    else selection.select(id);
  };
  byId("galleries").ondblclick = (event) =>
    event.target.closest(".tile") && !state.several && selection.openTab("images");
  subscribe(["sections"], drawGalleries);
  subscribe(["sections", "selected"], drawSelection);
}
