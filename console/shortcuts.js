// Buttons that a key also presses.

import { action, h } from "./dom.js";

const SIGNS = { Escape: "Esc" };

/** `key` is as `aria-keyshortcuts` has it, such as `K` or `Shift+Q`. */
export function keyed(label, key, onpress, attributes) {
  const sign = h("kbd", { "aria-hidden": true }, SIGNS[key] ?? key.replace("Shift+", "⇧"));
  return action([label, sign], onpress, { "aria-keyshortcuts": key, "data-key": key, ...attributes });
}

function keyName({ key, shiftKey }) {
  if (key.length > 1) return key;
  // Some keyboards need Shift for their digits.
  return (shiftKey && /\p{L}/u.test(key) ? "Shift+" : "") + key.toUpperCase();
}

/** While `page` shows and no dialog does, a key presses the button in it that names that key. */
export function listenForKeys(page) {
  addEventListener("keydown", (event) => {
    const { target, key } = event;
    if (page.hidden || !key || event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
    // An Enter that is kept down would press the button that has the focus again and again.
    if (event.repeat && key === "Enter") return event.preventDefault();
    if (document.querySelector("dialog[open]")) return;
    if (target.matches("input") ? !["Enter", "Escape"].includes(key) : key === "Enter" && target.matches("a, button, summary")) return;
    const pressed = [...page.querySelectorAll("[aria-keyshortcuts]")].find((one) => one.ariaKeyShortcuts === keyName(event));
    if (!pressed) return;
    event.preventDefault();
    if (!event.repeat) pressed.click();
  });
}
