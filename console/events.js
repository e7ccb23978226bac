// The watches' recent occurrences, with their pictures and feedback.

import { post } from "./api.js";
import { lasting, thumbnail } from "./cards.js";
import { badge, button, byId, dotted, h, render } from "./dom.js";
import { MINUTE, dayAndClock, spanOf } from "./time.js";
import { verdictButtons } from "./verdicts.js";
import { openViewer } from "./viewer.js";
import { percent, place } from "./words.js";

const LIMIT = 60;
/** Each reply has fresh links. Taking them every time would load every picture again. */
const KEEP_LINKS = 10 * MINUTE;

let occurrences = new Map();

function row(occurrence) {
  const { event_id, watch, phase, span, confidence } = occurrence;
  const when = dayAndClock(span.start);
  return h("li.panel.event", { "data-key": event_id },
    button(thumbnail(occurrence.thumbnail_url), () => openViewer(occurrence, draw), { class: "card", "aria-label": `Play ${watch}, ${when}` }),
    h("div.stack",
      h("div",
        h("div.heading", h("h3", watch), phase === "start" ? badge("warn", "happening now") : h("span.confidence", percent(confidence))),
        dotted(place(occurrence), when, lasting(occurrence))),
      h("div.row.small", verdictButtons(occurrence, ["right", "wrong"], byId("watches-outcome"), draw),
        occurrence.verdict && !["right", "wrong"].includes(occurrence.verdict) && badge("idle", occurrence.verdict))));
}

function draw() {
  const newestFirst = [...occurrences.values()].sort((a, b) => b.span.start - a.span.start);
  render(byId("events"), newestFirst.length ? newestFirst.map(row) : h("li.empty", "No watch has fired yet."));
}

export async function refreshEvents() {
  const { events } = await post("events", { limit: LIMIT });
  const latest = new Map(events.map((event) => [event.event_id, event]));
  occurrences = new Map([...latest].map(([event_id, event]) => {
    const known = occurrences.get(event_id) ?? { about: { event_id } };
    if (known.seq !== event.seq || Date.now() - known.linkedAt > KEEP_LINKS) {
      Object.assign(known, { open_start: false, open_end: false }, event, { span: spanOf(event), linkedAt: Date.now() });
    }
    return [event_id, known];
  }));
  draw();
}
