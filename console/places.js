// The toggles that choose cameras and zones. With none chosen, all are meant.

import { knownPlaces } from "./device.js";
import { button, h, render } from "./dom.js";

export function placePicker(container, { kinds = ["cameras", "zones"], onchange } = {}) {
  let chosen = {};

  function group(kind) {
    const names = [...new Set([...knownPlaces()[kind], ...(chosen[kind] ?? [])])].sort();
    const chip = (label, pressed, next) => {
      const choose = () => {
        chosen = { ...chosen, [kind]: next };
        draw();
        onchange?.();
      };
      return button(label, choose, { class: "chip", "aria-pressed": pressed, "data-key": label });
    };
    const current = chosen[kind] ?? [];
    const toggled = (name) => (current.includes(name) ? current.filter((other) => other !== name) : [...current, name]);
    return (
      names.length > 0 &&
      h("div.chips", { role: "group", "aria-label": kind },
        chip(`All ${kind}`, !current.length, []),
        names.map((name) => chip(name, current.includes(name), toggled(name))))
    );
  }

  const draw = () => render(container, kinds.map(group));

  return {
    draw,
    /** The request's `cameras` and `zones`. */
    fields: () => Object.fromEntries(kinds.filter((kind) => chosen[kind]?.length).map((kind) => [kind, chosen[kind]])),
    set(fields) {
      chosen = fields;
      draw();
    },
  };
}
