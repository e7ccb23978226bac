// Zones as boxes on a picture, which a mouse, a finger or the keyboard can draw, move and resize.

import { clamp, h, render } from "./dom.js";

/** Of a side, as a share of the picture. */
const SMALLEST = 0.03;
const STEP = 0.01;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
/** Each corner's two edges, as indexes into left, top, right and bottom. */
const CORNERS = [[0, 1], [2, 1], [0, 3], [2, 3]];

const share = (part) => `${(100 * part).toFixed(1)}%`;

function moved([left, top, right, bottom], [across, down]) {
  const [x, y] = [clamp(across, -left, 1 - right), clamp(down, -top, 1 - bottom)];
  return [left + x, top + y, right + x, bottom + y];
}

function stretched(edges, corner, by) {
  const next = [...edges];
  corner.forEach((edge, axis) => {
    const far = edges[(edge + 2) % 4];
    next[edge] = clamp(edge < 2 ? Math.min(edges[edge] + by[axis], far - SMALLEST) : Math.max(edges[edge] + by[axis], far + SMALLEST), 0, 1);
  });
  return next;
}

/**
 * `zones()` gives each `{key, name, edges, isFixed}`, whose `edges` are changed in place. `ondraw` is given the edges of
 * a new one, `onmove` a zone that has moved, and `ondelete` one that is to go.
 */
export function zoneBoxes(layer, { zones, ondraw, onmove, ondelete }) {
  /** The edges of the box that is being drawn. */
  let draft = null;

  const place = ([left, top, right, bottom]) => ({ left: share(left), top: share(top), width: share(right - left), height: share(bottom - top) });
  const zoneOf = (element) => zones().find((zone) => zone.key === element.closest(".zone")?.dataset.key);

  const box = ({ key, name, edges, isFixed }) =>
    h(isFixed ? "div.zone.fixed" : "div.zone",
      { "data-key": key, style: place(edges), ...(!isFixed && { tabindex: 0, role: "application", "aria-label": `Zone ${name}`, "aria-describedby": "zone-keys" }) },
      h("span.zone-name", name),
      !isFixed && CORNERS.map((_, index) => h("span.corner", { "data-corner": index })));

  const draw = () => render(layer, zones().map(box), draft && h("div.zone", { "data-key": "draft", style: place(draft) }));

  function pointOf({ clientX, clientY }) {
    const { left, top, width, height } = layer.getBoundingClientRect();
    return [clamp((clientX - left) / width, 0, 1), clamp((clientY - top) / height, 0, 1)];
  }

  layer.onpointerdown = (down) => {
    if (!down.isPrimary || down.button !== 0) return;
    const [zone, from, corner] = [zoneOf(down.target), pointOf(down), CORNERS[down.target.dataset.corner]];
    const before = zone?.edges;
    down.preventDefault();
    down.target.closest(".zone")?.focus({ preventScroll: true });
    layer.setPointerCapture(down.pointerId);
    layer.onpointermove = (move) => {
      if (!move.isPrimary) return;
      const to = pointOf(move);
      const by = to.map((at, axis) => at - from[axis]);
      if (zone) zone.edges = corner ? stretched(before, corner, by) : moved(before, by);
      else draft = [Math.min, Math.max].flatMap((pick) => to.map((at, axis) => pick(at, from[axis])));
      draw();
    };
    layer.onpointerup = layer.onpointercancel = (end) => {
      if (!end.isPrimary) return;
      const [drawn, isKept] = [draft, end.type === "pointerup"];
      draft = layer.onpointermove = layer.onpointerup = layer.onpointercancel = null;
      if (zone && !isKept) zone.edges = before;
      draw();
      if (zone) onmove(zone);
      // A tap is not a zone.
      else if (isKept && drawn && Math.min(drawn[2] - drawn[0], drawn[3] - drawn[1]) >= SMALLEST) ondraw(drawn, end.pointerType);
    };
  };

  layer.onkeydown = (event) => {
    const [zone, by] = [zoneOf(event.target), ARROWS[event.key]?.map((sign) => sign * STEP)];
    if (!zone || event.altKey || !(by || ["Delete", "Backspace"].includes(event.key))) return;
    event.preventDefault();
    if (!by) return ondelete(zone);
    zone.edges = event.shiftKey ? stretched(zone.edges, CORNERS[3], by) : moved(zone.edges, by);
    draw();
    onmove(zone);
  };

  return { draw };
}
