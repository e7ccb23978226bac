// What is known of the device: its latest status, and the cameras and zones that it has footage of.

import { get, list } from "./api.js";
import { connection } from "./connection.js";
import { useTimeZone } from "./time.js";
import { plain } from "./words.js";

/** With the time between two requests for it, a device that hangs is noticed within 10 s. */
const STATUS_PATIENCE_MS = 6000;
const CAMERA_TONES = { streaming: "good", connecting: "warn", paused: "warn", stalled: "bad", down: "bad", obscured: "bad" };

export const device = { status: null, timeZone: null };

/** By camera. The status lacks the zones of one that has sent no frame or is not in the settings, and a timeline has them. */
let seenZones = new Map();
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

export async function refreshZones() {
  const { views } = await list("timeline", { since: "1s" });
  seenZones = Map.groupBy(views.filter((view) => view.zone), (view) => view.camera);
}

function zonesOf(name) {
  const camera = device.status.cameras[name];
  return camera?.frames ? Object.keys(camera.zones ?? {}) : (seenZones.get(name) ?? []).map((view) => view.zone);
}

const placesAmong = (cameras, chosen) => ({ cameras, zones: (chosen?.length ? chosen : cameras).flatMap(zonesOf) });

/** The cameras in the settings, and the zones of those that are `chosen`, or of all if none is. */
export const watchablePlaces = (chosen) => placesAmong(Object.keys(device.status.cameras), chosen);

/** The same, with the cameras that only have footage: imported ones, and those that were renamed or removed. */
export const storedPlaces = (chosen) => placesAmong(Object.keys({ ...device.status.cameras, ...device.status.stored }), chosen);
