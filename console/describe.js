// The "What happened?" page: it runs a description, and follows it while it works.

import { get, post } from "./api.js";
import { account, eventRows, headline, stepText } from "./description.js";
import { noteViews } from "./device.js";
import { byId, newestOnly, render, tell } from "./dom.js";
import { placePicker } from "./places.js";
import { rangePicker } from "./ranges.js";
import { askAgain } from "./search.js";
import { sameSpan, spanOf } from "./time.js";
import { createViewer, openViewer } from "./viewer.js";
import { place } from "./words.js";

const POLL_MS = 500;

const form = byId("describe-form");
const outcome = byId("describe-outcome");
const places = placePicker(byId("describe-places"));
const ranges = rangePicker(byId("describe-range"), { initial: "1h" });
const viewer = createViewer(byId("describe-viewer"), null, "Choose an event to play it.");
const nextSignal = newestOnly();

/** The description that runs, if one does. */
let job = null;
let events = [];
let chosen = null;
let knowsViews = false;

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

/** Closing its request cancels a job that still runs. */
function finish(text, tone) {
  job = null;
  nextSignal();
  if (byId("describe-progress").contains(document.activeElement)) form.querySelector(".primary").focus();
  byId("describe-progress").hidden = true;
  tell(outcome, text, tone);
  drawEvents();
}

/** Drops the events, as when the footage that they show has changed. */
export function forgetDescription() {
  [events, chosen] = [[], null];
  finish();
  byId("describe-account").replaceChildren();
  viewer.show(null);
}

async function describe() {
  forgetDescription();
  const order = form.elements.order.value;
  // `randomUUID` is only for HTTPS.
  const own = (job = { id: `console-${crypto.getRandomValues(new Uint32Array(2)).join("-")}`, wantsCaptions: Boolean(order), done: 0 });
  const request = { id: own.id, ...places.fields(), ...ranges.fields(), ...(order ? { order } : { captions: false }) };
  showStep({ phase: "finding" });
  follow(own);
  try {
    const description = await post("describe", request, nextSignal());
    take(description.events);
    finish(headline(description), "done");
    byId("describe-account").replaceChildren(account(description, describeBetween));
  } catch (error) {
    if (job !== own) return;
    finish(error.message + (events.length ? " These events were found before it stopped, and there may be gaps." : ""), "failed");
  }
}

function describeBetween(span) {
  ranges.set(span);
  form.querySelector(".primary").focus();
  describe();
}

async function cancel() {
  // Until there are events there is nothing to keep, and a job that waits its turn would not reply at once.
  if (!events.length) return finish("Cancelled", "done");
  const own = job;
  await post("cancel", { job: own.id }).catch((error) => job === own && finish(error.message, "failed"));
}

export async function refresh() {
  if (!knowsViews) {
    places.draw();
    noteViews((await post("timeline", {})).views);
    knowsViews = true;
  }
  places.draw();
}

form.onsubmit = (event) => {
  event.preventDefault();
  describe();
};
byId("describe-cancel").onclick = cancel;
byId("describe-viewer").onkeydown = ({ key }) => {
  if (key === "Escape") byId("described").querySelector('[aria-current="true"]')?.focus();
};
viewer.show(null);
