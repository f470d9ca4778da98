// One sample's galleries: select cells, and give them a type.
const byId = (id) => document.getElementById(id);
const base = `/sample/${document.querySelector(".review").dataset.sample}`;
const galleries = byId("galleries");
const buttons = [...document.querySelectorAll("[data-label]")];
const words = Object.fromEntries(buttons.map((button) => [button.dataset.label, button.dataset.words]));

const cells = new Map(); // id: the server's row, with its tile
const actions = []; // for undo, newest last
let order = []; // the cells on show, in reading order
let selected = new Set();
let cursor, anchor, edition, marking, closeUpTimer;
let queue = Promise.resolve();

function say(text, isError = false) {
  byId("status").textContent = text;
  byId("status").classList.toggle("error", isError);
}

async function call(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" } };
  const response = await fetch(path, body && { ...post, body: JSON.stringify({ ...body, edition, who: byId("who").value }) });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

// Changes are saved one after another. If one fails, the page goes back to what the store holds.
let waiting = 0;
function save(job) {
  waiting += 1;
  queue = queue.then(async () => {
    try {
      const state = await job();
      if (--waiting === 0 && state) take(state);
    } catch (error) {
      waiting -= 1;
      await call(`${base}/state`).then(async (response) => take(await response.json()), () => {});
      say(`Not saved: ${error.message}`, true);
    }
    byId("undo").disabled = !actions.length;
  });
}

function newCell(id) {
  const tile = Object.assign(document.createElement("div"), { className: "tile", id, role: "option" });
  tile.append(Object.assign(new Image(), { loading: "lazy", alt: "", src: `/crop/${edition}/${id}.jpg` }));
  return { id, tile };
}

function take(state) {
  if (edition !== state.edition) cells.clear();
  edition = state.edition;
  byId("summary").innerHTML = state.summary; // the server has escaped it
  state.cells.cell_id.forEach((id, row) => {
    if (!cells.has(id)) cells.set(id, newCell(id));
    for (const name in state.cells) cells.get(id)[name] = state.cells[name][row];
  });
  draw();
}

const sections = new Map(
  buttons.map(({ dataset }) => {
    const section = Object.assign(document.createElement("section"), { role: "group", ariaLabel: dataset.words });
    section.dataset.gallery = dataset.label;
    section.innerHTML = '<h3><span></span> <small></small></h3><div class="tiles"></div>';
    section.querySelector("span").textContent = dataset.words;
    return [dataset.label, galleries.appendChild(section)];
  }),
);

function draw() {
  const onShow = [...cells.values()].filter((cell) => cell.counted || cell.corrected_by || byId("uncounted").checked);
  order = [];
  for (const [label, section] of sections) {
    const own = onShow.filter((cell) => cell.label === label);
    const tiles = section.lastElementChild;
    for (const cell of own) {
      const note = cell.corrected_by ? "✓" : `${Math.round(100 * cell.confidence)}%${cell.unfamiliar ? " unfamiliar" : ""}`;
      if (cell.tile.dataset.note !== note) cell.tile.ariaLabel = `${words[label]}, ${(cell.tile.dataset.note = note)}`;
      cell.tile.classList.toggle("checked", Boolean(cell.corrected_by));
      cell.tile.classList.toggle("uncounted", !cell.counted);
    }
    const wanted = new Set(own.map((cell) => cell.tile));
    for (const tile of [...tiles.children]) if (!wanted.has(tile)) tile.remove();
    let next = tiles.firstElementChild;
    for (const { tile } of own) tile === next ? (next = next.nextElementSibling) : tiles.insertBefore(tile, next);
    section.hidden = !own.length;
    section.querySelector("small").textContent = own.length;
    order.push(...own);
  }
  const kept = order.filter((cell) => selected.has(cell));
  if (order.includes(cursor)) select(kept, cursor, false);
  else select(order.slice(0, 1), (anchor = order[0]));
}

function select(chosen, at, scroll = true) {
  for (const cell of selected) cell.tile.ariaSelected = "false";
  selected = new Set(chosen);
  for (const cell of selected) cell.tile.ariaSelected = "true";
  cursor?.tile.classList.remove("cursor");
  const moved = cursor !== at;
  cursor = at;
  if (!cursor) return say("There is no cell to show.");
  cursor.tile.classList.add("cursor");
  galleries.setAttribute("aria-activedescendant", cursor.id);
  if (scroll) cursor.tile.scrollIntoView({ block: "nearest" });
  if (selected.size > 1) say(`${selected.size} selected`);
  const by = cursor.corrected_by ? `, by ${cursor.corrected_by}; the model said ${words[cursor.model_label]}` : "";
  byId("answer").textContent = `Selected: ${words[cursor.label]}${by}`;
  if (moved) showCloseUp(cursor);
}

function showCloseUp(cell) {
  clearTimeout(closeUpTimer);
  byId("cell").replaceChildren(); // never one cell's picture beside another's selection
  closeUpTimer = setTimeout(async () => {
    try {
      const html = await (await call(`/cell/${cell.id}`)).text();
      if (cell === cursor) byId("cell").innerHTML = html;
    } catch (error) {
      byId("cell").textContent = `The cell could not be shown: ${error.message}`;
    }
  }, 80);
}

function go(to, { shiftKey, toggle }) {
  if (!to) return;
  if (shiftKey) {
    const [first, last] = [order.indexOf(anchor), order.indexOf(to)].sort((a, b) => a - b);
    return select(order.slice(Math.max(first, 0), last + 1), to);
  }
  anchor = to;
  if (toggle) select(selected.has(to) ? [...selected].filter((cell) => cell !== to) : [...selected, to], to);
  else select(marking ? selected : [to], to);
}

// The nearest tile in the next row up or down.
function inNextRow(step) {
  const from = cursor.tile.getBoundingClientRect();
  let best, bestGap, rowTop;
  for (let at = order.indexOf(cursor) + step; order[at]; at += step) {
    const { top, left } = order[at].tile.getBoundingClientRect();
    if (Math.abs(top - from.top) < 2) continue;
    if (Math.abs(top - (rowTop ??= top)) > 2) break;
    if (!best || Math.abs(left - from.left) < bestGap) [best, bestGap] = [order[at], Math.abs(left - from.left)];
  }
  return best;
}

function retype(label) {
  if (!selected.size) return say("Select a cell first.");
  const chosen = [...selected];
  const labels = Object.fromEntries(chosen.map((cell) => [cell.id, label ?? cell.label]));
  const after = order.slice(order.findLastIndex((cell) => selected.has(cell)) + 1)[0] ?? cursor;
  for (const cell of chosen) Object.assign(cell, { label: labels[cell.id], corrected_by: byId("who").value || "you" });
  marking = false;
  draw();
  go(after, {});
  say("Saving…");
  save(async () => {
    const state = await (await call(`${base}/correct`, { labels })).json();
    actions.push({ action: state.action, chosen });
    say(`Saved: ${chosen.length} ${label ? `as ${words[label]}` : "confirmed"}`);
    return state;
  });
}

function undo() {
  save(async () => {
    const last = actions.at(-1);
    if (!last) return;
    const state = await (await call(`${base}/undo`, { action: last.action })).json();
    actions.pop();
    take(state);
    select(last.chosen, (anchor = last.chosen[0]));
    say("Undone");
  });
}

function onKey(event) {
  if (event.target.matches("#who") || event.altKey || !cursor) return;
  const key = event.key.toLowerCase();
  const at = order.indexOf(cursor);
  const moves = {
    arrowleft: () => order[at - 1],
    arrowright: () => order[at + 1],
    arrowup: () => inNextRow(-1),
    arrowdown: () => inNextRow(1),
    home: () => order[0],
    end: () => order.at(-1),
  };
  const typed = buttons.find((button) => button.dataset.key === key);
  if (event.ctrlKey || event.metaKey) {
    if (key === "a") select(order.filter((cell) => cell.label === cursor.label), cursor);
    else if (key === "z") undo();
    else return;
  } else if (key in moves) go(moves[key](), event);
  else if (key === " " && !event.target.matches("input")) {
    if (marking) go(cursor, { toggle: true });
    marking = true;
    say(`${selected.size} marked; Escape ends marking`);
  } else if (key === "escape") {
    marking = false;
    go(cursor, {});
  } else if (event.repeat) return; // a key held down must not re-type a whole gallery
  else if (typed) retype(typed.dataset.label);
  else if (key === "c") retype();
  else if (key === "u") undo();
  else return;
  event.preventDefault();
}

galleries.addEventListener("click", (event) => {
  marking = false;
  go(cells.get(event.target.closest(".tile")?.id), { shiftKey: event.shiftKey, toggle: event.ctrlKey || event.metaKey });
});
for (const button of buttons) button.addEventListener("click", () => retype(button.dataset.label));
byId("confirm").addEventListener("click", () => retype());
byId("undo").addEventListener("click", undo);
byId("uncounted").addEventListener("change", draw);
byId("who").value = localStorage.getItem("reviewer") ?? byId("who").value;
byId("who").addEventListener("change", () => localStorage.setItem("reviewer", byId("who").value));
document.addEventListener("keydown", onKey);
window.addEventListener("beforeunload", (event) => waiting && event.preventDefault());

try {
  take(await (await call(`${base}/state`)).json());
  galleries.focus({ preventScroll: true });
  byId("extras").innerHTML = await (await call(`${base}/extras`)).text();
} catch (error) {
  say(error.message, true);
}
