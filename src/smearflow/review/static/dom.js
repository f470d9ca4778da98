// Building the page. Text only ever becomes text nodes, so names and remarks cannot turn into markup.

export const byId = (id) => document.getElementById(id);

/** An element. Attributes whose value is a function are listeners; null, undefined and false are left out. */
export function el(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else if (value !== null && value !== undefined && value !== false) element.setAttribute(name, value);
  }
  return fill(element, ...children);
}

/** A sentence's text, with each command that stands between backticks set as code. */
export function withCommands(sentence) {
  return (sentence ?? "").split("`").map((part, index) => (index % 2 ? el("code", {}, part) : part));
}

/** Replace an element's children, leaving out the empty ones. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(2).filter((child) => child));
  return element;
}

/** Give a parent exactly these children, moving as few as possible, so that scrolling and focus stay. */
export function arrange(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child === next) next = next.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}

const shownIn = new WeakMap();

/** Fill an element only when `data` differs from last time, so that a button is not replaced under a click. */
export function show(element, data, build) {
  const text = JSON.stringify(data);
  if (shownIn.get(element) !== text) fill(element, build());
  shownIn.set(element, text);
}
