// What a reviewer can do to the selected cells and to the sample. Buttons and keys both call these.

import { get } from "./api.js";
import { askName, askRemark, askSignature, askText } from "./dialogs.js";
import { cellsOf, currentValue } from "./replay.js";
import { following, only, openTab, select } from "./selection.js";
import { current, notify, sampleId, state, tableOf, titleOf, update } from "./state.js";
import { settled, submit } from "./sync.js";
import { count } from "./words.js";

const KIND_OF = { cells: "label", red_cells: "red_cell", platelets: "platelet" };

function hasName() {
  if (!state.who) askName();
  return Boolean(state.who);
}

function selectedItems() {
  if (state.tab === "history" || !current()) update({ message: "Select a cell first." });
  return state.tab === "history" ? [] : state.selected.map((id) => state.items.get(id));
}

/** Only a key moves on to the next cell. A button never does, so pressing it twice changes nothing more. */
function change(kind, items, newValue, what, advance = false) {
  if (!items.length || !hasName()) return;
  const changes = advance && state.tab !== "images" ? only(following()) : {};
  const differing = items.filter((item) => newValue(item) !== currentValue(item, kind));
  if (!differing.length) return update(changes);
  const cells = Object.fromEntries(differing.map((item) => [item.id, newValue(item)]));
  const seen = Object.fromEntries(
    differing.map((item) => [item.id, { x: item.x, y: item.y, value: currentValue(item, kind) }]),
  );
  submit({ kind, cells, seen }, { ...changes, message: `${count(differing.length, "cell")} ${what}.` });
}

export const classify = (name, advance) =>
  change(KIND_OF[tableOf(state)], selectedItems(), () => name, `as ${titleOf(name)}`, advance);

export const confirm = (advance) =>
  change(KIND_OF[tableOf(state)], selectedItems(), (item) => item.label, "confirmed", advance);

export const unreview = () => change(KIND_OF[tableOf(state)], selectedItems(), () => null, "back to unreviewed");

const whiteCells = () => (tableOf(state) === "cells" ? selectedItems() : []);

export const countIt = () =>
  change(
    "count",
    whiteCells().filter((item) => item.why),
    () => "counted",
    "counted",
  );
export const duplicate = () => change("count", whiteCells(), () => "duplicate", "marked as duplicate");

export async function remark() {
  const items = whiteCells();
  if (!items.length || !hasName()) return;
  const text = await askRemark(current().remark ?? "", items.length);
  if (text !== null) change("remark", items, () => text.trim() || null, "remarked on");
}

/** Selects what it takes back, so that the next key is for those cells. */
export function undo(action) {
  if (!hasName()) return;
  const own = ({ who, kind, undone }) => who === state.who && !undone && kind !== "undo" && kind !== "sign";
  const chosen = action ?? state.actions.findLast(own);
  if (!chosen) return update({ message: "You have nothing to undo. History has everyone's changes." });
  const ids = Object.keys(cellsOf(chosen));
  const table = Object.keys(KIND_OF).find((name) => KIND_OF[name] === chosen.kind) ?? "cells";
  const tab = action || !ids.length || table === tableOf(state) ? state.tab : table;
  const selection = ids.length && !action ? { ...only(ids[0]), selected: ids } : {};
  submit({ kind: "undo", value: chosen.tag }, { tab, ...selection, message: "Undone." });
}

export async function addCell() {
  const marker = state.marker;
  if (state.tab !== "images" || !marker || current() || !hasName()) return;
  const same = (action) => action.kind === "add" && action.at === marker;
  if (state.pending.some(same)) return;
  submit({ kind: "add", at: marker }, { message: "Segmenting the cell…" });
  const { tag } = state.pending.find(same);
  await settled();
  const [id] = Object.keys(state.actions.find((action) => action.tag === tag)?.cells ?? {});
  update({ message: id ? "Added and counted. Give its type, or confirm it." : "" });
  if (id && state.marker === marker && !current()) select(id);
}

export async function comment() {
  if (!hasName()) return;
  const seen = state.comment;
  const text = await askText(seen);
  if (text !== null && text.trim() !== seen) {
    submit({ kind: "comment", value: text.trim(), base: seen }, { message: "Comment changed." });
  }
}

export async function sign() {
  if (!hasName()) return;
  if (!(await settled())) return notify("A sample can be signed only while the server answers and all is saved.");
  const { summary, token, cells } = state.server;
  if (summary.review_state === "signed") return update({ message: "This result is already signed." });
  if (summary.n_to_review) {
    await openTab("cells");
    const message = `Before signing, classify ${count(summary.n_to_review, "cell")} under “To review”.`;
    return update({ ...only(cells.find((cell) => cell.toReview)?.id), message });
  }
  if (await askSignature()) submit({ kind: "sign", base: token }, { message: "" });
}

export async function nextSample() {
  if (!(await settled())) return notify("Some changes are not saved yet. Stay here until they are.");
  const next = await get("/api/next", { after: sampleId });
  if (next) location.assign(`/sample/${next.sample_id}`);
  else update({ message: "No other sample needs a person." });
}
