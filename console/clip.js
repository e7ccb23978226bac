// A player and a film strip that show the footage around a span.

import { post } from "./api.js";
import { clamp } from "./dom.js";
import { createPlayer } from "./player.js";
import { MINUTE, SECOND, hull, iso, isoSpan, lengthOf, spanOf } from "./time.js";
import { createTrimmer } from "./trimmer.js";
import { place } from "./words.js";

const LONGEST_CLIP = 10 * MINUTE;
/** A camera or a zone may have left the settings, along with its pictures. */
const GONE = ["no_pictures", "unknown_camera", "unknown_zone"];

function unlessGone(error) {
  if (!GONE.includes(error.code)) throw error;
  return {};
}

/** The span with some time on either side, as far as there is footage and a clip has room. */
async function withContext({ camera, zone }, span, padding, signal) {
  const room = clamp((LONGEST_CLIP - lengthOf(span)) / 2, 5 * SECOND, padding);
  const wanted = { since: iso(span.start - room), until: iso(span.end + room) };
  const { views = [] } = await post("timeline", { cameras: [camera], zones: zone ? [zone] : [], ...wanted }, signal).catch(unlessGone);
  const covered = views.filter((view) => place(view) === place({ camera, zone })).flatMap((view) => view.coverage.map(spanOf));
  return hull(span, ...covered);
}

/** `beside` is another span to show if there is room, and `onchange` is told when the strip's ends move. */
export function createClip(subject, { beside = subject.span, leastPadding = 5 * SECOND, onchange, signal }) {
  // Boxes are in the whole picture, so that is what shows them, even for a moment in a zone.
  const { subjects = [] } = subject;
  const view = { camera: subject.camera, zone: (!subjects.length && subject.zone) || undefined };
  const player = createPlayer(subject.thumbnail_url, { subjects, ontime: (time) => trimmer.showPlayhead(time), onstart: play });
  const trimmer = createTrimmer(subject.span, subject.marked ?? subject.span, { onseek: player.seek, onchange });
  const both = hull(subject.span, beside);
  const shown = lengthOf(both) < LONGEST_CLIP / 2 ? both : subject.span;
  let padding = clamp(0.75 * lengthOf(shown), leastPadding, MINUTE);

  function play() {
    player.play(trimmer.span());
  }

  /** Gives the link to the clip, or nothing if there are no pictures. */
  async function load() {
    const marked = trimmer.span();
    const context = await withContext(view, hull(marked, shown), padding, signal);
    trimmer.setContext(context);
    const { clip_url, start } = await post("evidence", { ...view, ...isoSpan(context) }, signal).catch(unlessGone);
    player.load(clip_url, Date.parse(start), marked.start);
    if (clip_url) trimmer.showPictures(async (part) => (await post("evidence", { ...view, ...isoSpan(part) }, signal)).thumbnail_url);
    return clip_url;
  }

  function widen() {
    padding *= 3;
    return load();
  }

  signal.addEventListener("abort", player.stop);
  return { screen: player.element, trimmer, play, load, widen };
}
