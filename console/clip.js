// A player and a film strip that show the footage around a span.

import { change, checkMedia, fetchMedia, media, post } from "./api.js";
import { keepTrying, nextAnswer } from "./connection.js";
import { clamp, h } from "./dom.js";
import { createPlayer } from "./player.js";
import { HOUR, MINUTE, SECOND, TICK, duration, fileStamp, hull, iso, isoSpan, lengthOf, range, spanOf } from "./time.js";
import { createTrimmer } from "./trimmer.js";
import { place } from "./words.js";

const LONGEST_CLIP = 10 * MINUTE;
/** For how long a saved clip stays in memory, for the browser to write it out. */
const SAVING = MINUTE;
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

/**
 * `beside` is another span to show if there is room, and `marked` is where the strip's ends begin. `onchange` is told when
 * they move, and `onload` whether there are pictures. The clip begins to load at once.
 */
export function createClip(subject, { beside = subject.span, marked = subject.span, leastPadding = 5 * SECOND, onchange, onload, signal }) {
  // Boxes are in the whole picture, so that is what shows them, even for a moment in a zone.
  const { subjects = [] } = subject;
  const view = { camera: subject.camera, zone: (!subjects.length && subject.zone) || undefined };
  const outcome = h("p.outcome", { role: "status" });
  const player = createPlayer(subject.thumbnail_url, { subjects, ontime: (time) => trimmer.showPlayhead(time), onstart: play, onfail: explain });
  const trimmer = createTrimmer(subject.span, marked, { onseek: player.seek, onchange });
  const both = hull(subject.span, beside);
  const shown = lengthOf(both) < LONGEST_CLIP / 2 ? both : subject.span;
  const evidence = (span) => post("evidence", { ...view, ...isoSpan(span) }, signal);
  let padding = clamp(0.75 * lengthOf(shown), leastPadding, MINUTE);
  let loading = null;

  async function fetchClip() {
    const context = await withContext(view, hull(trimmer.span(), shown), padding, signal);
    trimmer.setContext(context);
    const reply = await evidence(context).catch(unlessGone);
    player.load(reply, trimmer.span().start);
    if (reply.clip_url) trimmer.showPictures(async (part) => (await evidence(part)).thumbnail_url);
    onload(Boolean(reply.clip_url));
  }

  const load = () => (loading ??= keepTrying(outcome, fetchClip, signal).finally(() => (loading = null)));

  /** A clip that has failed gets a fresh link. */
  async function play() {
    if (!player.canPlay()) await load();
    player.play(trimmer.span());
  }

  /** A video does not say why it failed, so its link is asked. */
  async function explain(link) {
    const error = await checkMedia(link, signal).then(() => null, (error) => error);
    if (error?.code === "silent") {
      nextAnswer().then(() => player.canPlay() || load());
      return "The device does not answer. The clip will be back when it does.";
    }
    return `${error?.message ?? "The clip broke off, or this browser cannot play it."} Press Play to try again.`;
  }

  async function widen() {
    await loading;
    padding *= 3;
    return load();
  }

  /** Downloads just what lies between the strip's ends, named for its start on the device's clock. */
  async function save() {
    const reply = await evidence(trimmer.span());
    const isVideo = reply.clip?.source === "video";
    const longest = isVideo ? HOUR : LONGEST_CLIP;
    if (lengthOf(trimmer.span()) > longest) throw new Error(`A clip holds at most ${duration(longest)}. Drag the ends closer, and save it in parts.`);
    const saved = spanOf({ start: reply.start, end: reply.clip_end ?? reply.end });
    // Video may be far too large for memory.
    const href = isVideo ? `${media(reply.clip_url)}&as=original` : URL.createObjectURL(await fetchMedia(reply.clip_url, signal));
    const download = `${[view.camera, !isVideo && view.zone, fileStamp(saved.start)].filter(Boolean).join("-")}.mp4`;
    h("a", { href, download }).click();
    setTimeout(URL.revokeObjectURL, SAVING, href);
    return `Saved the clip of ${range(saved)}.${Date.parse(reply.end) - saved.end > TICK / 2 ? " It ends early, where the footage stops." : ""}`;
  }

  /** Downloads the same time as evidence, which always has the whole picture. */
  async function exportSigned() {
    const span = trimmer.span();
    const { export_url, public_key } = await change("export", { camera: view.camera, ...isoSpan(span) });
    h("a", { href: media(export_url), download: "" }).click();
    return `Exporting ${range(span)}. Check the file with “momentd verify”. The device's key is ${public_key}.`;
  }

  signal.addEventListener("abort", player.stop);
  return { screen: player.element, trimmer, outcome, loaded: load(), play, widen, save, exportSigned };
}
