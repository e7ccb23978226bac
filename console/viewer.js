// Shows one subject: its clip, its ends, the verdicts on it and its distribution.
//
// A subject has `camera`, `zone` and `span`. If it belongs to an answer or an event, it has their `text`, and `about`
// holds the fields that name it to the daemon. Only a moment has a `confidence`; any other subject is browsed footage.
// Its `rivals` are the spans of the moments that overlap it, one of which a verdict may fit better.

import { lasting } from "./cards.js";
import { createClip } from "./clip.js";
import { distribution } from "./distribution.js";
import { action, attempt, button, byId, dotted, h, newestOnly, render, tell } from "./dom.js";
import { editHold } from "./holds.js";
import { SECOND, dayAndClock, range, sameSpan } from "./time.js";
import { judgedSpan, verdictButtons, verdictOn, withdrawButton } from "./verdicts.js";
import { percent, place, quoted } from "./words.js";

function likeButtons({ subjects = [] }, onlike) {
  const label = ({ kind }, index) => `Find similar ${kind === "unknown" ? "subject" : kind}${subjects.length > 1 ? ` ${index + 1}` : ""}`;
  return onlike && subjects.map((one, index) => button(label(one, index), () => onlike(one)));
}

function build(subject, play, onlike, signal) {
  const { camera, about, confidence } = subject;
  const isMoment = confidence !== undefined;
  const [outcome, when, verdicts, standing] = [h("p.outcome.passing", { role: "status" }), h("div"), h("div.row.verdicts"), h("div.heading.small")];
  const saver = action("Save clip", () => attempt(outcome, clip.save, "Making the clip…"), { hidden: true, title: "Download the time between the ends", "data-role": "operator" });
  const exporter = action("Export", () => attempt(outcome, clip.exportSigned, "Preparing the export…"), { hidden: true, title: "Download the time between the ends as signed evidence", "data-role": "operator" });
  /** The ends as the device has them. */
  let kept = judgedSpan(subject);
  const onchange = () => {
    tell(outcome);
    draw();
  };
  const onload = (hasPictures) => (saver.hidden = exporter.hidden = !hasPictures);
  const clip = createClip(subject, { marked: kept, leastPadding: (isMoment ? 5 : 15) * SECOND, onchange, onload, signal });
  const { trimmer } = clip;

  function choices(span) {
    if (!isMoment) return verdictButtons(subject, ["missed", "absent"], outcome, span);
    const judge = (verdicts, marked) => verdictButtons(subject, verdicts, outcome, marked);
    if (sameSpan(span, subject.span)) return judge(["right", "wrong", "absent"]);
    return [judge(["corrected"], span), sameSpan(span, kept) && judge(["wrong", "absent"])];
  }

  function draw() {
    const [span, saved] = [trimmer.span(), verdictOn(subject)];
    const hadFocus = [verdicts, standing].some((part) => part.contains(document.activeElement));
    const discard = action("Discard changes", () => trimmer.set(kept), { title: "Put the ends back. No verdict changes.", "data-key": "discard" });
    render(when, dotted(range(kept), lasting(subject)));
    render(verdicts, about && [choices(span), (isMoment || saved) && !sameSpan(span, kept) && discard]);
    render(standing, saved && [h("p.hint", "Marked ", h("strong", saved.verdict), ` on ${dayAndClock(Date.parse(saved.created))}`), withdrawButton(saved, outcome)]);
    standing.hidden = !saved;
    if (hadFocus && document.activeElement === document.body) verdicts.querySelector("button").focus();
  }

  /** The ends follow a correction that is given or withdrawn, unless they are being moved. */
  function follow() {
    const before = kept;
    kept = judgedSpan(subject);
    if (sameSpan(trimmer.span(), before) && !sameSpan(before, kept)) trimmer.set(kept);
    draw();
  }

  draw();
  addEventListener("verdicts", follow, { signal });
  if (play) clip.play();
  const question = isMoment ? "Is this " : "Drag the ends around ";
  return h("div.viewer",
    h("div.heading",
      h("div", h("h2", { tabindex: -1 }, place(subject)), when),
      isMoment && h("p.score", h("strong", percent(confidence)), " ", h("span.hint", "confidence"))),
    clip.screen,
    trimmer.element,
    h("div.row.small",
      button("Play", clip.play),
      button("More context", clip.widen),
      saver,
      exporter,
      button("Hold…", () => editHold([camera], trimmer.span(), outcome), { "data-role": "operator" }),
      likeButtons(subject, onlike)),
    clip.outcome,
    about && h("div.judging", { "data-role": "operator" },
      h("p", question, h("strong", h("bdi", quoted(subject.text))), isMoment ? "?" : ", if the answer missed it."), verdicts, standing),
    outcome,
    about && isMoment && distribution(subject, signal));
}

/** `hint` shows while there is no subject. `onlike` is given the person or vehicle whose like is wanted. */
export function createViewer(container, hint, onlike) {
  const nextSignal = newestOnly();
  return {
    /** `play` is for a subject that the user has picked, and brings the viewer into sight too. */
    show(subject, { play = false } = {}) {
      const signal = nextSignal();
      container.replaceChildren(subject ? build(subject, play, onlike, signal) : h("p.empty", hint));
      if (!play) return;
      container.querySelector("h2").focus({ preventScroll: true });
      container.scrollIntoView({ block: "nearest" });
    },
  };
}

/** Plays a subject over whatever page is open. */
export function openViewer(subject) {
  const [dialog, viewer] = [byId("viewer-dialog"), createViewer(byId("dialog-viewer"))];
  dialog.onclose = () => viewer.show(null);
  dialog.showModal();
  viewer.show(subject, { play: true });
}
