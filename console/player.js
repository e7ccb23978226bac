// A video that is told, and tells, the time of day.

import { media } from "./api.js";
import { createBoxes } from "./boxes.js";
import { button, h, render } from "./dom.js";
import { MINUTE, SECOND, TICK, lengthOf, preciseClock, spanOf } from "./time.js";
import { reason } from "./words.js";

const NO_PICTURES = "No pictures are stored for this time.";
/** A longer clip of pictures would take a while to make, so it is played as it is made. */
const LONGEST_WHOLE = MINUTE;
/** A clip that is played as it is made starts again at each seek, so that waits until a drag rests. */
const SEEK_PAUSE_MS = 150;

function noteOn({ source, gaps }, time) {
  const gap = gaps.find((gap) => spanOf(gap).start <= time && time < spanOf(gap).end);
  if (gap?.kind === "missing") return `No footage${gap.reason ? `: ${reason(gap.reason)}` : ""}`;
  if (source === "pictures") return "Only pictures remain, two a second";
  return gap && (gap.kind === "still" ? "Nothing moved, so no video was kept" : "No video here, only pictures");
}

export function createPlayer(posterLink, { subjects = [], ontime, onstart, onfail }) {
  // The device may have to encode a clip, so nothing is fetched until someone plays or seeks.
  // The browser's own download would give the context too, under no time.
  const video = h("video", { playsinline: true, controlslist: "nodownload", preload: "none", poster: media(posterLink), "aria-label": "Clip" });
  const [stamp, note, message] = ["span.stamp", "span.stamp.note", "p.message"].map((selector) => h(selector, { hidden: true }));
  // It stands in for the browser's controls, which would cover the poster, until there is a clip to control.
  const starter = button(null, onstart, { class: "starter", "aria-label": "Play the clip", tabindex: -1, hidden: true });
  const boxes = createBoxes(video, subjects);
  let zero, stopAt, current, facts, isStreamed, seeking, wanted;

  function fail(text) {
    message.hidden = !text;
    video.hidden = Boolean(text);
    starter.hidden ||= Boolean(text);
    render(message, text);
  }

  function goTo(time) {
    [stopAt, wanted] = [undefined, time];
    clearTimeout(seeking);
    if (!isStreamed) return void (video.currentTime = Math.max(time - zero, 0) / SECOND);
    zero = Math.round(time);
    video.src = `${media(current)}&as=h264&from=${zero}`;
  }

  /** Each frame of a clip of pictures is the picture at its middle, or just after it. */
  function showBoxes(seconds) {
    if (facts?.source === "video") boxes.show(zero + seconds * SECOND, true);
    else boxes.show(zero + (Math.floor(seconds * SECOND / TICK) + 0.5) * TICK + 1);
  }

  function showNote(time) {
    const text = facts && noteOn(facts, time);
    note.hidden = !text;
    render(note, text);
  }

  /** `timeupdate` comes only a few times a second, by when a fast subject has left its box. */
  function follow(_, frame) {
    if (frame) showBoxes(frame.mediaTime);
    video.requestVideoFrameCallback(follow);
  }

  follow();
  video.muted = true;
  video.onloadstart = () => (starter.hidden = video.controls || !video.paused);
  video.onplay = video.onloadeddata = () => ([video.controls, starter.hidden] = [true, true]);
  video.onerror = () => {
    const link = current;
    // A browser may claim a codec, and then fail on this camera's use of it.
    if (!isStreamed && facts?.source === "video" && video.error.code !== MediaError.MEDIA_ERR_NETWORK) {
      const [time, until] = [zero + video.currentTime * SECOND, stopAt];
      isStreamed = true;
      video.preload = "auto";
      goTo(Math.max(time, wanted));
      stopAt = until;
      return void (until && video.play().catch(() => {}));
    }
    fail("The clip did not load.");
    onfail(link).then((why) => link === current && video.error && fail(why));
  };
  video.ontimeupdate = () => {
    if (!video.readyState) return;
    const time = zero + video.currentTime * SECOND;
    stamp.hidden = false;
    render(stamp, preciseClock(time));
    showBoxes(video.currentTime);
    showNote(time);
    ontime(time);
    if (time >= stopAt) {
      video.pause();
      // It has run on a little, and should rest on the span's last frame.
      if (isStreamed) stopAt = undefined;
      else goTo(stopAt - TICK / 2);
    }
  };

  return {
    element: h("div.player", video, boxes.element, starter, stamp, note, message),
    /** Takes the reply to an `evidence` request. Playing will begin at `from`. */
    load(reply, from) {
      [current, facts] = [reply.clip_url, reply.clip];
      fail(current ? "" : NO_PICTURES);
      showNote(from);
      if (!current) return;
      zero = Date.parse(reply.start);
      isStreamed = facts?.codec ? !video.canPlayType(`video/mp4; codecs="${facts.codec}"`) : lengthOf(spanOf(reply)) > LONGEST_WHOLE;
      if (!isStreamed) video.src = `${media(current)}&as=original`;
      goTo(from);
    },
    canPlay: () => Boolean(current) && !video.error,
    seek(time) {
      if (!current) return;
      video.preload = "auto";
      video.pause();
      clearTimeout(seeking);
      if (isStreamed) seeking = setTimeout(goTo, SEEK_PAUSE_MS, time);
      else goTo(time);
    },
    play({ start, end }) {
      if (!current) return;
      goTo(start);
      stopAt = end;
      // A browser that will not start it leaves its own controls, and a failed load is told by `onerror`.
      video.play().catch(() => {});
    },
    stop() {
      current = null;
      clearTimeout(seeking);
      video.removeAttribute("src");
      video.load();
    },
  };
}
