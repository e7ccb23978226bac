// One camera's or zone's row of the timeline: coverage, gaps, the match curve and the moments.

import { button, clamp, h, render, shareAcross } from "./dom.js";
import { TICK, dayAndClock, duration, lengthOf, middleOf, overlap, placed, range, shareOf, spanOf, timeAt } from "./time.js";
import { judgedSpan } from "./verdicts.js";
import { percent, place, reason } from "./words.js";

/** Curves are stretched no further than this spread of similarity, so that noise stays flat. */
const LEAST_SPREAD = 0.1;
const LEAST_DRAG_PIXELS = 8;
/** Footage that has less of a lane than this is too narrow to see or to point at. */
const NARROW = 0.03;
const KEY_STEPS = { ArrowLeft: -0.01, ArrowRight: 0.01, PageDown: -0.1, PageUp: 0.1, Home: -1, End: 1 };

/** Maps a similarity to a height from 0 to 1, alike in all lanes. Null if there are no curves. */
export function curveScale(views) {
  const values = views.flatMap((view) => view.curve ?? []).filter((value) => value !== null).sort((a, b) => a - b);
  if (!values.length) return null;
  const spread = Math.max(values.at(-1) - values[0], LEAST_SPREAD);
  return (value) => (value - values[0]) / spread;
}

function curve(values, scale, shown) {
  const element = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
  const [runs, stepsAFrame] = [[], (values.length * TICK) / lengthOf(shown)];
  values.forEach((value, step) => {
    if (value === null) return;
    if (runs.at(-1)?.end !== step) runs.push({ start: step, points: [] });
    const [run, y] = [runs.at(-1), (0.92 - 0.8 * scale(value)).toFixed(3)];
    // Zoomed in, a frame covers several steps. One point in their middle keeps the curve from being a staircase.
    if (value === values[step - 1] && step - run.level < stepsAFrame) run.points.pop();
    else run.level = step;
    run.points.push(`${(run.level + step + 1) / 2},${y}`);
    run.first ??= y;
    Object.assign(run, { end: step + 1, last: y });
  });
  const line = ({ start, first, points, end, last }) => `M${start},${first} ${points.join(" ")} ${end},${last}`;
  const [svg, area, stroke] = [element("svg"), element("path"), element("path")];
  area.setAttribute("d", runs.map((run) => `${line(run)} V1 H${run.start} Z`).join(""));
  stroke.setAttribute("d", runs.map(line).join(""));
  svg.setAttribute("viewBox", `0 0 ${values.length} 1`);
  svg.setAttribute("preserveAspectRatio", "none");
  svg.append(area, stroke);
  return svg;
}

/** The narrow footage that has no other near it. Stretches that lie close together count as one. */
function islands(coverage, shown) {
  const [least, groups] = [NARROW * lengthOf(shown), []];
  for (const span of coverage) {
    if (span.start - groups.at(-1)?.end < least) groups.at(-1).end = span.end;
    else groups.push({ ...span });
  }
  return groups.filter((group) => lengthOf(group) < least);
}

export function createLane(view, shown, scale, { onmoment, ontime, onzoom, onnarrow, onpoint }) {
  const coverage = view.coverage.map(spanOf);
  const gaps = view.gaps.map((gap) => ({ ...spanOf(gap), reason: reason(gap.reason) }));
  const [cursor, selection, marks] = [h("span.cursor"), h("span.selection", { hidden: true }), h("div")];
  const track = h("div.track",
    { role: "slider", tabindex: 0, "aria-label": `${place(view)}: choose a time, and press Enter to play it`, "aria-valuemin": 0, "aria-valuemax": 100 },
    coverage.map((span) => h("span.footage", { style: placed(shown, span) })),
    gaps.map((gap) => h("span.gap", { style: placed(shown, gap), title: `${range(gap)}: ${gap.reason}` }, h("span", gap.reason))),
    view.curve && scale && curve(view.curve, scale, shown),
    selection, cursor);

  let share, pressed;
  const holding = (spans, time) => spans.find((span) => span.start <= time && time <= span.end);

  function point(at) {
    share = at;
    const time = timeAt(shown, share);
    cursor.style.left = `${100 * share}%`;
    track.ariaValueNow = Math.round(100 * share);
    track.ariaValueText = `${dayAndClock(time)}: ${holding(coverage, time) ? "footage" : (holding(gaps, time)?.reason ?? "no footage")}`;
  }

  function move(at) {
    point(at);
    onpoint(track.ariaValueText);
  }

  function open() {
    const time = Math.round(timeAt(shown, share));
    const covered = holding(coverage, time);
    if (covered) ontime(view, time, covered);
  }

  const dragged = () => ({ start: timeAt(shown, Math.min(pressed, share)), end: timeAt(shown, Math.max(pressed, share)) });

  function release() {
    pressed = undefined;
    selection.hidden = true;
  }

  track.onpointerdown = (event) => {
    if (event.button) return;
    track.setPointerCapture(event.pointerId);
    move((pressed = shareAcross(track, event)));
  };
  track.onpointermove = (event) => {
    move(shareAcross(track, event));
    if (pressed === undefined) return;
    selection.hidden = Math.abs(share - pressed) * track.clientWidth < LEAST_DRAG_PIXELS;
    Object.assign(selection.style, placed(shown, dragged()));
  };
  track.onpointerup = () => {
    if (pressed === undefined) return;
    if (selection.hidden) open();
    else onzoom(dragged());
    release();
  };
  track.onpointercancel = release;
  track.onkeydown = (event) => {
    const step = KEY_STEPS[event.key];
    if (step) move(clamp(share + Math.sign(step) * Math.max(Math.abs(step), TICK / lengthOf(shown)), 0, 1));
    else if (event.key === "Enter") open();
    else return;
    event.preventDefault();
  };
  point(coverage.length ? clamp(shareOf(shown, coverage[0].start + TICK), 0, 1) : 0);

  function mark(moments, chosen) {
    const isHere = (subject) => subject && place(subject) === place(view) && overlap(subject.span, shown);
    const marker = (moment) => {
      const label = `${range(judgedSpan(moment))}, ${percent(moment.confidence)} confidence`;
      // The cards lead to the same moments, so the keyboard need not stop at each twice.
      const attributes = { class: "moment", tabindex: -1, title: label, "aria-label": label, "aria-current": moment === chosen };
      return button(null, () => onmoment(moment), { ...attributes, style: placed(shown, judgedSpan(moment)) });
    };
    render(marks,
      moments.filter(isHere).map(marker),
      isHere(chosen) && !moments.includes(chosen) && h("span.browsed", { style: placed(shown, chosen.span) }));
  }

  const island = (span) => {
    const label = `Zoom in to ${duration(lengthOf(span))} of ${place(view)}: ${range(span)}`;
    const left = `clamp(0%, ${100 * shareOf(shown, middleOf(span))}% - var(--island) / 2, 100% - var(--island))`;
    return button("+", () => onnarrow(span), { class: "island", title: label, "aria-label": label, style: { left } });
  };

  return { element: h("div.lane", h("span.name", { title: place(view) }, place(view)), h("div.plot", track, marks, islands(coverage, shown).map(island))), mark };
}
