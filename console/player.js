// A video that is told, and tells, the time of day.

import { media } from "./api.js";
import { h, render } from "./dom.js";
import { SECOND, preciseClock } from "./time.js";

const NO_PICTURES = "No pictures are stored for this time.";

export function createPlayer(posterLink, ontime) {
  // The device encodes a clip when it is fetched, so nothing is until someone plays or seeks.
  const video = h("video", { controls: true, playsinline: true, preload: "none", poster: media(posterLink), "aria-label": "Clip" });
  const [stamp, message] = [h("span.stamp", { hidden: true }), h("p.message", { hidden: true })];
  let zero, stopAt;

  function fail(text) {
    message.hidden = !text;
    video.hidden = Boolean(text);
    render(message, text);
  }

  function goTo(time) {
    stopAt = undefined;
    video.currentTime = Math.max(time - zero, 0) / SECOND;
  }

  video.muted = true;
  video.onerror = () => fail("The clip cannot be played. Its pictures or its link may have expired.");
  video.ontimeupdate = () => {
    if (!video.readyState) return;
    const time = zero + video.currentTime * SECOND;
    stamp.hidden = false;
    render(stamp, preciseClock(time));
    ontime(time);
    if (time >= stopAt) {
      stopAt = undefined;
      video.pause();
    }
  };

  return {
    element: h("div.player", video, stamp, message),
    /** `start` is the time of the clip's first frame, and playing will begin at `from`. */
    load(link, start, from) {
      fail(link ? "" : NO_PICTURES);
      if (!link) return;
      zero = start;
      video.src = media(link);
      goTo(from);
    },
    seek(time) {
      if (!video.src) return;
      video.preload = "auto";
      video.pause();
      goTo(time);
    },
    play({ start, end }) {
      if (!video.src) return;
      goTo(start);
      stopAt = end;
      // A browser that will not start it leaves its own controls, and a failed load is told by `onerror`.
      video.play().catch(() => {});
    },
    stop() {
      video.removeAttribute("src");
      video.load();
    },
  };
}
