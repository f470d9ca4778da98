// The tabs, the buttons along the bottom and the keys that do the same.

import { viewer as closeup } from "./closeup.js";
import * as commands from "./commands.js";
import { compare } from "./compare.js";
import { ask, askClass } from "./dialogs.js";
import { byId, el, show } from "./dom.js";
import * as field from "./field.js";
import { neighbour } from "./gallery.js";
import * as selection from "./selection.js";
import { classes, state, subscribe, tableOf, update } from "./state.js";

const toggleImages = () => selection.openTab(state.tab === "images" ? "cells" : "images");
const toggleOutlines = () => update({ outlines: !state.outlines });
const zoom = (factor) => (state.tab === "images" ? field.zoom(factor) : closeup.zoom(factor));

const ACTIONS = [
  { key: "c", title: "confirm", run: commands.confirm },
  { key: "u", title: "undo", run: () => commands.undo() },
  { key: "z", title: "unreviewed", run: commands.unreview },
  { key: "k", title: "count it", run: commands.countIt, whiteOnly: true },
  { key: "j", title: "duplicate", run: commands.duplicate, whiteOnly: true },
  { key: "q", title: "remark", run: commands.remark, whiteOnly: true },
  { key: "v", title: "side by side", run: compare },
];
const OTHER_KEYS = {
  a: commands.addCell,
  f: toggleImages,
  i: commands.sign,
  w: (event) => selection.stepTab(event.shiftKey ? -1 : 1),
  ",": commands.comment,
  ".": commands.nextSample,
  0: toggleOutlines,
  "?": () => ask("help-dialog"),
  " ": selection.mark,
  escape: () => update({ ...selection.only(null), notices: [] }),
};
const ZOOM_KEYS = { "+": () => zoom(1.5), "=": () => zoom(1.5), "-": () => zoom(1 / 1.5) };
const GALLERY_KEYS = {
  arrowleft: (shift) => selection.step(-1, shift),
  arrowright: (shift) => selection.step(1, shift),
  arrowup: (shift) => selection.moveTo(neighbour(-1), shift),
  arrowdown: (shift) => selection.moveTo(neighbour(1), shift),
  home: (shift) => selection.step(-Infinity, shift),
  end: (shift) => selection.step(Infinity, shift),
  pageup: () => selection.stepGallery(-1),
  pagedown: () => selection.stepGallery(1),
  ...ZOOM_KEYS,
};
const IMAGE_KEYS = {
  arrowleft: (shift) => field.moveMarker(-1, 0, shift),
  arrowright: (shift) => field.moveMarker(1, 0, shift),
  arrowup: (shift) => field.moveMarker(0, -1, shift),
  arrowdown: (shift) => field.moveMarker(0, 1, shift),
  home: () => state.marker && field.viewer.fit(),
  pageup: () => field.stepImage(-1),
  pagedown: () => field.stepImage(1),
  ...ZOOM_KEYS,
};

function commandFor(event) {
  const key = event.key.toLowerCase();
  const inGallery = state.tab !== "images" && state.tab !== "history";
  if (event.ctrlKey || event.metaKey || event.altKey) {
    if (key === "z" && !event.altKey && !event.shiftKey && !event.repeat) return () => commands.undo();
    return key === "a" && inGallery && !event.altKey ? () => selection.selectGallery() : null;
  }
  const move = inGallery ? GALLERY_KEYS[key] : state.tab === "images" && IMAGE_KEYS[key];
  if (move) return () => move(event.shiftKey);
  if (event.repeat) return null; // a key that is held down must not run through cells unseen
  const chosen = classes().find((known) => known.key === key);
  if (chosen) return () => commands.classify(chosen.name, true);
  const action = ACTIONS.find((known) => known.key === key);
  return action ? () => action.run(true) : OTHER_KEYS[key];
}

function onKey(event) {
  if (!state.server || document.querySelector("dialog[open]") || event.target.matches("select")) return;
  if (event.key === " " && event.target.matches("button, summary")) return;
  const command = commandFor(event);
  if (!command) return;
  event.preventDefault();
  command(event);
}

function button({ key, title, colour }, run) {
  const click = (event) => event.detail < 2 && run(); // the second half of a double click does nothing
  return el("button", { click, "--colour": colour ?? "var(--soft)" }, key && el("kbd", {}, key), title);
}

function draw() {
  for (const tab of byId("tabs").querySelectorAll("[role=tab]")) tab.ariaSelected = tab.dataset.tab === state.tab;
  document.body.dataset.tab = state.tab;
  byId("outlines").ariaPressed = state.outlines;
  byId("several").ariaPressed = state.several;
  const white = tableOf(state) === "cells";
  show(byId("classes"), classes(), () => [
    classes().map((known) => !known.modelOnly && button(known, () => commands.classify(known.name, false))),
    white && el("button", { class: "link", click: askClass }, "New class…"),
  ]);
  show(byId("actions"), white, () =>
    ACTIONS.filter((action) => white || !action.whiteOnly).map((action) => button(action, () => action.run(false))),
  );
}

export function start() {
  addEventListener("keydown", onKey);
  // A clicked button does not keep the focus, or Enter and Space would press it again for another cell.
  addEventListener("mousedown", (event) => {
    if (!event.target.closest("button") || event.target.closest("dialog")) return;
    event.preventDefault();
    byId("work").focus({ preventScroll: true });
  });
  for (const tab of byId("tabs").querySelectorAll("[role=tab]")) tab.onclick = () => selection.openTab(tab.dataset.tab);
  byId("outlines").onclick = toggleOutlines;
  byId("several").onclick = () => update({ several: !state.several });
  byId("help").onclick = () => ask("help-dialog");
  byId("in-field").onclick = () => selection.openTab("images");
  subscribe(["server", "tab", "outlines", "several"], draw);
}
