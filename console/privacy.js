// The privacy page: holds, erasing, and the log of questions.

import { change, get } from "./api.js";
import { forgetDescription } from "./describe.js";
import { device, now, refreshStatus, storedPlaces } from "./device.js";
import { confirmed } from "./dialogs.js";
import { attempt, button, byId, dotted, h, render, tell } from "./dom.js";
import { editHold, refreshHolds } from "./holds.js";
import { placePicker } from "./places.js";
import { askAgain, forgetResults } from "./search.js";
import { addedUp } from "./summary.js";
import { HOUR, SECOND, dayAndClock, duration, fromField, isoSpan, lengthOf, range } from "./time.js";
import { may } from "./user.js";
import { count, plain } from "./words.js";

const form = byId("erase-form");
const outcome = form.querySelector(".outcome");
const places = placePicker(form.querySelector(".places"), { kinds: ["cameras"], onchange: () => tell(outcome) });

async function erase() {
  const span = { start: fromField(form.elements.start.value), end: fromField(form.elements.end.value) };
  if (lengthOf(span) <= 0) throw new Error("“From” must be earlier than “To”.");
  await refreshStatus();
  // "All cameras" is spelt out, here and to the device, so that none goes which the operator has not seen named.
  const { cameras = storedPlaces().cameras.sort() } = places.fields();
  if (!cameras.length) throw new Error("There is no footage to erase.");
  const what = `${duration(lengthOf(span))} of ${cameras.join(", ")} will be destroyed: ${range(span)}, ${device.timeZone} time. This cannot be undone.`;
  if (!(await confirmed("Erase this footage?", what, "Erase for good"))) return;
  tell(outcome, "Erasing…", "busy");
  // An erasure that fails may have gone part of the way.
  const { seconds, samples, events } = await change("erase", { cameras, ...isoSpan(span) }).finally(() => {
    forgetResults();
    forgetDescription();
  });
  return `Erased ${duration(seconds * SECOND)} of footage${addedUp(cameras.length)}, with ${count(samples, "feedback sample")} and ${count(events, "event")}.`;
}

const questionRow = ({ answer_id, asked_at, text, via, status, moments }) =>
  h("li.heading", { "data-key": answer_id },
    h("div",
      h("p", h("bdi", text)),
      dotted(dayAndClock(Date.parse(asked_at)), via.toUpperCase(), ["ok", "no_match"].includes(status) ? `${count(moments, "moment")} found` : plain(status))),
    h("div.row.small", button("Ask again", () => askAgain(text), { "aria-label": `Ask again: ${text}` })));

async function refreshQuestions() {
  const { questions } = await get("questions");
  render(byId("questions"), questions.length ? questions.map(questionRow) : h("li.hint", "Nothing has been asked yet."));
}

export function refresh() {
  places.draw();
  return Promise.all([refreshHolds(), may("admin") && refreshQuestions()]);
}

form.onsubmit = (event) => {
  event.preventDefault();
  attempt(outcome, erase);
};
form.oninput = () => tell(outcome);
byId("new-hold").onclick = () => editHold([], { start: now() - HOUR, end: now() }, byId("holds-outcome"));
