// The one owner of the sample page's state. Other modules read `state`, call `update` and redraw in `subscribe`.

import { commentOf, replay, withUndos } from "./replay.js";
import { ofSmallCells, ofWhiteCells } from "./sections.js";

export const sampleId = location.pathname.split("/").pop();
export const sampleUrl = `/api/samples/${sampleId}`;
export const TABS = ["cells", "red_cells", "platelets", "images", "history"];

const FIRST_SHOWN = 60;
const listeners = [];

export let state = Object.freeze({
  server: null, // the sample as the server last gave it
  small: {}, // by tab, its red cells or platelets
  limit: FIRST_SHOWN, // of those, how many of each shape
  pending: [], // this page's actions that `server` does not have yet; `unsaved` until the server confirms
  failure: "", // why the last action could not be sent
  offline: "", // why the last look at the server failed
  notices: [], // stay until they are dismissed
  message: "", // what the last key did
  who: localStorage.getItem("reviewer") ?? "",
  tab: "cells",
  selected: [], // ids; the close-up shows the last, and a key changes all
  marked: [], // ids that stay selected while the arrows move on
  anchor: null, // where a range begins
  several: false, // taps add to the selection
  marker: null, // a point in an image: {image, x, y}
  outlines: true,
  // Derived from the above:
  actions: [],
  items: new Map(),
  sections: [],
  first: new Set(),
  comment: "",
});

/** Which kind of cell the present tab classifies. */
export const tableOf = ({ tab }) => (tab === "red_cells" || tab === "platelets" ? tab : "cells");
export const classes = () => state.server?.classes[tableOf(state)] ?? [];
export const current = () => state.items.get(state.selected.at(-1));
export const imageOf = (id) => state.server.images.find((image) => image.id === id);

export function titleOf(name, table = tableOf(state)) {
  return state.server.classes[table].find((known) => known.name === name)?.title ?? name;
}

function derived(next) {
  const stored = new Set(next.server.actions.map((action) => action.tag));
  const pending = next.pending.filter((action) => action.unsaved || !stored.has(action.tag));
  const actions = withUndos([...next.server.actions, ...pending.filter((action) => !stored.has(action.tag))]);
  const table = tableOf(next);
  const small = next.small[table] ?? { items: [], more: {} };
  const items = replay(table === "cells" ? next.server.cells : small.items, actions);
  const listed = [...items.values()];
  const first = new Set([...next.first, ...next.server.cells.filter((cell) => cell.toReview).map((cell) => cell.id)]);
  const known = next.server.classes[table];
  const sections = table === "cells" ? ofWhiteCells(listed, known, first) : ofSmallCells(listed, known, small.more);
  return { pending, actions, items, first, sections, comment: commentOf(actions) };
}

export function update(changes) {
  const before = state;
  let next = { ...state, ...changes };
  if (next.server && ["server", "small", "pending", "tab"].some((name) => next[name] !== before[name])) {
    next = { ...next, ...derived(next) };
  }
  for (const name of ["selected", "marked"]) {
    if (next[name].some((id) => !next.items.has(id))) next[name] = next[name].filter((id) => next.items.has(id));
  }
  state = Object.freeze(next);
  for (const { names, draw } of listeners) {
    if (state.server && names.some((name) => state[name] !== before[name])) draw(before);
  }
}

/** Call `draw`, with the earlier state, whenever one of the named parts has changed. */
export const subscribe = (names, draw) => listeners.push({ names, draw });

export function notify(text) {
  if (!state.notices.includes(text)) update({ notices: [...state.notices, text] });
}
