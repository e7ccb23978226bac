// A camera's picture on a canvas. The content security policy lets no image have a `data:` address.

import { sentence } from "./errors.js";

/** GStreamer's own words add nothing to these causes. */
const LIBRARY_WORDS = /(?<=no such stream| login) \(.*\)$/;

export const jpegOf = (base64) => new Blob([Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0))]);

export async function paint(canvas, jpeg, signal) {
  const bitmap = await createImageBitmap(jpeg);
  signal.throwIfAborted();
  [canvas.width, canvas.height] = [bitmap.width, bitmap.height];
  canvas.getContext("2d").drawImage(bitmap, 0, 0);
}

/** Why a camera cannot be used, and what to do about it. */
export const advice = ({ cause, next_step }) =>
  `${sentence(cause.replace(LIBRARY_WORDS, ""))} ${sentence(next_step[0].toUpperCase() + next_step.slice(1))}`;
