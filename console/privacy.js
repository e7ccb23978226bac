// The privacy page: holds, erasing, and the log of questions.

import { get, post } from "./api.js";
import { forgetDescription } from "./describe.js";
import { now } from "./device.js";
import { confirmed } from "./dialogs.js";
import { attempt, button, byId, dotted, h, render } from "./dom.js";
import { editHold, refreshHolds } from "./holds.js";
import { placePicker } from "./places.js";
import { askAgain, forgetResults } from "./search.js";
import { HOUR, SECOND, dayAndClock, duration, fromField, isoSpan, lengthOf, range } from "./time.js";
import { cameraList, count, plain } from "./words.js";

const form = byId("erase-form");
const places = placePicker(form.querySelector(".places"), { kinds: ["cameras"] });

async function erase() {
  const [span, chosen] = [{ start: fromField(form.elements.start.value), end: fromField(form.elements.end.value) }, places.fields()];
  if (lengthOf(span) <= 0) throw new Error("The start must be before the end.");
  const what = `${duration(lengthOf(span))} of ${cameraList(chosen.cameras)} will be destroyed: ${range(span)}. This cannot be undone.`;
  if (!(await confirmed("Erase this footage?", what, "Erase for good"))) return;
  const { seconds, samples, events } = await post("erase", { ...chosen, ...isoSpan(span) });
  forgetResults();
  forgetDescription();
  return `Erased ${duration(seconds * SECOND)} of footage, ${count(samples, "sample")} and ${count(events, "event")}.`;
}

const questionRow = ({ answer_id, asked_at, text, via, status, moments }) =>
  h("li.heading", { "data-key": answer_id },
    h("div",
      h("p", h("bdi", text)),
      dotted(dayAndClock(Date.parse(asked_at)), via.toUpperCase(), status === "ok" ? count(moments, "moment") : plain(status))),
    h("div.row.small", button("Ask again", () => askAgain(text), { "aria-label": `Ask again: ${text}` })));

async function refreshQuestions() {
  const { questions } = await get("questions");
  render(byId("questions"), questions.length ? questions.map(questionRow) : h("li.hint", "Nothing has been asked yet."));
}

export function refresh() {
  places.draw();
  return Promise.all([refreshHolds(), refreshQuestions()]);
}

form.onsubmit = (event) => {
  event.preventDefault();
  attempt(form.querySelector(".outcome"), erase, "Erasing…");
};
byId("new-hold").onclick = () => editHold([], { start: now() - HOUR, end: now() }, byId("holds-outcome"));
