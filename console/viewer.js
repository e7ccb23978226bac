// Shows one subject: its clip, its ends, the verdicts on it and its distribution.
//
// A subject has `camera`, `zone` and `span`. If it belongs to an answer or an event, it has their `text`, and `about`
// holds the fields that name it to the daemon. Only a moment has a `confidence`; any other subject is browsed footage.
// Feedback leaves its `verdict` on the subject, and in `marked` the ends that it gave.

import { media } from "./api.js";
import { lasting } from "./cards.js";
import { createClip } from "./clip.js";
import { distribution } from "./distribution.js";
import { attempt, button, byId, dotted, h, newestOnly, render } from "./dom.js";
import { editHold } from "./holds.js";
import { SECOND, iso, range, sameSpan } from "./time.js";
import { verdictButtons } from "./verdicts.js";
import { percent, place, quoted } from "./words.js";

function likeButtons({ subjects = [] }, onlike) {
  const label = ({ kind }, index) => `Find similar ${kind === "unknown" ? "subject" : kind}${subjects.length > 1 ? ` ${index + 1}` : ""}`;
  return onlike && subjects.map((one, index) => button(label(one, index), () => onlike(one)));
}

function build(subject, play, { onverdict, onlike }, signal) {
  const { camera, about, confidence } = subject;
  const isMoment = confidence !== undefined;
  const [outcome, verdicts] = [h("p.outcome", { role: "status" }), h("div.row.verdicts")];
  const download = h("a.button", { download: `${camera}-${iso(subject.span.start).replaceAll(":", "")}.mp4`, hidden: true }, "Save clip");
  const clip = createClip(subject, { leastPadding: (isMoment ? 5 : 15) * SECOND, onchange: drawVerdicts, signal });
  const { trimmer } = clip;

  function drawVerdicts() {
    const span = trimmer.span();
    const isMoved = !sameSpan(span, subject.span);
    const saved = () => {
      drawVerdicts();
      onverdict?.();
    };
    const judge = (choices, marked) => verdictButtons(subject, choices, outcome, saved, marked);
    const hadFocus = verdicts.contains(document.activeElement);
    if (!about) render(verdicts);
    else if (!isMoment) render(verdicts, judge(["missed", "absent"], span));
    else if (isMoved) render(verdicts, judge(["corrected"], span), button("Reset ends", () => trimmer.set(subject.span)));
    else render(verdicts, judge(["right", "wrong", "absent"]));
    if (hadFocus && !verdicts.contains(document.activeElement)) verdicts.querySelector("button").focus();
  }

  const show = (loading, thenPlay) => attempt(outcome, async () => {
    const link = await loading;
    download.hidden = !link;
    if (!link) return;
    download.href = media(link);
    if (thenPlay) clip.play();
  });

  drawVerdicts();
  show(clip.load(), play);
  const question = isMoment ? "Is this " : "Drag the ends around ";
  return h("div.viewer",
    h("div.heading",
      h("div", h("h2", { tabindex: -1 }, place(subject)), dotted(range(subject.span), lasting(subject))),
      isMoment && h("p.score", h("strong", percent(confidence)), " ", h("span.hint", "confidence"))),
    clip.screen,
    trimmer.element,
    h("div.row.small",
      button("Play", clip.play),
      button("More context", () => show(clip.widen())),
      download,
      button("Hold…", () => editHold([camera], trimmer.span(), outcome)),
      likeButtons(subject, onlike)),
    about && h("div.judging",
      h("p", question, h("strong", h("bdi", quoted(subject.text))), isMoment ? "?" : ", if the answer missed it."), verdicts),
    outcome,
    about && isMoment && distribution(subject, signal));
}

/** `hint` shows while there is no subject. `onlike` is given the person or vehicle whose like is wanted. */
export function createViewer(container, onverdict, hint, onlike) {
  const nextSignal = newestOnly();
  return {
    /** `play` is for a subject that the user has picked, and brings the viewer into sight too. */
    show(subject, { play = false } = {}) {
      const signal = nextSignal();
      container.replaceChildren(subject ? build(subject, play, { onverdict, onlike }, signal) : h("p.empty", hint));
      if (!play) return;
      container.querySelector("h2").focus({ preventScroll: true });
      container.scrollIntoView({ block: "nearest" });
    },
  };
}

/** Plays a subject over whatever page is open. */
export function openViewer(subject, onverdict) {
  const [dialog, viewer] = [byId("viewer-dialog"), createViewer(byId("dialog-viewer"), onverdict)];
  dialog.onclose = () => viewer.show(null);
  dialog.showModal();
  viewer.show(subject, { play: true });
}
