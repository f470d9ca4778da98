// Sorts the index by a click on a heading, and narrows it by a search.
const body = document.querySelector("tbody");
const rows = [...body.rows];
const headings = [...document.querySelectorAll("thead th")];
const SCREEN_COLUMN = 3;
const collator = new Intl.Collator(undefined, { numeric: true });

function valueOf(row, column) {
  const cell = row.cells[column];
  if (column === SCREEN_COLUMN) return row.dataset.order;
  return cell?.dataset.value ?? cell?.textContent.trim() ?? "";
}

function sortBy(heading) {
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of headings) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const keyed = rows.map((row) => ({ row, value: valueOf(row, heading.cellIndex), date: valueOf(row, 2) }));
  // Rows without a value come last either way, and one patient's samples stand in the order of their dates.
  keyed.sort((a, b) => !a.value - !b.value || sign * collator.compare(a.value, b.value) || collator.compare(a.date, b.date));
  body.replaceChildren(...keyed.map(({ row }) => row));
}

function plain(text) {
  return text.normalize("NFD").replace(/\p{Diacritic}/gu, "").replaceAll("_", " ").toLowerCase();
}

for (const heading of headings) heading.querySelector("button")?.addEventListener("click", () => sortBy(heading));
document.querySelector("#search").addEventListener("input", (event) => {
  const wanted = plain(event.target.value.trim());
  for (const row of rows) row.hidden = ![0, 1, 2].some((column) => plain(valueOf(row, column)).includes(wanted));
});
