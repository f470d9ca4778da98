// Sort, filter and search the table of samples.
const body = document.querySelector("#samples tbody");
const [search, screen, shown] = ["search", "screen", "shown"].map((id) => document.getElementById(id));
const rows = [...body.rows];
const byName = new Intl.Collator(undefined, { numeric: true }).compare;

function filter() {
  const wanted = search.value.trim().toLowerCase();
  for (const row of rows) {
    const named = row.cells[0].textContent.toLowerCase().includes(wanted);
    row.hidden = !named || Boolean(screen.value && row.dataset.screen !== screen.value);
  }
  shown.textContent = `${rows.filter((row) => !row.hidden).length} of ${rows.length}`;
}

function sortBy(header) {
  const sign = header.ariaSort === "ascending" ? -1 : 1;
  for (const other of header.parentElement.cells) other.ariaSort = null;
  header.ariaSort = sign > 0 ? "ascending" : "descending";
  const compare = (a, b) => (a.dataset.value ? a.dataset.value - b.dataset.value : byName(a.textContent, b.textContent));
  body.append(...rows.sort((a, b) => sign * compare(a.cells[header.cellIndex], b.cells[header.cellIndex])));
}

search.addEventListener("input", filter);
screen.addEventListener("change", filter);
search.addEventListener("keydown", (event) => {
  if (event.key === "Enter") rows.find((row) => !row.hidden)?.querySelector("a").click();
});
for (const button of document.querySelectorAll("th button")) {
  button.addEventListener("click", () => sortBy(button.parentElement));
}
filter();
