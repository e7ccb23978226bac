// Shows one subject: its clip, its ends, the verdicts on it and its distribution.
//
// A subject has `camera`, `zone` and `span`. If it belongs to an answer or an event, it has their `text`, and `about`
// holds the fields that name it to the daemon. Only a moment has a `confidence`; any other subject is browsed footage.
// Feedback leaves its `verdict` on the subject, and in `marked` the ends that it gave.

import { media, post } from "./api.js";
import { lasting } from "./cards.js";
import { distribution } from "./distribution.js";
import { attempt, button, byId, clamp, dotted, h, newestOnly, render } from "./dom.js";
import { editHold } from "./holds.js";
import { createPlayer } from "./player.js";
import { MINUTE, SECOND, iso, isoSpan, lengthOf, range, sameSpan, spanOf } from "./time.js";
import { createTrimmer } from "./trimmer.js";
import { verdictButtons } from "./verdicts.js";
import { percent, place, quoted } from "./words.js";

const LONGEST_CLIP = 10 * MINUTE;

/** The span with some time on either side, as far as there is footage and a clip has room. */
async function withContext({ camera, zone }, span, padding, signal) {
  const room = clamp((LONGEST_CLIP - lengthOf(span)) / 2, 5 * SECOND, padding);
  const wanted = { since: iso(span.start - room), until: iso(span.end + room) };
  const { views } = await post("timeline", { cameras: [camera], zones: zone ? [zone] : [], ...wanted }, signal);
  const covered = views.filter((view) => place(view) === place({ camera, zone })).flatMap((view) => view.coverage.map(spanOf));
  return {
    start: Math.min(span.start, ...covered.map((part) => part.start)),
    end: Math.max(span.end, ...covered.map((part) => part.end)),
  };
}

function build(subject, play, onverdict, signal) {
  const { camera, about, confidence } = subject;
  const view = { camera, zone: subject.zone ?? undefined };
  const isMoment = confidence !== undefined;
  const [outcome, verdicts] = [h("p.outcome", { role: "status" }), h("div.row.verdicts")];
  const download = h("a.button", { download: `${camera}-${iso(subject.span.start).replaceAll(":", "")}.mp4`, hidden: true }, "Save clip");
  const player = createPlayer(subject.thumbnail_url, { ontime: (time) => trimmer.showPlayhead(time), onstart: playMarked });
  const trimmer = createTrimmer(subject.span, subject.marked ?? subject.span, { onseek: player.seek, onchange: drawVerdicts });
  let padding = clamp(0.75 * lengthOf(subject.span), isMoment ? 5 * SECOND : 15 * SECOND, MINUTE);

  function playMarked() {
    player.play(trimmer.span());
  }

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

  const load = (thenPlay) => attempt(outcome, async () => {
    const marked = trimmer.span();
    const both = { start: Math.min(marked.start, subject.span.start), end: Math.max(marked.end, subject.span.end) };
    const context = await withContext(view, both, padding, signal);
    trimmer.setContext(context);
    const evidence = await post("evidence", { ...view, ...isoSpan(context) }, signal).catch((error) => {
      if (error.code !== "no_pictures") throw error;
      return {};
    });
    player.load(evidence.clip_url, Date.parse(evidence.start), marked.start);
    download.hidden = !evidence.clip_url;
    if (!evidence.clip_url) return;
    download.href = media(evidence.clip_url);
    trimmer.showPictures(async (part) => (await post("evidence", { ...view, ...isoSpan(part) }, signal)).thumbnail_url);
    if (thenPlay) player.play(marked);
  });

  function widen() {
    padding *= 3;
    load(false);
  }

  drawVerdicts();
  load(play);
  signal.addEventListener("abort", player.stop);
  const question = isMoment ? "Is this " : "Drag the ends around ";
  return h("div.viewer",
    h("div.heading",
      h("div", h("h2", { tabindex: -1 }, place(subject)), dotted(range(subject.span), lasting(subject))),
      isMoment && h("p.score", h("strong", percent(confidence)), " ", h("span.hint", "confidence"))),
    player.element,
    trimmer.element,
    h("div.row.small",
      button("Play", playMarked),
      button("More context", widen),
      download,
      button("Hold…", () => editHold([camera], trimmer.span(), outcome))),
    about && h("div.judging",
      h("p", question, h("strong", h("bdi", quoted(subject.text))), isMoment ? "?" : ", if the answer missed it."), verdicts),
    outcome,
    about && isMoment && distribution(subject, signal));
}

export function createViewer(container, onverdict) {
  const nextSignal = newestOnly();
  return {
    /** `play` is for a subject that the user has picked, and brings the viewer into sight too. */
    show(subject, { play = false } = {}) {
      const signal = nextSignal();
      container.replaceChildren(
        subject
          ? build(subject, play, onverdict, signal)
          : h("p.empty", "Choose a time in the timeline to play it. After a search, that is also how to mark a moment that was missed."));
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
