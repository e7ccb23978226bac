// The live page: each camera's newest picture, and the chosen one's own video.

import { open as openStream } from "./api.js";
import { cameraState, device } from "./device.js";
import { badge, byId, h, newestOnly, render } from "./dom.js";
import { MINUTE, SECOND, TICK, clock } from "./time.js";

/** A picture or a video that has not moved on for this long is taken off, so that it never passes for live. */
const STALE_MS = 4 * SECOND;
const RETRY_MS = 2 * SECOND;
/** In seconds. The video jumps ahead if it is further behind, and only so much of it stays in memory. */
const [MOST_BEHIND, KEPT] = [1.5, 30];

const page = byId("live-page");
const video = h("video", { playsinline: true, hidden: true, "aria-label": "Live video" });
const large = createScreen();
const tiles = new Map();
const nextSignal = newestOnly();
let [chosen, isPolling, watching, lastFrame] = [null, false, null, 0];

const isInSight = () => !page.hidden && !document.hidden;
const pause = (time) => new Promise((resolve) => setTimeout(resolve, time));
const once = (target, event) => new Promise((resolve) => target.addEventListener(event, resolve, { once: true }));

function createScreen() {
  const [image, stamp, message] = [h("img", { alt: "", hidden: true }), h("span.stamp", { hidden: true }), h("p.message")];
  let timer;
  function show({ url, time, why = "" }) {
    image.hidden = stamp.hidden = !url;
    if (url) image.src = url;
    render(stamp, url && clock(time));
    render(message, why);
    clearTimeout(timer);
    if (url) timer = setTimeout(show, STALE_MS, { why: "Waiting for a picture…" });
  }
  return { element: h("div.player", image, stamp, message), show };
}

async function fetchPicture(name, tile) {
  let picture;
  try {
    const response = await openStream(`live/${name}/picture`, AbortSignal.timeout(STALE_MS));
    picture = { url: URL.createObjectURL(await response.blob()), time: Date.parse(response.headers.get("Momentd-Time")) };
    setTimeout(URL.revokeObjectURL, 2 * STALE_MS, picture.url);
  } catch (error) {
    picture = { why: error.code ? error.message : "The device does not answer." };
  }
  tile.screen.show(picture);
  if (name === chosen) large.show(picture);
}

/** Two at a time, as a browser has only six connections to the device. */
async function poll() {
  isPolling = true;
  while (isInSight()) {
    const waiting = [...tiles];
    const work = async () => {
      while (waiting.length) await fetchPicture(...waiting.shift());
    };
    await Promise.all([work(), work(), pause(TICK)]);
    showVideo();
  }
  isPolling = false;
  watch(null);
}

function showVideo() {
  video.hidden = performance.now() - lastFrame > STALE_MS || video.readyState < video.HAVE_CURRENT_DATA;
  large.element.classList.toggle("has-video", !video.hidden);
  render(byId("live-kind"), video.hidden ? "Two pictures a second" : `Live video, ${video.videoWidth} × ${video.videoHeight}`);
}

/** Returns when the stream ends. Says whether this browser can play it. */
async function playStream(name, signal) {
  const response = await openStream(`live/${name}/video`, signal);
  const type = response.headers.get("Content-Type");
  if (!globalThis.MediaSource?.isTypeSupported(type)) return response.body.cancel().then(() => false);
  const source = new MediaSource();
  video.src = URL.createObjectURL(source);
  await once(source, "sourceopen");
  URL.revokeObjectURL(video.src);
  const [buffer, reader] = [source.addSourceBuffer(type), response.body.getReader()];
  try {
    for (let part = await reader.read(); !part.done; part = await reader.read()) {
      buffer.appendBuffer(part.value);
      await once(buffer, "updateend");
      const { buffered } = buffer;
      if (!buffered.length) continue;
      const end = buffered.end(buffered.length - 1);
      if (end - video.currentTime > MOST_BEHIND) video.currentTime = Math.max(end - MOST_BEHIND / 3, buffered.start(buffered.length - 1));
      if (video.paused) video.play().catch(() => {});
      lastFrame = performance.now();
      if (end - buffered.start(0) < 2 * KEPT) continue;
      buffer.remove(0, end - KEPT);
      await once(buffer, "updateend");
    }
  } finally {
    reader.cancel().catch(() => {});
  }
  return true;
}

/** The pictures show while there is no video, so a failure needs no words of its own. */
async function watch(name) {
  if (name === watching) return;
  const signal = nextSignal();
  [watching, lastFrame] = [name, -MINUTE];
  showVideo();
  while (name && !signal.aborted && (await playStream(name, signal).catch(() => true))) await pause(RETRY_MS);
}

function createTile(name) {
  const [screen, state] = [createScreen(), h("span")];
  const link = h("a.live-tile", { href: `#live?camera=${name}` }, screen.element, h("span.heading.small", h("strong", name), state));
  return { screen, state, link, element: h("li", link) };
}

export function draw() {
  // A file that is read at full speed has nothing live to show.
  const cameras = Object.entries(device.status.cameras).filter(([, camera]) => camera.state !== "finished");
  for (const name of tiles.keys()) if (!cameras.some(([own]) => own === name)) tiles.delete(name);
  if (!cameras.some(([name]) => name === chosen)) chosen = cameras[0]?.[0] ?? null;
  for (const [name, camera] of cameras) {
    if (!tiles.has(name)) tiles.set(name, createTile(name));
    render(tiles.get(name).state, badge(...cameraState(camera)));
    tiles.get(name).link.ariaCurrent = name === chosen ? "true" : null;
  }
  const [list, wanted] = [byId("live-cameras"), cameras.map(([name]) => tiles.get(name).element)];
  if (list.children.length !== wanted.length || wanted.some((tile, index) => list.children[index] !== tile)) list.replaceChildren(...wanted);
  list.hidden = cameras.length < 2;
  byId("live-none").hidden = Boolean(chosen);
  byId("live-chosen").hidden = !chosen;
  render(byId("live-name"), chosen);
  if (!isInSight()) return;
  if (!isPolling) poll();
  watch(device.status.cameras[chosen]?.video ? chosen : null);
}

export function open(fields) {
  const camera = fields.get("camera");
  if (camera && camera !== chosen) large.show({});
  chosen = camera ?? chosen;
}

export const refresh = async () => draw();

video.muted = true;
large.element.append(video);
byId("live-chosen").append(large.element);
