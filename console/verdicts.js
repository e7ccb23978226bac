// The buttons that give feedback.

import { post } from "./api.js";
import { attempt, button } from "./dom.js";
import { isoSpan, sameSpan } from "./time.js";

export const VERDICT_TONES = { right: "good", corrected: "good", missed: "good", wrong: "bad", absent: "bad" };

const WORDS = {
  right: ["Right", "This is an occurrence"],
  wrong: ["Wrong", "This is not an occurrence"],
  absent: ["Absent", "It does not occur here, or in the footage around"],
  corrected: ["Save correction", "It is an occurrence, with these ends"],
  missed: ["Mark as missed", "This is an occurrence that the answer lacks"],
};

/** `marked` is the span that the verdict is about, if that is not the moment's own. */
export function verdictButtons(subject, choices, outcome, onsaved, marked) {
  const { about, camera, zone } = subject;
  const give = (verdict) => attempt(outcome, async () => {
    const where = marked && { camera, zone: zone ?? undefined, ...isoSpan(marked) };
    const { stored } = await post("feedback", { ...about, ...where, verdict });
    Object.assign(subject, { verdict, marked });
    onsaved();
    return stored ? `Saved as ${verdict}.` : `Already saved as ${verdict}.`;
  });
  return choices.map((verdict) => {
    const [label, title] = WORDS[verdict];
    const pressed = subject.verdict === verdict && sameSpan(subject.marked, marked);
    return button(label, () => give(verdict), { class: `verdict ${VERDICT_TONES[verdict]}`, title, "aria-pressed": pressed, "data-key": verdict });
  });
}
