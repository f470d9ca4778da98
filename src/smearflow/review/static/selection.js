// Which cells are selected. The close-up always shows one of them, or none.

import { current, state, TABS, tableOf, update } from "./state.js";
import { refresh } from "./sync.js";

const inOrder = () => state.sections.flatMap((section) => section.items.map((item) => item.id));
const endingWith = (ids, id) => [...new Set(ids).difference(new Set([id])), id];

export const only = (id) => ({ selected: id ? [id] : [], marked: [], anchor: id });

export function select(id) {
  update(only(id));
}

export function toggle(id) {
  const without = (ids) => ids.filter((other) => other !== id);
  if (state.selected.includes(id)) update({ selected: without(state.selected), marked: without(state.marked) });
  else update({ selected: [...state.selected, id], anchor: id });
}

export function extendTo(id) {
  const order = inOrder();
  const ends = [order.indexOf(state.items.has(state.anchor) ? state.anchor : id), order.indexOf(id)];
  update({ selected: endingWith([...state.marked, ...order.slice(Math.min(...ends), Math.max(...ends) + 1)], id) });
}

/** Go to a cell by keyboard: marked cells stay selected. */
export function moveTo(id, extend = false) {
  if (!id) return;
  if (extend) extendTo(id);
  else update({ selected: endingWith(state.marked, id), anchor: id });
}

export function step(offset, extend) {
  const order = inOrder();
  const at = order.indexOf(current()?.id);
  moveTo(order[at < 0 ? 0 : Math.max(0, Math.min(order.length - 1, at + offset))], extend);
}

export function mark() {
  const id = current()?.id;
  if (!id) return;
  const marked = state.marked.includes(id) ? state.marked.filter((other) => other !== id) : [...state.selected];
  update({ marked, message: `${marked.length} marked: they stay selected while you move on.` });
}

const sectionIndex = () => state.sections.findIndex((section) => section.items.includes(current()));

export function selectGallery(section = state.sections[Math.max(sectionIndex(), 0)]) {
  if (!section?.items.length) return;
  const shown = section.items.includes(current()) ? current() : section.items[0];
  update({
    ...only(shown.id),
    selected: endingWith(
      section.items.map((item) => item.id),
      shown.id,
    ),
  });
}

export function stepGallery(offset) {
  moveTo(state.sections[Math.max(sectionIndex() + offset, 0)]?.items[0]?.id);
}

/** The cell that follows the selection, or the one shown if none does. */
export function following() {
  const [order, selected] = [inOrder(), new Set(state.selected)];
  return order[order.findLastIndex((id) => selected.has(id)) + 1] ?? current().id;
}

export async function openTab(tab) {
  const sameCells = tableOf({ tab }) === tableOf(state);
  update({ tab, message: "", ...(sameCells ? {} : only(null)) });
  if (tableOf(state) !== "cells" && !state.small[tab]) await refresh();
  if (state.tab === tab && !sameCells && !current() && tab !== "images") select(inOrder()[0]);
}

export const stepTab = (offset) => openTab(TABS.at((TABS.indexOf(state.tab) + offset) % TABS.length));
