// The list of samples. Its search, filters and order live in the address, so Back and reloading keep them.

import { get, poll, prepareNext } from "./api.js";
import { byId, el, show, withCommands } from "./dom.js";
import { refusedFiles } from "./result.js";
import * as unsent from "./unsent.js";
import { count, decimal, folded, interval, SCREENS, STATES, time } from "./words.js";

const PAGE = 300;
const form = byId("filters");
const list = { version: "", samples: null, trouble: "", limit: PAGE };

const query = () => new URLSearchParams(location.search);

function matching() {
  const { search, screen, state, order = "priority", down } = Object.fromEntries(query());
  const wanted = (sample) =>
    [sample.sample, sample.patient ?? ""].some((name) => folded(name).includes(folded(search ?? ""))) &&
    (!screen || sample.screen === screen) &&
    (!state || sample.review_state === state);
  const compare = (a, b) => (typeof a === "string" ? a.localeCompare(b, "en", { numeric: true }) : a - b);
  return list.samples.filter(wanted).sort((a, b) => compare(a[order] ?? -1, b[order] ?? -1) * (down ? -1 : 1));
}

function row(sample) {
  const waiting = unsent.of(sample.sample_id).length;
  const numeric = (...children) => el("td", { class: "num" }, ...children);
  return el(
    "tr",
    {},
    el(
      "th",
      { scope: "row" },
      el("a", { href: `/sample/${sample.sample_id}` }, sample.sample),
      sample.patient && el("div", { class: "soft" }, `Patient ${sample.patient}`),
    ),
    el("td", {}, el("span", { class: `badge ${sample.screen}` }, SCREENS[sample.screen], sample.urgent && ": urgent")),
    el(
      "td",
      {},
      el("span", { class: `badge ${sample.review_state}` }, STATES[sample.review_state]),
      sample.signed_by && el("div", { class: "soft" }, `${sample.signed_by}, ${time(sample.signed_at)}`),
      waiting > 0 && el("div", { class: "error" }, `${count(waiting, "change")} not saved: open it`),
    ),
    numeric(sample.n_to_review ? String(sample.n_to_review) : ""),
    numeric(sample.n_counted.toLocaleString("en")),
    numeric(decimal(sample.blast_pct), el("div", { class: "soft" }, interval(sample.blast_low, sample.blast_high))),
    el(
      "td",
      { class: "why soft" },
      sample.warnings && el("p", { class: "warning" }, sample.warnings),
      el("p", { class: "reasons", title: sample.reasons }, withCommands(sample.reasons)),
    ),
  );
}

function draw() {
  show(byId("notices"), list.trouble, () => list.trouble && el("p", {}, list.trouble));
  if (!list.samples) return;
  show(byId("loose"), list.loose, () => list.loose.n > 0 && refusedFiles(list.loose, "in no sample"));
  const samples = matching();
  const shown = samples.slice(0, list.limit);
  show(byId("rows"), shown, () => shown.map(row));
  byId("shown").textContent = `${samples.length.toLocaleString("en")} of ${count(list.samples.length, "sample")}`;
  byId("more").hidden = samples.length <= list.limit;
  for (const head of document.querySelectorAll("th[data-order]")) {
    const chosen = head.dataset.order === (query().get("order") ?? "priority");
    head.ariaSort = chosen ? (query().has("down") ? "descending" : "ascending") : null;
  }
}

function setQuery(values) {
  const kept = Object.entries({ ...Object.fromEntries(query()), ...values }).filter(([, value]) => value);
  history.replaceState(null, "", `?${new URLSearchParams(kept)}`);
  sessionStorage.setItem("list", location.search);
  draw();
}

async function look() {
  try {
    Object.assign(list, await get("/api/samples", { known: list.version }), { trouble: "" });
  } catch (error) {
    list.trouble = `${error.message} This list may be out of date.`;
  }
  draw();
}

async function openNext() {
  const next = await get("/api/next");
  if (next) location.assign(`/sample/${next.sample_id}`);
  else byId("shown").textContent = "No sample needs a person.";
}

for (const input of form.querySelectorAll("[name]")) input.value = query().get(input.name) ?? "";
setQuery({ token: "" });
form.oninput = () => setQuery(Object.fromEntries(new FormData(form)));
form.onsubmit = async (event) => {
  event.preventDefault();
  if (!list.samples) await look();
  byId("rows").querySelector("a")?.click();
};
for (const head of document.querySelectorAll("th[data-order]")) {
  head.onclick = () => setQuery({ order: head.dataset.order, down: head.ariaSort === "ascending" ? "1" : "" });
}
byId("more").onclick = () => {
  list.limit += PAGE;
  draw();
};
byId("next").onclick = openNext;
addEventListener("keydown", (event) => {
  if (event.key !== "." || (event.target === form.search && form.search.value)) return;
  event.preventDefault();
  openNext();
});
poll(look);
prepareNext();
