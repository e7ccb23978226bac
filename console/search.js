// The search page: the question, and the answer's summary, timeline, moments and player.

import { post } from "./api.js";
import { momentCard } from "./cards.js";
import { attempt, byId, newestOnly, render } from "./dom.js";
import { placePicker } from "./places.js";
import { rangePicker } from "./ranges.js";
import { headline, summary } from "./summary.js";
import { SECOND, spanOf } from "./time.js";
import { createTimeline } from "./timeline.js";
import { createViewer } from "./viewer.js";
import { editWatch } from "./watch-editor.js";

const FIRST_LIMIT = 20;
const MOST_MOMENTS = 500;
/** How much is marked on either side of a click in the timeline. */
const MARKED = 2 * SECOND;

const form = byId("search-form");
const fields = form.elements;
const places = placePicker(byId("search-places"), { onchange: rerun });
// A date field changes at each keystroke, so a question waits for the Search button, to keep the log of questions clean.
const ranges = rangePicker(byId("search-range"), { onchange: rerun, onedit: () => fields.text.value || rerun() });
const viewer = createViewer(byId("search-viewer"), drawMoments,
  "Choose a time in the timeline to play it. After a search, that is also how to mark a moment that was missed.", findLike);
const timeline = createTimeline(byId("timeline-place"), { onmoment: open, ontime: openTime });
const nextSignal = newestOnly();

let answer = null;
let moments = [];
let chosen = null;
let isLoaded = false;

const scope = () => ({ ...places.fields(), ...ranges.fields() });

function drawMoments() {
  render(byId("moments"), moments.map((moment) => momentCard(moment, () => open(moment), moment === chosen)));
  timeline.mark(moments, chosen);
}

function choose(subject, options) {
  chosen = subject;
  viewer.show(subject, options);
  drawMoments();
}

function open(subject) {
  choose(subject, { play: true });
}

function openTime({ camera, zone }, time, covered) {
  const span = { start: Math.max(time - MARKED, covered.start), end: Math.min(time + MARKED, covered.end) };
  open({ camera, zone, span, text: answer?.searched.text, about: answer?.text && { answer_id: answer.answer_id } });
}

function clear() {
  [answer, moments] = [null, []];
  byId("summary").replaceChildren();
  byId("more-moments").hidden = true;
  choose(null);
  timeline.clear();
}

/** With `like`, it finds the subjects that look like that one, on every camera. Such an answer takes no verdicts. */
function search(limit = FIRST_LIMIT, like = null) {
  const [signal, request] = [nextSignal(), scope()];
  const work = async () => {
    const sought = like ? { like: like.id } : { text: fields.text.value, verbatim: fields.verbatim.checked };
    answer = await post("query", { ...request, ...sought, limit }, signal);
    const { answer_id, searched, truncated } = answer;
    moments = answer.moments.map((moment, index) => (
      { ...moment, span: spanOf(moment), text: searched.text, about: !like && { answer_id, moment: index } }
    ));
    const words = !like && { text: searched.text, verbatim: true };
    const watch = () => editWatch({ ...places.fields(), text: searched.text, verbatim: fields.verbatim.checked });
    byId("summary").replaceChildren(summary(answer, !like && watch));
    byId("more-moments").hidden = !truncated || moments.length < limit || limit === MOST_MOMENTS;
    byId("more-moments").onclick = () => search(Math.min(5 * limit, MOST_MOMENTS), like);
    choose(moments[0] ?? null);
    timeline.load({ ...request, ...words, since: searched.since ?? undefined, until: searched.until ?? undefined });
    return headline(answer);
  };
  isLoaded = true;
  clear();
  return attempt(byId("search-outcome"), work, "Searching…");
}

function findLike(subject) {
  places.set({});
  fields.text.value = "";
  search(FIRST_LIMIT, subject);
}

/** With no question, the page browses the footage. */
function rerun() {
  if (fields.text.value.trim()) return search();
  nextSignal();
  isLoaded = true;
  clear();
  return attempt(byId("search-outcome"), () => void timeline.load(scope()));
}

export function askAgain(text, { verbatim = false } = {}) {
  form.reset();
  ranges.reset();
  places.set({});
  fields.text.value = text;
  fields.verbatim.checked = verbatim;
  location.hash = "search";
  search();
}

/** Drops the results, as the footage that they show has changed. */
export function forgetResults() {
  isLoaded = false;
  fields.text.value = "";
}

export function refresh() {
  places.draw();
  if (!isLoaded) rerun();
}

form.onsubmit = (event) => {
  event.preventDefault();
  search();
};
byId("search-viewer").onkeydown = ({ key }) => {
  if (key === "Escape") (byId("moments").querySelector('[aria-current="true"]') ?? fields.text).focus();
};
fields.text.oninput = () => fields.text.value || rerun();
