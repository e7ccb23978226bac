// The head's distribution over a moment's position and duration, as a heat map.

import { post } from "./api.js";
import { keepTrying } from "./connection.js";
import { clamp, facts, h, render, shareAcross } from "./dom.js";
import { TICK, agreement, duration, lengthOf, preciseClock, spanOf } from "./time.js";

/** The share of the probability that the stated ranges hold. */
const CREDIBLE = 0.8;

/** An interval counts as a reading of the moment from this intersection over union. Others are other candidates. */
const SAME_MOMENT = 0.3;

let isWanted = true;

/** The interval at a point of the square, whose sides run from 0 to 1. */
function intervalAt(footage, position, share) {
  const length = share * lengthOf(footage);
  const start = footage.start + position * (lengthOf(footage) - length);
  return { start: Math.round(start), end: Math.round(start + Math.max(length, TICK)) };
}

const probabilityOf = (intervals) => intervals.reduce((sum, interval) => sum + interval.probability, 0);

/** The values between which the middle `CREDIBLE` of the probability lies. */
function credible(intervals, valueOf) {
  const sorted = intervals.toSorted((a, b) => valueOf(a) - valueOf(b));
  const total = probabilityOf(sorted);
  return [(1 - CREDIBLE) / 2, (1 + CREDIBLE) / 2].map((quantile) => {
    let sum = 0;
    return valueOf(sorted.find((interval) => (sum += interval.probability) >= quantile * total));
  });
}

function heatMap({ grid, cells }) {
  const canvas = h("canvas", { width: grid, height: grid, role: "img", "aria-label": "Probability by position and duration" });
  const pen = canvas.getContext("2d");
  const peak = Math.max(...cells.map((cell) => cell[2]));
  for (const [position, length, probability] of cells) {
    // The root keeps the lighter modes visible beside the peak.
    const heat = Math.sqrt(probability / peak);
    pen.fillStyle = `hsl(${185 - 140 * heat} 90% ${35 + 35 * heat}% / ${Math.min(4 * heat, 1)})`;
    pen.fillRect(position, grid - 1 - length, 1, 1);
  }
  return canvas;
}

function figure(reply, span) {
  const [footage, last] = [spanOf(reply), reply.grid - 1];
  const intervals = reply.cells.map(([position, length, probability]) => (
    { ...intervalAt(footage, position / last, length / last), probability }
  ));
  const near = intervals.filter((interval) => agreement(interval, span) >= SAME_MOMENT);
  const between = (valueOf, format) => near.length > 0 && credible(near, valueOf).map(format).join(" – ");
  const say = (interval) => `${preciseClock(interval.start)} for ${duration(lengthOf(interval))}`;
  const [canvas, readout] = [heatMap(reply), h("p.hint", "The ring is this moment.")];
  const pointed = (event) => {
    const { bottom, height } = canvas.getBoundingClientRect();
    return intervalAt(footage, shareAcross(canvas, event), clamp((bottom - event.clientY) / height, 0, 1));
  };
  canvas.onpointermove = (event) => render(readout, say(pointed(event)));
  canvas.onpointerleave = () => render(readout, "The ring is this moment.");

  const percentOf = (share) => `${100 * clamp(share, 0, 1)}%`;
  const ring = h("span.ring", { style: {
    left: percentOf((span.start - footage.start) / Math.max(lengthOf(footage) - lengthOf(span), 1)),
    bottom: percentOf(lengthOf(span) / lengthOf(footage)),
  } });
  return h("div.figure",
    h("div.square", h("span.up.hint", "duration →"), h("div.map", canvas, ring), h("span.along.hint", "position →")),
    h("div.stack",
      facts({
        Starts: between((interval) => interval.start, preciseClock),
        Ends: between((interval) => interval.end, preciseClock),
        Lasts: between(lengthOf, duration),
      }),
      h("p.hint",
        near.length > 0 && `The ranges hold ${100 * CREDIBLE}% of the probability near this moment. `,
        `Other bright spots are other candidates in the ${duration(lengthOf(footage))} around.`),
      readout));
}

export function distribution({ about, span }, signal) {
  const [body, outcome] = [h("div"), h("p.outcome", { role: "status" })];
  const details = h("details.distribution", { open: isWanted }, h("summary", "Position and duration"), outcome, body);
  details.ontoggle = () => {
    isWanted = details.open;
    if (!details.open || body.firstChild) return;
    keepTrying(outcome, async () => {
      const reply = await post("distribution", about, signal);
      if (!reply.cells.length) return "No interval stands out.";
      body.replaceChildren(figure(reply, span));
    }, signal, "Reading the footage again…");
  };
  return details;
}
