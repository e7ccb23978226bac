// The toggles that choose cameras and zones. With none chosen, all are meant.

import { storedPlaces } from "./device.js";
import { button, h, render } from "./dom.js";

const KEY_STEPS = { ArrowLeft: -1, ArrowRight: 1 };

/** `offer` gives the names to choose from, for the cameras that are chosen. */
export function placePicker(container, { kinds = ["cameras", "zones"], offer = storedPlaces, onchange } = {}) {
  let chosen = {};

  function choose(kind, names) {
    chosen = { ...chosen, [kind]: names };
    // The device refuses a zone that none of the cameras has.
    if (kind === "cameras") chosen.zones = chosen.zones?.filter((zone) => offer(names).zones.includes(zone));
    draw();
    onchange?.();
  }

  function group(kind) {
    const current = chosen[kind] ?? [];
    const names = [...new Set([...offer(chosen.cameras)[kind], ...current])].sort();
    // However many there are, a group is one stop for Tab, and the arrows move within it.
    const chip = (label, pressed, next, tabindex) =>
      button(label, () => choose(kind, next), { class: "chip", "aria-pressed": pressed, "data-key": label, tabindex });
    const toggled = (name) => (current.includes(name) ? current.filter((other) => other !== name) : [...current, name]);
    return (
      names.length > 0 &&
      h("div.chips", { role: "toolbar", "aria-label": kind },
        chip(`All ${kind}`, !current.length, [], 0),
        names.map((name) => chip(name, current.includes(name), toggled(name), -1)))
    );
  }

  const draw = () => render(container, kinds.map(group));

  container.onkeydown = (event) => {
    if (!KEY_STEPS[event.key] || event.altKey) return;
    const chips = [...event.target.parentNode.children];
    event.preventDefault();
    chips.at((chips.indexOf(event.target) + KEY_STEPS[event.key]) % chips.length).focus();
  };

  return {
    draw,
    /** The request's `cameras` and `zones`. */
    fields: () => Object.fromEntries(kinds.filter((kind) => chosen[kind]?.length).map((kind) => [kind, chosen[kind]])),
    set({ cameras, zones }) {
      chosen = { cameras, zones };
      draw();
    },
  };
}
