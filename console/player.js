// A video that is told, and tells, the time of day.

import { media } from "./api.js";
import { createBoxes } from "./boxes.js";
import { button, h, render } from "./dom.js";
import { SECOND, TICK, preciseClock } from "./time.js";

const NO_PICTURES = "No pictures are stored for this time.";

export function createPlayer(posterLink, { subjects = [], ontime, onstart, onfail }) {
  // The device encodes a clip when it is fetched, so nothing is until someone plays or seeks.
  // The browser's own download would give the context too, under no time.
  const video = h("video", { playsinline: true, controlslist: "nodownload", preload: "none", poster: media(posterLink), "aria-label": "Clip" });
  const [stamp, message] = [h("span.stamp", { hidden: true }), h("p.message", { hidden: true })];
  // It stands in for the browser's controls, which would cover the poster, until there is a clip to control.
  const starter = button(null, onstart, { class: "starter", "aria-label": "Play the clip", tabindex: -1, hidden: true });
  const boxes = createBoxes(video, subjects);
  let zero, stopAt, current;

  function fail(text) {
    message.hidden = !text;
    video.hidden = Boolean(text);
    starter.hidden ||= Boolean(text);
    render(message, text);
  }

  function goTo(time) {
    stopAt = undefined;
    video.currentTime = Math.max(time - zero, 0) / SECOND;
  }

  /** Each frame of a clip is the picture at its middle, or just after it. */
  function showBoxes(seconds) {
    boxes.show(zero + (Math.floor(seconds * SECOND / TICK) + 0.5) * TICK + 1);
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
    fail("The clip did not load.");
    onfail(link).then((why) => link === current && video.error && fail(why));
  };
  video.ontimeupdate = () => {
    if (!video.readyState) return;
    const time = zero + video.currentTime * SECOND;
    stamp.hidden = false;
    render(stamp, preciseClock(time));
    showBoxes(video.currentTime);
    ontime(time);
    if (time >= stopAt) {
      video.pause();
      // It has run on a little, and should rest on the span's last frame.
      goTo(stopAt - TICK / 2);
    }
  };

  return {
    element: h("div.player", video, boxes.element, starter, stamp, message),
    /** `start` is the time of the clip's first frame, and playing will begin at `from`. */
    load(link, start, from) {
      fail(link ? "" : NO_PICTURES);
      current = link;
      if (!link) return;
      zero = start;
      video.src = media(link);
      goTo(from);
    },
    canPlay: () => Boolean(current) && !video.error,
    seek(time) {
      if (!current) return;
      video.preload = "auto";
      video.pause();
      goTo(time);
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
      video.removeAttribute("src");
      video.load();
    },
  };
}
