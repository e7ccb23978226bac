// The verdicts that the device has stored, and the buttons that give and withdraw them.

import { change, list } from "./api.js";
import { action, attempt } from "./dom.js";
import { SECOND, agreement, isoSpan, overlap, sameSpan, spanOf } from "./time.js";
import { may } from "./user.js";
import { place } from "./words.js";

export const VERDICT_TONES = { right: "good", corrected: "good", missed: "good", wrong: "bad", absent: "bad" };

const WORDS = {
  right: ["Right", "This is an occurrence"],
  wrong: ["Wrong", "This is not an occurrence"],
  absent: ["Absent", "It does not occur here, or in the footage around"],
  corrected: ["Save correction", "It is an occurrence, with these ends"],
  missed: ["Mark as missed", "This is an occurrence that the answer lacks"],
};
/** As many as a device keeps. That is a long list, so one that is fairly fresh will do for other operators' verdicts. */
const MOST_VERDICTS = 2000;
const FRESH = 10 * SECOND;
/** As the device has it, two readings are of one moment if they overlap this much, or if one has only grown. */
const [SAME_MOMENT, SAME_START] = [0.5, 2 * SECOND];

/** Newest first. The event `verdicts` tells of a change. */
export let stored = [];
let [asked, taken, takenAt, text] = [0, 0, -Infinity, null];

export async function refreshVerdicts({ ifOld = false } = {}) {
  if (!may("operator") || (ifOld && performance.now() - takenAt < FRESH)) return;
  const turn = ++asked;
  const { verdicts } = await list("verdicts", { limit: MOST_VERDICTS });
  if (turn < taken) return;
  [taken, takenAt] = [turn, performance.now()];
  if (text === (text = JSON.stringify(verdicts))) return;
  stored = verdicts.map((verdict) => ({ ...verdict, span: spanOf(verdict), judged: verdict.judged && spanOf(verdict.judged) }));
  dispatchEvent(new Event("verdicts"));
}

export const verdictsAbout = (text) => stored.filter((verdict) => verdict.text.toLowerCase() === text.toLowerCase());

function judges({ judged }, { span, rivals = [] }) {
  if (!judged || !overlap(judged, span) || rivals.some((rival) => agreement(rival, judged) > agreement(span, judged))) return false;
  return agreement(span, judged) >= SAME_MOMENT || Math.abs(span.start - judged.start) <= SAME_START;
}

const marks = ({ judged, verdict, span }, subject) => !judged && (verdict === "absent" ? sameSpan : overlap)(span, subject.span);

/** The stored verdict on a moment or an event, or the mark that lies on browsed footage. */
export function verdictOn(subject) {
  if (!subject.about) return undefined;
  const here = verdictsAbout(subject.text).filter((verdict) => place(verdict) === place(subject));
  const isAbout = subject.confidence === undefined ? marks : judges;
  return here.find((verdict) => verdict.sample_id === subject.sample_id) ?? here.find((verdict) => isAbout(verdict, subject));
}

/** A subject's span, with the ends that an operator has given it. */
export function judgedSpan(subject) {
  const saved = verdictOn(subject);
  return saved && (saved.verdict === "corrected" || subject.confidence === undefined) ? saved.span : subject.span;
}

/** `marked` is the span that the verdict is about, if that is not the moment's own. */
export function verdictButtons(subject, choices, outcome, marked) {
  const { about, camera, zone } = subject;
  const saved = verdictOn(subject);
  const give = (verdict) => attempt(outcome, async () => {
    const where = marked && { camera, zone: zone ?? undefined, ...isoSpan(marked) };
    const { sample_id, stored } = await change("feedback", { ...about, ...where, verdict, replaces: verdictOn(subject)?.sample_id });
    subject.sample_id = sample_id;
    await refreshVerdicts();
    return stored ? `Saved as ${verdict}.` : `Already saved as ${verdict}.`;
  }, "Saving…");
  return choices.map((verdict) => {
    const [label, title] = WORDS[verdict];
    const pressed = saved?.verdict === verdict && (!marked || sameSpan(saved.span, marked));
    return action(pressed && verdict === "corrected" ? "Corrected" : label, () => give(verdict), { class: `verdict ${VERDICT_TONES[verdict]}`, title, "aria-pressed": pressed, "data-key": verdict });
  });
}

export const withdraw = ({ sample_id }, outcome) => attempt(outcome, async () => {
  const { withdrawn } = await change("withdraw", { sample_id });
  await refreshVerdicts();
  return withdrawn ? "The verdict was withdrawn." : "That verdict had already been withdrawn, replaced or erased.";
}, "Withdrawing…");

export const withdrawButton = (saved, outcome) =>
  saved && action("Withdraw", () => withdraw(saved, outcome), { title: `Delete the verdict “${saved.verdict}”, so that no model learns from it`, "data-key": "withdraw" });
