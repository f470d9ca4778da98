// Starts the page of one sample.

import { prepareNext } from "./api.js";
import * as closeup from "./closeup.js";
import * as controls from "./controls.js";
import { askName } from "./dialogs.js";
import { byId } from "./dom.js";
import * as field from "./field.js";
import * as gallery from "./gallery.js";
import * as history from "./history.js";
import { select } from "./selection.js";
import { sampleId, state, subscribe } from "./state.js";
import * as summary from "./summary.js";
import * as sync from "./sync.js";

const PICTURES_MS = 1000; // this sample's pictures come before the next sample

for (const part of [controls, summary, gallery, closeup, field, history]) part.start();

subscribe(["server"], (before) => {
  if (before.server) return;
  const linked = location.hash.slice(1);
  select(state.items.has(linked) ? linked : state.sections[0]?.items[0].id);
  byId("work").focus();
  if (!state.who) askName();
  setTimeout(prepareNext, PICTURES_MS, sampleId);
});

// Back leads to the list as it was left, with its search and order.
byId("back").search = sessionStorage.getItem("list") ?? "";

await sync.start();
if (!state.server) byId("message").textContent = state.offline;
