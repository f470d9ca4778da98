// The calls to the review server.

const PATIENCE_MS = 30_000;

/** The server understood the request and said no: sending it again will not help. */
export class Refusal extends Error {}

async function call(url, options) {
  let response;
  try {
    response = await fetch(url, { signal: AbortSignal.timeout(PATIENCE_MS), ...options });
  } catch (cause) {
    throw new Error("The server does not answer.", { cause });
  }
  if (response.ok) return response.status === 204 ? null : response.json();
  if (response.status === 401) throw new Error("Open the address that smearflow printed, in this browser.");
  const text = await response.text();
  throw response.status === 400 || response.status === 404 ? new Refusal(text) : new Error(text);
}

/** JSON, or null if the server has nothing new. */
export const get = (url, query = {}, options = {}) => call(`${url}?${new URLSearchParams(query)}`, options);

export const post = (url, body) =>
  call(url, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });

/** Let the server read the sample that "Next sample" leads to. If it cannot, opening that sample will say why. */
export const prepareNext = (after = "") => post(`/api/next/prepare?after=${after}`).catch(() => {});

/** Call `look` now, and again every two seconds while the page is in view, never two at a time. */
export async function poll(look) {
  for (let first = true; ; first = false) {
    if (first || !document.hidden) await look();
    await new Promise((resolve) => setTimeout(resolve, 2000));
  }
}
