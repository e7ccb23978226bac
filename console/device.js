// What is known of the device: its latest status, and the cameras and zones that it has footage of.

import { get } from "./api.js";
import { useTimeZone } from "./time.js";

export const device = { status: null, timeZone: null, imported: [] };

export const CAMERA_TONES = { streaming: "good", connecting: "warn", paused: "warn", stalled: "bad", error: "bad" };

export async function refreshStatus() {
  const status = await get("status");
  if (status.time_zone !== device.status?.time_zone) device.timeZone = useTimeZone(status.time_zone ?? "UTC");
  device.status = status;
}

export const now = () => Date.parse(device.status.updated_at);

/** A camera that has only imports is not in the status, so it is learned from a timeline. */
export function noteViews(views) {
  const isNew = ({ camera, zone }) => !device.imported.some((known) => known.camera === camera && known.zone === zone);
  device.imported.push(...views.filter(isNew).map(({ camera, zone }) => ({ camera, zone })));
}

export function knownPlaces() {
  const { status, imported } = device;
  const zones = Object.values(status.cameras).flatMap((camera) => Object.keys(camera.zones ?? {}));
  return {
    cameras: [...Object.keys(status.cameras), ...imported.map((view) => view.camera)],
    zones: [...zones, ...imported.flatMap((view) => view.zone ?? [])],
  };
}
