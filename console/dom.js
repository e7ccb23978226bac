// Builds and updates elements. Strings only ever become text nodes and attribute values.

export const byId = (id) => document.getElementById(id);

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** `h("p.hint", {title: "…"}, "text")`. Children may be nested in arrays, and empty ones are skipped. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  if (classes.length) element.className = classes.join(" ");
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    // The content security policy forbids the attribute, but not the object.
    else if (name === "style") Object.assign(element.style, value);
    else if (name.startsWith("aria-") ? value != null : value || value === 0) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

export const button = (label, onclick, attributes) => h("button", { type: "button", onclick, ...attributes }, label);

/** A button that changes something. The second click of a double click would land on whatever has taken its place. */
export const action = (label, onpress, attributes) =>
  button(label, (event) => event.detail < 2 && event.currentTarget.ariaDisabled !== "true" && onpress(), attributes);

export const badge = (tone, text) => h(`span.badge.${tone}`, text);

/** Short facts with dots between them. A line breaks between two facts rather than within one. */
export const dotted = (...parts) =>
  h("p.hint.dotted", present(parts).map((part, index, all) => [h("span", part, index < all.length - 1 && " ·"), " "]));

/** A list of terms and values, without the pairs that have no value. */
export const facts = (pairs) =>
  h("dl.facts", Object.entries(pairs).map(([term, value]) => (value || value === 0) && [h("dt", term), h("dd", value)]));

/**
 * Makes `parent` show `children`, and keeps the nodes that it has where it can, so that a refresh takes away neither
 * the focus nor a selection. A `data-key` keeps an element from standing in for another, and of the handlers only
 * `onclick` is carried over.
 */
export function render(parent, ...children) {
  const spare = [...parent.childNodes];
  const nodes = present(children).map((child) => {
    const wanted = child instanceof Node ? child : new Text(child);
    const index = spare.findIndex((old) => old.nodeName === wanted.nodeName && old.dataset?.key === wanted.dataset?.key);
    return index < 0 ? wanted : patch(spare.splice(index, 1)[0], wanted);
  });
  spare.forEach((old) => old.remove());
  nodes.forEach((node, index) => {
    if (parent.childNodes[index] !== node) parent.insertBefore(node, parent.childNodes[index]);
  });
}

function patch(old, wanted) {
  if (old instanceof Text) {
    if (old.data !== wanted.data) old.data = wanted.data;
    return old;
  }
  for (const name of new Set([...old.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    if (value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else if (name === "style") old.style.cssText = value;
    else old.setAttribute(name, value);
  }
  old.onclick = wanted.onclick;
  render(old, ...wanted.childNodes);
  return old;
}

const TONES = ["busy", "done", "failed", "hint"];
const TOAST_MS = 8000;
const toastTimers = new WeakMap();

/** Puts a line in an `.outcome`, which screen readers announce. A `.toast` floats in sight, and its good news passes. */
export function tell(outcome, text = "", tone = "") {
  TONES.forEach((one) => outcome.classList.toggle(one, one === tone));
  if (!outcome.matches(".toast")) return render(outcome, text);
  clearTimeout(toastTimers.get(outcome));
  if (tone === "done") toastTimers.set(outcome, setTimeout(tell, TOAST_MS, outcome));
  render(outcome, text, text && tone === "failed" && button("Dismiss", () => tell(outcome)));
}

/** Runs what the operator has asked for, and brings into sight the text that it returns or the error that it throws. */
export async function attempt(outcome, work, meanwhile = "") {
  tell(outcome, meanwhile, "busy");
  try {
    tell(outcome, (await work()) ?? "", "done");
  } catch (error) {
    if (error.name !== "AbortError") tell(outcome, error.message, "failed");
  }
  if (outcome.firstChild) outcome.scrollIntoView({ block: "nearest" });
}

/** Gives a function that returns a new abort signal and fires the one before, so that a late reply is never shown. */
export function newestOnly() {
  let controller;
  return () => {
    controller?.abort();
    controller = new AbortController();
    return controller.signal;
  };
}

export const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

/** Where a pointer is along an element, from 0 to 1. */
export function shareAcross(element, event) {
  const { left, width } = element.getBoundingClientRect();
  return clamp((event.clientX - left) / width, 0, 1);
}
