// All typing happens in dialogs. When one closes the keys belong to the cells again.

import { post } from "./api.js";
import { byId, el, fill } from "./dom.js";
import { resultView } from "./result.js";
import { classes, notify, state, tableOf, update } from "./state.js";
import { refresh } from "./sync.js";
import { count } from "./words.js";

const REMARKS = ["Auer rods", "toxic granulation", "Döhle bodies", "vacuoles", "hypogranular", "hypersegmented"];

/** Resolves to the form's values, or to null if it was cancelled. */
export function ask(id) {
  const dialog = byId(id);
  if (document.querySelector("dialog[open]")) return Promise.resolve(null);
  const { promise, resolve } = Promise.withResolvers();
  const finish = (values) => {
    dialog.close();
    byId("work").focus({ preventScroll: true });
    resolve(values);
  };
  dialog.onsubmit = (event) => {
    event.preventDefault();
    finish(Object.fromEntries(new FormData(event.target)));
  };
  dialog.oncancel = () => finish(null);
  dialog.querySelector(".cancel").onclick = () => finish(null);
  dialog.showModal();
  dialog.querySelector("input")?.select();
  return promise;
}

export async function askName() {
  byId("name").value = state.who;
  const values = await ask("name-dialog");
  if (!values) return;
  const who = values.name.trim().replace(/\s+/g, " ");
  localStorage.setItem("reviewer", who);
  update({ who });
}

export async function askRemark(text, cells) {
  const input = byId("remark");
  const append = (remark) => {
    input.value = input.value.trim() ? `${input.value.trim()}, ${remark}` : remark;
    input.focus();
  };
  input.value = text;
  byId("remark-title").textContent = `Remark on ${count(cells, "cell")}`;
  fill(
    byId("remarks"),
    REMARKS.map((remark) => el("button", { type: "button", click: () => append(remark) }, remark)),
  );
  return (await ask("remark-dialog"))?.remark ?? null;
}

export async function askText(text) {
  const area = byId("comment");
  area.value = text;
  area.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) area.form.requestSubmit();
  };
  return (await ask("comment-dialog"))?.comment ?? null;
}

export function askSignature() {
  const { summary } = state.server;
  fill(
    byId("signed-result"),
    el("h2", {}, `Sign ${summary.sample}`),
    resultView(summary),
    state.comment && el("p", { class: "comment" }, state.comment),
    el("p", { class: "soft" }, `People have classified ${count(summary.n_corrected, "cell")}. ${summary.red_findings}`),
  );
  byId("sign-as").textContent = `Sign as ${state.who}`;
  return ask("sign-dialog");
}

export async function askClass() {
  if (tableOf(state) !== "cells") return;
  const builtIn = classes().filter((known) => !known.own && !known.modelOnly && known.name !== "not_a_cell");
  fill(
    byId("counts-as"),
    el("option", { value: "" }, "none: a white cell of the group “other”"),
    builtIn.map(({ name, title }) => el("option", { value: name }, title)),
  );
  byId("class-name").value = "";
  const values = await ask("class-dialog");
  if (!values) return;
  try {
    await post("/api/classes", values);
    await refresh();
  } catch (error) {
    notify(`The class was not added: ${error.message}`);
  }
}
