// A sample's verdict and differential, as the side panel, the signing dialog and a kept signature show them.

import { el, withCommands } from "./dom.js";
import { capital, count, decimal, fileName, interval, SCREENS } from "./words.js";

function row({ title, n, pct, low, high, part, total }) {
  return el(
    "tr",
    { "data-type": title, class: [part && "part", total && "total", !n && "none"].filter(Boolean).join(" ") },
    el("th", { scope: "row" }, part ? title : capital(title)),
    el("td", {}, String(n)),
    el("td", {}, pct === undefined ? "" : decimal(pct)),
    el("td", { class: "soft" }, low === undefined ? "" : interval(low, high)),
  );
}

export function resultView(summary, note) {
  const heads = ["Type", "Cells", "%", "95% CI"].map((title) => el("th", { scope: "col" }, title));
  return [
    el(
      "div",
      { class: `verdict ${summary.screen}` },
      el("strong", {}, SCREENS[summary.screen], summary.urgent && ": urgent"),
      el("button", { class: "link" }, "All reasons"),
      el("p", {}, withCommands(summary.reasons)),
    ),
    summary.warnings && el("p", { class: "warning" }, el("strong", {}, "Warning. "), summary.warnings),
    note,
    el(
      "table",
      { class: "differential" },
      el("thead", {}, el("tr", {}, heads)),
      el("tbody", {}, summary.differential.map(row)),
    ),
  ];
}

/** `files` has their number, `n`, and the first of them with their causes. */
export function refusedFiles(files, why = "refused") {
  const item = ({ path, reason }) => el("li", {}, el("b", { title: path }, fileName(path)), `: ${reason}`);
  const more = files.n - files.listed.length;
  return el(
    "details",
    { class: "warning", open: files.n <= 3 && "" },
    el("summary", {}, `${count(files.n, "file")} ${why}`),
    el("ul", {}, files.listed.map(item), more > 0 && el("li", {}, `and ${more} more`)),
  );
}
