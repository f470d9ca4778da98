// Who did what and when, for one cell or the whole sample, with a button to take each action back.

import { undo } from "./commands.js";
import { byId, el, fill } from "./dom.js";
import { resultView } from "./result.js";
import { state, subscribe, titleOf } from "./state.js";
import { capital, count, time } from "./words.js";

const TABLE_OF = { label: "cells", red_cell: "red_cells", platelet: "platelets" };
const NOUNS = { red_cell: "red cell", platelet: "platelet" };

function valueInWords(kind, value) {
  if (kind === "add") return "added";
  if (kind === "remark") return value ? `remark “${value}”` : "remark removed";
  if (kind === "count") return value ?? "left to the counting rule";
  return value ? titleOf(value, TABLE_OF[kind]) : "back to unreviewed";
}

function describe(action, cellId) {
  const { kind, value, cells, target } = action;
  if (kind === "undo")
    return `${action.restores ? "restored" : "undid"}: ${target ? describe(target, cellId) : "a change"}`;
  if (kind === "sign") return "signed the result";
  if (kind === "comment") return value ? `comment “${value}”` : "comment removed";
  if (cellId) return valueInWords(kind, cells[cellId]);
  const groups = Map.groupBy([...Object.values(cells), ...(action.unplaced ?? [])], (given) => given);
  const parts = [...groups].map(
    ([given, all]) => `${count(all.length, NOUNS[kind] ?? "cell")}: ${valueInWords(kind, given)}`,
  );
  return parts.join("; ") || "a missed cell";
}

export function historyItem(action, cellId) {
  const take = (event) => event.detail < 2 && undo(action); // a double click must not undo the row that moves up
  return el(
    "li",
    { class: action.undone && "undone" },
    el("span", { class: "what" }, capital(describe(action, cellId))),
    el("span", { class: "soft" }, `${action.who}, ${action.unsaved ? "not saved" : time(action.when)}`),
    !action.undone && el("button", { class: "link", click: take }, action.kind === "sign" ? "Withdraw" : "Undo"),
    action.result && el("details", {}, el("summary", {}, "The result as it was signed"), resultView(action.result)),
  );
}

function orphan({ picture, label, who, when }) {
  const caption = el("figcaption", {}, `${titleOf(label, "cells")}, ${who}, ${time(when)}`);
  return el("figure", {}, el("img", { src: picture, alt: "" }), caption);
}

function draw() {
  if (state.tab !== "history") return;
  const { orphans } = state.server;
  const hadFocus = byId("history").contains(document.activeElement);
  fill(
    byId("history"),
    orphans.length > 0 && [
      el("h2", {}, "Corrections that no longer lie in a cell"),
      el("p", { class: "soft" }, "They still train, and a blast among them still flags the sample."),
      el("div", { class: "orphans" }, orphans.map(orphan)),
    ],
    state.actions.length
      ? el(
          "ol",
          {},
          state.actions.toReversed().map((action) => historyItem(action)),
        )
      : el("p", { class: "empty" }, "Nobody has changed anything yet."),
  );
  if (hadFocus) byId("work").focus();
}

export const start = () => subscribe(["tab", "actions"], draw);
