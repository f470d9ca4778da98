// Changes that the server has not yet confirmed are kept in the browser, so that they outlast a reload or a crash.

const PREFIX = "unsent/";
const keyOf = (sampleId, action) => `${PREFIX}${sampleId}/${action.tag}`;

export const keep = (sampleId, action) => localStorage.setItem(keyOf(sampleId, action), JSON.stringify(action));
export const drop = (sampleId, action) => localStorage.removeItem(keyOf(sampleId, action));

/** A sample's unsent actions, oldest first. */
export const of = (sampleId) =>
  Object.keys(localStorage)
    .filter((key) => key.startsWith(`${PREFIX}${sampleId}/`))
    .sort()
    .map((key) => JSON.parse(localStorage.getItem(key)));

let lastTime = 0;

/** Names an action for good, so that the server stores it once however often it is sent. Later tags sort later. */
export function newTag() {
  lastTime = Math.max(Date.now(), lastTime + 1);
  return lastTime.toString(36) + crypto.getRandomValues(new Uint32Array(1))[0].toString(36);
}
