// Pure functions: what the cells look like once people's actions, saved or not, are played over the model's answers.

const FIELD_OF = { label: "given", red_cell: "given", platelet: "given", count: "countedAs", remark: "remark" };

/** The actions with `undone`. An undo also gets `target`, where its chain of undos began, and whether it `restores` it. */
export function withUndos(actions) {
  const undone = new Set();
  for (const action of actions.toReversed()) {
    if (action.kind === "undo" && !undone.has(action.tag)) undone.add(action.value);
  }
  const byTag = new Map();
  for (const action of actions) {
    const previous = action.kind === "undo" ? byTag.get(action.value) : undefined;
    const target = previous?.target ?? previous;
    const restores = previous?.kind === "undo" && !previous.restores;
    byTag.set(action.tag, { ...action, undone: undone.has(action.tag), target, restores });
  }
  return [...byTag.values()];
}

export const cellsOf = (action) => (action.target ?? action).cells;

function whyNotCounted(item) {
  if (item.label === "not_a_cell") return "not_a_cell";
  if (item.countedAs) return item.countedAs === "duplicate" ? "duplicate" : "";
  return item.why ?? "";
}

/** A Map by id of items with `label`, `given`, `by`, `countedAs`, `remark`, `why`, `toReview` and `unsaved`. */
export function replay(found, actions) {
  const blank = { given: null, by: null, countedAs: null, remark: null, unsaved: false };
  const items = new Map(found.map((item) => [item.id, { ...item, ...blank }]));
  for (const action of actions) {
    const field = action.undone ? undefined : FIELD_OF[action.kind];
    for (const [id, value] of Object.entries(cellsOf(action))) {
      const item = items.get(id);
      if (!item) continue;
      if (action.unsaved) item.unsaved = true;
      if (field) item[field] = value;
      if (field === "given") item.by = value && action.who;
    }
  }
  for (const item of items.values()) {
    item.label = item.given ?? item.model;
    item.why = whyNotCounted(item);
    item.toReview = Boolean(item.toReview) && !item.given;
  }
  return items;
}

/** What a change of this kind would overwrite. The server refuses the change if it holds something else. */
export const currentValue = (item, kind) => item[FIELD_OF[kind]];

export const commentOf = (actions) =>
  actions.findLast(({ kind, undone }) => kind === "comment" && !undone)?.value ?? "";
