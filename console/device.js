// What is known of the device: its latest status, and the cameras and zones that it has footage of.

import { get } from "./api.js";
import { connection } from "./connection.js";
import { useTimeZone } from "./time.js";
import { plain } from "./words.js";

/** With the time between two requests for it, a device that hangs is noticed within 10 s. */
const STATUS_PATIENCE_MS = 6000;
const CAMERA_TONES = { streaming: "good", connecting: "warn", paused: "warn", stalled: "bad", down: "bad", obscured: "bad" };

export const device = { status: null, timeZone: null };

/** Zones that have left the settings are learned from a timeline. */
const storedZones = new Set();
let [asked, taken] = [0, 0];

export async function refreshStatus() {
  const turn = ++asked;
  const status = await get("status", STATUS_PATIENCE_MS);
  if (turn < taken) return;
  if (status.time_zone !== device.status?.time_zone) device.timeZone = useTimeZone(status.time_zone ?? "UTC");
  [device.status, taken] = [status, turn];
}

export const now = () => Date.parse(device.status.updated_at);

/** The tone and the word for a camera of the status. */
export function cameraState({ state, obscured }) {
  if (connection.isLost) return ["idle", "unknown"];
  const word = state === "error" ? "down" : state === "streaming" && obscured ? "obscured" : plain(state);
  return [CAMERA_TONES[word] ?? "idle", word];
}

export const noteViews = (views) => views.forEach(({ zone }) => zone && storedZones.add(zone));

/** The cameras in the settings, and the zones of those that are `chosen`, or of all if none is. */
export function watchablePlaces(chosen = []) {
  const cameras = Object.keys(device.status.cameras);
  return { cameras, zones: (chosen.length ? chosen : cameras).flatMap((name) => Object.keys(device.status.cameras[name]?.zones ?? {})) };
}

/** The same, with the cameras that only have footage: imported ones, and those that were renamed or removed. */
export function storedPlaces(chosen = []) {
  const { cameras, zones } = watchablePlaces(chosen);
  const others = Object.keys(device.status.stored ?? {}).filter((name) => !cameras.includes(name));
  return { cameras: [...cameras, ...others], zones: [...zones, ...(chosen.length ? [] : storedZones)] };
}
