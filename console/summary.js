// Says how a question was understood, and how much of its range the answer speaks for.

import { button, dotted, h } from "./dom.js";
import { SECOND, dayAndClock, duration, lengthOf, range, spanOf } from "./time.js";
import { count, place, plain, quoted, reason } from "./words.js";

const total = (stretches) => stretches.reduce((sum, stretch) => sum + lengthOf(spanOf(stretch)), 0);

/** Zones repeat their camera's time, so each camera counts once, by its view with the most. */
function cameraTime(stretches) {
  const cameras = [...Map.groupBy(stretches, (stretch) => stretch.camera).values()];
  const longestView = (ofCamera) => Math.max(...[...Map.groupBy(ofCamera, place).values()].map(total));
  return duration(cameras.reduce((sum, ofCamera) => sum + longestView(ofCamera), 0));
}

function searchedRange({ since, until }) {
  if (since && until) return range(spanOf({ start: since, end: until }));
  if (since) return `since ${dayAndClock(Date.parse(since))}`;
  return until ? `up to ${dayAndClock(Date.parse(until))}` : "all footage";
}

export function headline({ status, moments, complete, truncated, count: counted }) {
  if (status === "no_footage") return "No footage to search";
  if (status === "no_match") return complete ? "No match" : "No match in what could be searched";
  return (counted === undefined ? "" : `Counted ${counted}, in `) + count(moments.length, "moment") + (truncated ? ", and there may be more" : "");
}

export function gapReport(gaps, title = "Not searched") {
  if (!gaps.length) return null;
  const reasons = [...Map.groupBy(gaps, (gap) => gap.reason)].map(([code, some]) => `${cameraTime(some)} ${reason(code)}`);
  return h("details.notice",
    h("summary", h("strong", `${title}: `), reasons.join(", ")),
    h("ul", { tabindex: 0 }, gaps.map((gap) => h("li", `${place(gap)}, ${range(spanOf(gap))}: ${reason(gap.reason)}`))));
}

/** How much footage a reply speaks for. */
export function extent({ coverage, complete }) {
  const cameras = count(new Set(coverage.map((stretch) => stretch.camera)).size, "camera");
  return coverage.length > 0 && `${cameraTime(coverage)} from ${cameras}${complete ? ", with no gaps" : ""}`;
}

/** What was checked beyond the look, and which places the question named. */
function readAs({ look, movements = [], handling, together, longer_than_s, unattended, cameras = [], zones = [] }) {
  const parts = [
    ...movements.map(plain),
    handling,
    together && `${together} or more together`,
    longer_than_s && `for more than ${duration(longer_than_s * SECOND)}`,
    unattended && "unattended",
    ...cameras.map((name) => `camera ${name}`),
    ...zones.map((name) => `zone ${name}`),
  ].filter(Boolean);
  return parts.length > 0 && dotted(h("span", "Read as ", look && h("bdi", quoted(look))), parts);
}

export function summary(answer, onwatch) {
  const { searched, gaps, took_ms } = answer;
  return h("div.stack",
    h("div.heading",
      dotted(h("span", "Looked for ", h("strong", h("bdi", quoted(searched.text)))), searchedRange(searched), extent(answer), `${took_ms} ms`),
      onwatch && button("Watch for this", onwatch)),
    readAs(searched.understood),
    searched.unchecked.map((what) => h("p.notice", h("strong", "Not checked: "), h("bdi", what))),
    gapReport(gaps));
}
