// The daemon's codes and numbers, as a person would say them.

const REASONS = {
  behind: "falling behind",
  camera_down: "camera down",
  daemon_stopped: "momentd was not running",
  damaged: "damaged on disk",
  encoder_error: "could not be examined",
  expired: "no longer kept",
  failed: "the model failed",
  finished: "its file has ended",
  indexing: "still being indexed",
  no_frames: "the stream skipped",
  no_zone: "indexed without this zone",
  obscured: "picture covered, dark or blank",
  other_encoder: "indexed by another model",
  overload: "device overloaded",
  stalled: "stream stalled",
  storage_error: "could not be stored",
  unknown: "not in the settings",
  unreadable: "file unreadable",
};

/** Later daemons may add codes, so any code can be said. */
export const plain = (code) => code.replaceAll("_", " ");
export const reason = (code) => REASONS[code] ?? plain(code);

export const count = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;
export const percent = (share) => `${Math.round(100 * share)}%`;
export const place = ({ camera, zone }) => (zone ? `${camera} / ${zone}` : camera);
export const quoted = (text) => `“${text}”`;
export const cameraList = (cameras) => (cameras?.length ? cameras.join(", ") : "all cameras");

export function bytes(number) {
  const power = Math.min(Math.floor(Math.log10(Math.max(number, 1)) / 3), 4);
  return `${Number((number / 1000 ** power).toFixed(1))} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}
