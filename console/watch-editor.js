// The dialog that defines a watch, and tries it on stored footage.

import { get, post } from "./api.js";
import { momentCard } from "./cards.js";
import { attempt, byId, h, newestOnly, tell } from "./dom.js";
import { placePicker } from "./places.js";
import { gapReport } from "./summary.js";
import { HOUR, duration, spanOf } from "./time.js";
import { openViewer } from "./viewer.js";
import { count } from "./words.js";

const MOST_SHOWN = 30;

const dialog = byId("watch-dialog");
const form = dialog.querySelector("form");
const fields = form.elements;
const outcome = form.querySelector(".outcome");
const places = placePicker(form.querySelector(".places"), { onchange: dropTrial });
const nextSignal = newestOnly();

let isNamed;

/** On a small screen, the outcome lies below the fields. */
const reveal = () => outcome.scrollIntoView({ block: "center" });

const nameFor = (text) =>
  text.normalize("NFKD").toLowerCase().replace(/\p{M}|^(an?|the) /gu, "").match(/[a-z0-9]+/g)?.join("-").slice(0, 64) ?? "";

function definition() {
  const schedule = fields.schedule.value.split("\n").map((period) => period.trim()).filter(Boolean);
  const cooldown = fields.cooldown.value.trim();
  return {
    ...places.fields(),
    text: fields.text.value,
    verbatim: fields.verbatim.checked || undefined,
    min_confidence: fields.confidence.value ? fields.confidence.value / 100 : undefined,
    schedule: schedule.length ? schedule : undefined,
    cooldown: cooldown ? (isNaN(cooldown) ? cooldown : Number(cooldown)) : undefined,
  };
}

/** A trial speaks only for the definition that it ran. */
function dropTrial() {
  tell(outcome);
  byId("trial").replaceChildren();
  return nextSignal();
}

async function tryOut(signal) {
  const { count: times, moments, hours, gaps, truncated } = await post("try", definition(), signal);
  const cards = moments.slice(0, MOST_SHOWN).sort((a, b) => a.start.localeCompare(b.start)).map((moment) => {
    const subject = { ...moment, span: spanOf(moment) };
    return momentCard(subject, () => openViewer(subject));
  });
  byId("trial").replaceChildren(h("div.stack", gapReport(gaps), h("ol.cards", { "aria-label": "When it would have fired" }, cards)));
  if (!hours) return "There is no stored footage within its schedule to try it on.";
  return [
    `It would have fired ${count(times, "time")} in ${duration(hours * HOUR)} of footage.`,
    truncated && "The trial stopped before the end.",
    times > cards.length && `These are the first ${cards.length}.`,
  ].filter(Boolean).join(" ");
}

async function save() {
  const name = fields.name.value;
  // To the daemon, a set under a name that is taken is an edit.
  if (!fields.name.readOnly && (await get("watches")).watches.some((watch) => watch.name === name && watch.text)) {
    throw new Error(`There is a watch named ${name} already.`);
  }
  dispatchEvent(new CustomEvent("watchsaved", { detail: await post(`watch/${name}/set`, definition()) }));
  dialog.close();
  location.hash = "watches";
}

/** A `watch` with no name is the draft of a new one. */
export function editWatch(watch) {
  const { name, text = "", verbatim = false, min_confidence, schedule, cooldown } = watch;
  byId("watch-title").textContent = name ? `Edit ${name}` : "New watch";
  isNamed = fields.name.readOnly = Boolean(name);
  fields.name.value = name ?? nameFor(text);
  fields.text.value = text;
  fields.verbatim.checked = verbatim;
  fields.confidence.value = min_confidence ? Number((100 * min_confidence).toFixed(2)) : "";
  fields.schedule.value = [schedule ?? []].flat().join("\n");
  fields.cooldown.value = cooldown ?? "";
  places.set(watch);
  dropTrial();
  dialog.showModal();
}

form.oninput = ({ target }) => {
  if (target === fields.name) isNamed = true;
  else dropTrial();
  if (!isNamed) fields.name.value = nameFor(fields.text.value);
};
form.onsubmit = (event) => {
  event.preventDefault();
  attempt(outcome, save).then(reveal);
};
byId("try-watch").onclick = () => {
  if (!fields.text.reportValidity()) return;
  const signal = dropTrial();
  attempt(outcome, () => tryOut(signal), "Going through the stored footage…").then(reveal);
  reveal();
};
