// The header, the notices and the side panel with the sample's result.

import * as commands from "./commands.js";
import { askName } from "./dialogs.js";
import { byId, el, show } from "./dom.js";
import { refusedFiles, resultView } from "./result.js";
import { openTab, select } from "./selection.js";
import { state, subscribe, update } from "./state.js";
import { count, STATES, time } from "./words.js";

function drawHeader() {
  const { summary } = state.server;
  document.title = `${summary.sample} · smearflow`;
  byId("sample-name").textContent = summary.sample;
  byId("sample-name").title = summary.sample;
  byId("patient").textContent = summary.patient ? `Patient ${summary.patient}` : "";
  const signed = summary.review_state === "signed";
  const badge = byId("review-state");
  badge.className = `badge ${summary.review_state}`;
  badge.textContent = signed
    ? `Signed by ${summary.signed_by}, ${time(summary.signed_at)}`
    : STATES[summary.review_state];
  byId("reviewer").textContent = state.who ? `Reviewer: ${state.who}` : "Give your name";
  byId("sign").classList.toggle("primary", !signed);
  byId("next").classList.toggle("primary", signed);
}

function drawStatus() {
  const unsaved = state.pending.filter((action) => action.unsaved).length;
  const status = byId("status");
  if (unsaved && state.failure) status.textContent = `${count(unsaved, "change")} not saved`;
  else if (unsaved) status.textContent = "Saving…";
  else status.textContent = state.offline ? "Not connected" : "Saved";
  status.className = (unsaved && state.failure) || state.offline ? "error" : "";
  byId("message").textContent = state.message;
  byId("result").classList.toggle("stale", state.pending.length > 0);

  const kept = `${count(unsaved, "change")} not saved, and not in the count. This page keeps trying.`;
  const trouble = unsaved && state.failure ? `${state.failure} ${kept}` : state.offline;
  const dismiss = (text) => update({ notices: state.notices.filter((other) => other !== text) });
  show(byId("notices"), [trouble, state.notices], () => [
    trouble && el("p", {}, trouble),
    state.notices.map((text) => el("p", {}, text, el("button", { click: () => dismiss(text) }, "Dismiss"))),
  ]);
}

function uncountedNote(ids) {
  const go = async () => {
    await openTab("cells");
    select(ids[0]);
  };
  const text = `Not in the count: ${count(ids.length, "cell")} that a person classified. `;
  return el("p", { class: "warning" }, text, el("button", { class: "link", click: go }, "See why"));
}

function drawResult() {
  const { summary, refused, uncounted } = state.server;
  show(byId("result"), [summary, refused, uncounted], () => [
    resultView(summary, uncounted.length > 0 && uncountedNote(uncounted)),
    refused.n > 0 && refusedFiles(refused),
    el("p", { class: "soft" }, summary.red_findings),
  ]);
  byId("comment-text").textContent = state.comment;
  const reasons = byId("result").querySelector(".verdict p");
  const whole = byId("summary").classList.contains("all-reasons");
  byId("summary").classList.toggle("long-reasons", whole || reasons.scrollHeight > reasons.clientHeight);
}

export function start() {
  byId("reviewer").onclick = askName;
  byId("sign").onclick = commands.sign;
  byId("next").onclick = commands.nextSample;
  byId("edit-comment").onclick = commands.comment;
  byId("result").onclick = ({ target }) =>
    target.closest(".verdict") && byId("summary").classList.toggle("all-reasons");
  subscribe(["server", "who"], drawHeader);
  subscribe(["server", "pending", "failure", "offline", "notices", "message"], drawStatus);
  subscribe(["server", "comment"], drawResult);
}
