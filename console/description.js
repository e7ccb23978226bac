// Shows a description: its events, how far it has come, and what it leaves out.

import { lasting, thumbnail } from "./cards.js";
import { button, dotted, h } from "./dom.js";
import { inWords } from "./errors.js";
import { extent, gapReport } from "./summary.js";
import { SECOND, clock, day, duration, hull, range, spanOf } from "./time.js";
import { count, place } from "./words.js";

export function stepText({ phase, done, total }) {
  if (phase === "waiting") return "Waiting for another description…";
  if (phase === "captioning") return `Writing caption ${done + 1} of ${total}…`;
  return total ? `Looking for events: ${duration(done * SECOND)} of ${duration(total * SECOND)}…` : "Looking for events…";
}

export function headline({ status, events, complete, truncated }) {
  if (status === "no_footage") return "No footage in that range";
  if (status === "no_match") return complete && !truncated ? "No events found" : "No events found in what could be examined";
  return (truncated ? "The latest " : "") + count(events.length, "event");
}

function captionReport({ events, caption_error }) {
  if (!caption_error) return null;
  const written = events.filter((event) => event.caption).length;
  const lead = written ? `No caption for ${events.length - written} of ${count(events.length, "event")}: ` : "No captions: ";
  const why = caption_error.code === "cancelled" ? "it was cancelled. Describe again to write the rest." : inWords(caption_error);
  return h("p.notice", h("strong", lead), h("bdi", why));
}

/** `onrange` is given the time that is still to be described. */
export function account(description, onrange) {
  const { events, coverage, gaps, truncated, captioner } = description;
  const whole = coverage.length > 0 && hull(...[...coverage, ...gaps].map(spanOf));
  const earlier = () => onrange({ start: whole.start, end: Date.parse(events[0].start) });
  return h("div.stack",
    dotted(whole && range(whole), extent(description), events.some((event) => event.caption) && `captions by ${captioner}`),
    truncated && events.length > 0 && h("div.notice.heading.small", h("p", h("strong", "Earlier events are left out.")), button("Describe the time before", earlier)),
    gapReport(gaps, "Not examined"),
    captionReport(description));
}

/** The events from the index `firstAwaited` on may still get a caption. */
export function eventRows(events, { firstAwaited, isChosen, onplay, onsearch }) {
  return events.map((event, index) => {
    const { span, caption } = event;
    const isNewDay = index === 0 || day(span.start) !== day(events[index - 1].span.start);
    const content = [
      thumbnail(event.thumbnail_url),
      h("span.told",
        h("span", h("strong", clock(span.start)), " ", h("span.hint", `${place(event)} · ${lasting(event)}`)), " ",
        caption ? h("bdi", caption) : h("span.hint", index >= firstAwaited ? "Waiting for its caption…" : "No caption")),
    ];
    return [
      isNewDay && h("li.day", { "data-key": day(span.start), role: "presentation" }, h("h2", day(span.start))),
      h("li.happening.small",
        button(content, () => onplay(event), { class: "card", "aria-current": isChosen(event) }),
        caption && button("Find more", () => onsearch(caption), { title: "Search all footage for this caption", "aria-label": `Find more: ${caption}` })),
    ];
  });
}
