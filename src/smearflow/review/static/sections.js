// Pure functions: which galleries a tab has, and the order of their cells.

import { capital } from "./words.js";

const by = (score) => (a, b) => score(a) - score(b);

function ofClasses(items, classes) {
  const groups = Map.groupBy(items, (item) => item.label);
  return classes.map(({ name, title, colour }) => ({
    key: name,
    title: capital(title),
    colour,
    items: groups.get(name) ?? [],
  }));
}

/** Cells in `first` keep their place once they are classified, so that nothing jumps under the reviewer. */
export function ofWhiteCells(items, classes, first) {
  const place = (item) => (first.has(item.id) ? "first" : item.why && item.why !== "not_a_cell" ? "uncounted" : "rest");
  const groups = Object.groupBy(items.toSorted(by((item) => item.confidence)), place);
  const suspicious = (cells = []) => cells.toSorted(by((item) => -item.suspicion));
  return [
    { key: "to_review", title: "To review", hint: "these decide the verdict", items: suspicious(groups.first) },
    ...ofClasses(groups.rest ?? [], classes),
    { key: "uncounted", title: "Not counted", hint: "select one to see why", items: suspicious(groups.uncounted) },
  ].filter((section) => section.items.length);
}

/** `more` says, by the model's label, how many further cells the server has not sent. */
export function ofSmallCells(items, classes, more) {
  return ofClasses(items, classes)
    .map((section) => ({ ...section, more: more[section.key] ?? 0 }))
    .filter((section) => section.items.length || section.more);
}
