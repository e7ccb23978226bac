// A lane for each camera and zone, over one time axis that can be zoomed and moved.

import { post } from "./api.js";
import { keepTrying } from "./connection.js";
import { button, clamp, h, newestOnly, render } from "./dom.js";
import { createLane, curveScale } from "./lane.js";
import { SECOND, hull, iso, lengthOf, middleOf, overlap, range, sameSpan, shareOf, spanOf, ticks } from "./time.js";
import { place } from "./words.js";

const SHORTEST = 10 * SECOND;
const ZOOM = 3;
const PIXELS_A_TICK = 100;
const LABEL_PIXELS = 60;
const POINTS = 400;
/** A range opens on its footage if all of that lies within this share of it. */
const SPARSE = 0.1;

export function createTimeline(container, { onmoment, ontime }) {
  const nextSignal = newestOnly();
  const [title, outcome, axis, rows] = [h("p.hint"), h("p.outcome", { role: "status" }), h("div.axis"), h("div.lanes")];
  const readout = h("p.readout.hint");
  const tool = (sign, label, onclick) => button(sign, onclick, { "aria-label": label, title: label });
  const tools = {
    earlier: tool("‹", "Earlier", () => look(middleOf(shown) - lengthOf(shown) / 2, lengthOf(shown))),
    later: tool("›", "Later", () => look(middleOf(shown) + lengthOf(shown) / 2, lengthOf(shown))),
    out: tool("−", "Zoom out", () => look(middleOf(shown), lengthOf(shown) * ZOOM)),
    in: tool("+", "Zoom in", () => look(focus(), lengthOf(shown) / ZOOM)),
    all: button("All", () => fetchViews(), { title: "Show the whole range, up to now" }),
  };
  const key = (kind, label) => h(`span.key.${kind}`, label);
  const answerKeys = [key("of-curve", "Match"), key("of-moment", "Moment")];
  const chart = h("div", axis, rows,
    h("div.legend", key("of-footage", "Footage"), key("of-gap", "Gap"), answerKeys, readout));
  const root = h("section.panel.timeline", { "aria-label": "Timeline", hidden: true },
    h("div.heading", title, h("div.tools", Object.values(tools))), outcome, chart);
  container.append(root);

  let request, whole, shown;
  let lanes = [];
  let marked = { moments: [], chosen: null };

  /** Zooming in keeps the chosen moment in sight. */
  const focus = () => middleOf(marked.chosen && overlap(marked.chosen.span, shown) ? marked.chosen.span : shown);

  function look(middle, wanted) {
    if (!whole) return;
    const length = Math.min(Math.max(wanted, SHORTEST), lengthOf(whole));
    const start = clamp(middle - length / 2, whole.start, whole.end - length);
    shown = { start, end: start + length };
    fetchViews({ since: iso(shown.start), until: iso(shown.end) });
  }

  const lookAround = (span) => look(middleOf(span), 1.5 * lengthOf(span));

  function fetchViews(part, { fits = false } = {}) {
    const signal = nextSignal();
    root.hidden = false;
    return keepTrying(outcome, async () => {
      const reply = await post("timeline", { ...request, ...part, points: POINTS }, signal);
      if (!reply.views.length || !(lengthOf(spanOf(reply)) > 0)) return request.since || request.until ? "There is no footage in that range." : "There is no footage yet.";
      shown = spanOf(reply);
      if (!part) whole = shown;
      draw(reply.views);
      const covered = reply.views.flatMap((view) => view.coverage.map(spanOf));
      if (fits && covered.length && lengthOf(hull(...covered)) < SPARSE * lengthOf(whole)) lookAround(hull(...covered));
    }, signal, lanes.length ? "" : "Loading the timeline…");
  }

  function draw(views) {
    const scale = curveScale(views);
    const onzoom = (span) => look(middleOf(span), lengthOf(span));
    lanes = views.map((view) => createLane(view, shown, scale, { onmoment, ontime, onzoom, onnarrow: lookAround, onpoint: (text) => render(readout, text) }));
    rows.replaceChildren(...lanes.map((lane) => lane.element));
    root.style.setProperty("--longest-name", Math.max(...views.map((view) => place(view).length)));
    render(title, range(shown), !sameSpan(shown, whole) && `, out of ${range(whole)}`);
    chart.hidden = false;
    answerKeys.forEach((one) => (one.hidden = !scale));
    const [atStart, atEnd] = [shown.start <= whole.start, shown.end >= whole.end];
    // Not `disabled`, which would drop the focus of whoever has just pressed it.
    tools.earlier.ariaDisabled = atStart;
    tools.later.ariaDisabled = atEnd;
    tools.out.ariaDisabled = atStart && atEnd;
    tools.in.ariaDisabled = lengthOf(shown) <= SHORTEST;
    drawAxis();
    mark(marked.moments, marked.chosen);
  }

  function drawAxis() {
    if (!lanes.length) return;
    const fits = ({ time }) => (1 - shareOf(shown, time)) * axis.clientWidth >= LABEL_PIXELS;
    const labels = ticks(shown, Math.max(axis.clientWidth / PIXELS_A_TICK, 4)).filter(fits);
    render(axis, labels.map(({ time, label }) => h("span", { style: { left: `${100 * shareOf(shown, time)}%` } }, label)));
  }

  function mark(moments, chosen) {
    marked = { moments, chosen };
    lanes.forEach((lane) => lane.mark(moments, chosen));
  }

  function load(wanted) {
    request = wanted;
    return fetchViews(undefined, { fits: true });
  }

  function clear() {
    nextSignal();
    [lanes, whole] = [[], null];
    render(title);
    root.hidden = chart.hidden = true;
  }

  new ResizeObserver(drawAxis).observe(axis);
  return { load, mark, clear };
}
