// Keeps the page and the server in step: sends actions in order until each is confirmed, and fetches others' work.

import { get, poll, post, Refusal } from "./api.js";
import { cellsOf, withUndos } from "./replay.js";
import { notify, sampleId, sampleUrl, state, tableOf, update } from "./state.js";
import * as unsent from "./unsent.js";
import { count } from "./words.js";

const PAUSE_MS = 150; // the count is fetched once the keys rest, so that it never delays a save
const RETRY_MS = 2000;
let sending = null;
let refreshing = Promise.resolve();
let pause;

/** Cells that someone else changed, or that were segmented anew, leave the selection: the next key was not for them. */
function take(server) {
  const known = new Set([...(state.server?.actions ?? server.actions), ...state.pending].map((action) => action.tag));
  const foreign = withUndos(server.actions).filter((action) => !known.has(action.tag));
  const changed = new Set(foreign.flatMap((action) => Object.keys(cellsOf(action))));
  const places = new Map(server.cells.map((cell) => [cell.id, `${cell.x},${cell.y}`]));
  for (const cell of state.server?.cells ?? []) if (places.get(cell.id) !== `${cell.x},${cell.y}`) changed.add(cell.id);
  const changes = { server, offline: "" };
  if (foreign.length) changes.message = `${foreign.at(-1).who} changed this sample elsewhere.`;
  if (state.selected.some((id) => changed.has(id))) {
    const kept = (ids) => ids.filter((id) => !changed.has(id));
    Object.assign(changes, { selected: kept(state.selected), marked: kept(state.marked) });
  }
  update(changes);
}

async function look() {
  try {
    const server = await get(sampleUrl, { known: state.server?.version ?? "" });
    if (server) take(server);
    else update({ offline: "" });
    const table = tableOf(state);
    const wanted = `${state.server.edition}/${state.limit}`;
    if (table !== "cells" && state.small[table]?.wanted !== wanted) {
      const found = await get(`${sampleUrl}/${table}`, { limit: state.limit });
      update({ small: { ...state.small, [table]: { ...found, wanted } } });
    }
  } catch (error) {
    update({ offline: error.message });
  }
}

/** Fetch what is new. Answers are taken in the order in which they were asked for. */
export function refresh() {
  refreshing = refreshing.then(look);
  return refreshing;
}

function settle(action, saved) {
  unsent.drop(sampleId, action);
  const pending = state.pending.flatMap((other) => (other.tag === action.tag ? (saved ?? []) : other));
  update({ pending, failure: "" });
}

async function send(action) {
  try {
    const { stored, conflicts } = await post(`${sampleUrl}/actions`, action);
    const cells = Object.fromEntries(Object.entries(action.cells).filter(([id]) => !conflicts.includes(id)));
    settle(action, stored ? { ...action, cells, unsaved: false } : null);
    if (conflicts.length) {
      notify(
        `${count(conflicts.length, "cell")} had been changed elsewhere meanwhile. That change stands; yours does not.`,
      );
      update({ selected: [], marked: [] });
    }
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    settle(action, null);
    notify(`Not saved: ${error.message}`);
  }
}

const nextUnsaved = () => state.pending.find((action) => action.unsaved);

async function sendAll() {
  try {
    while (nextUnsaved()) await send(nextUnsaved());
    clearTimeout(pause);
    pause = setTimeout(refresh, PAUSE_MS);
  } catch (error) {
    update({ failure: error.message });
  }
}

function flush() {
  if (nextUnsaved()) {
    sending ??= sendAll().finally(() => {
      sending = null;
    });
  }
  return sending;
}

/** Show an action at once, and store it as soon as the server answers. */
export function submit(fields, changes = {}) {
  const action = { cells: {}, ...fields, tag: unsent.newTag(), who: state.who, when: new Date().toISOString() };
  action.unsaved = true;
  unsent.keep(sampleId, action);
  update({ pending: [...state.pending, action], ...changes });
  flush();
}

/** Whether everything is saved and the page shows the store's present result. */
export async function settled() {
  await flush();
  await refresh();
  return !nextUnsaved() && !state.offline;
}

export async function start() {
  update({ pending: unsent.of(sampleId) });
  addEventListener("beforeunload", (event) => nextUnsaved() && event.preventDefault());
  addEventListener("focus", refresh);
  await refresh();
  setInterval(flush, RETRY_MS); // also while the page is out of view
  poll(settled);
}
