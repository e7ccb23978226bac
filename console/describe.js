// The "What happened?" page: it runs a description, and follows it while it works.

import { leadTo, readScope, remember, scopeFields, toFields } from "./address.js";
import { get, post } from "./api.js";
import { keepTrying } from "./connection.js";
import { account, eventRows, headline, stepText } from "./description.js";
import { byId, newestOnly, render, tell } from "./dom.js";
import { placePicker } from "./places.js";
import { rangePicker } from "./ranges.js";
import { askAgain } from "./search.js";
import { iso, sameSpan, spanOf } from "./time.js";
import { createViewer, openViewer } from "./viewer.js";
import { place } from "./words.js";

const POLL_MS = 500;
const FIRST_SCOPE = { since: "1h" };

const form = byId("describe-form");
const outcome = byId("describe-outcome");
const places = placePicker(byId("describe-places"));
const ranges = rangePicker(byId("describe-range"));
const viewer = createViewer(byId("describe-viewer"), "Choose an event to play it.");
const nextSignal = newestOnly();

/** The description that runs, if one does. */
let job = null;
let events = [];
let chosen = null;
/** The address's fields for what the page shows, as text. */
let shown = null;

const isSame = (event, other) => Boolean(other) && place(event) === place(other) && sameSpan(event.span, other.span);

function play(event) {
  chosen = event;
  drawEvents();
  // A narrow screen has no room for a player beside the list.
  if (byId("describe-viewer").checkVisibility()) viewer.show(event, { play: true });
  else openViewer(event);
}

function drawEvents() {
  const firstAwaited = job?.wantsCaptions ? job.done : Infinity;
  const onsearch = (caption) => askAgain(caption, { verbatim: true });
  render(byId("described"), eventRows(events, { firstAwaited, isChosen: (event) => isSame(event, chosen), onplay: play, onsearch }));
}

function take(latest) {
  events = latest.map((fields) => {
    const event = { ...fields, span: spanOf(fields) };
    // An event gets a fresh link with its caption, which would load its picture again.
    return { ...event, thumbnail_url: (events.find((known) => isSame(event, known)) ?? event).thumbnail_url };
  });
  drawEvents();
}

function showStep(step) {
  const bar = byId("describe-progress").querySelector("progress");
  if (step.total) Object.assign(bar, { max: step.total, value: step.done });
  else bar.removeAttribute("value");
  byId("describe-progress").hidden = false;
  tell(outcome, stepText(step), "busy");
}

async function follow(own) {
  while (job === own) {
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    // If the device is away, the description's own request says so.
    const step = job === own && (await get("jobs").catch(() => null))?.jobs.find(({ id }) => id === own.id);
    if (!step || job !== own) continue;
    own.done = step.phase === "captioning" ? step.done : 0;
    showStep(step);
    take(step.events);
  }
}

function endJob() {
  job = null;
  if (byId("describe-progress").contains(document.activeElement)) form.querySelector(".primary").focus();
  byId("describe-progress").hidden = true;
  drawEvents();
}

/** Closing its request cancels a job that still runs. */
function stop(text, tone) {
  nextSignal();
  endJob();
  tell(outcome, text, tone);
}

/** Drops the events, as when the footage that they show has changed. The page describes again when it is next opened. */
export function forgetDescription() {
  [events, chosen, shown] = [[], null, null];
  stop();
  byId("describe-account").replaceChildren();
  viewer.show(null);
}

async function runJob(scope, order, signal) {
  // `randomUUID` is only for HTTPS.
  const own = (job = { id: `console-${crypto.getRandomValues(new Uint32Array(2)).join("-")}`, wantsCaptions: order !== "times-only", done: 0 });
  showStep({ phase: "finding" });
  follow(own);
  try {
    const description = await post("describe", { id: own.id, ...scope, ...(own.wantsCaptions ? { order } : { captions: false }) }, signal);
    take(description.events);
    byId("describe-account").replaceChildren(account(description, describeBetween));
    return headline(description);
  } catch (error) {
    if (events.length && !signal.aborted) error.message += " These events were found before it stopped, and there may be gaps.";
    throw error;
  } finally {
    if (job === own) endJob();
  }
}

/** An address with an `order` is that of a description. */
function show(address) {
  forgetDescription();
  shown = `${address}`;
  if (!address.has("order")) return;
  const [signal, order] = [nextSignal(), form.elements.order.value];
  keepTrying(outcome, () => runJob(readScope(address), order, signal), signal);
}

function describe() {
  const address = toFields({ ...scopeFields({ ...places.fields(), ...ranges.fields() }), order: form.elements.order.value });
  remember("describe", address);
  show(address);
}

function describeBetween({ start, end }) {
  ranges.set({ since: iso(start), until: iso(end) });
  form.querySelector(".primary").focus();
  describe();
}

async function cancel() {
  // Until there are events there is nothing to keep, and a job that waits its turn would not reply at once.
  if (!events.length) return stop("Cancelled", "done");
  const own = job;
  await post("cancel", { job: own.id }).catch((error) => job === own && stop(error.message, "failed"));
}

export function open(address) {
  leadTo("describe", address);
  if (shown === `${address}`) return;
  const [scope, { order }] = [address.size ? readScope(address) : FIRST_SCOPE, form.elements];
  places.set(scope);
  ranges.set(scope);
  order.value = address.get("order");
  order.selectedIndex = Math.max(order.selectedIndex, 0);
  show(address);
}

export const refresh = places.draw;

form.onsubmit = (event) => {
  event.preventDefault();
  describe();
};
byId("describe-cancel").onclick = cancel;
byId("describe-viewer").onkeydown = ({ key }) => {
  if (key === "Escape") byId("described").querySelector('[aria-current="true"]')?.focus();
};
// Pictures that failed to load are asked for again by drawing.
addEventListener("reconnected", drawEvents);
