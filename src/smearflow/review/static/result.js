// A sample's verdict and differential, as the side panel, the signing dialog and a kept signature show them.

import { el } from "./dom.js";
import { capital, decimal, interval, SCREENS } from "./words.js";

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

export function resultView(summary) {
  const heads = ["Type", "Cells", "%", "95% CI"].map((title) => el("th", { scope: "col" }, title));
  return [
    el(
      "div",
      { class: `verdict ${summary.screen}` },
      el("strong", {}, SCREENS[summary.screen], summary.urgent && ": urgent"),
      el("p", {}, summary.reasons),
    ),
    summary.warnings && el("p", { class: "warning" }, el("strong", {}, "Warning. "), summary.warnings),
    el(
      "table",
      { class: "differential" },
      el("thead", {}, el("tr", {}, heads)),
      el("tbody", {}, summary.differential.map(row)),
    ),
  ];
}
