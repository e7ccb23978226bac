// Whether the device answers, and the requests that wait on that.
//
// A search or an erasure may rightly take long, so its time-out is the status's: once that is late, all are given up.

import { tell } from "./dom.js";

/** A request that itself stops the device must not be sent for ever. */
const MOST_TRIES = 3;

let patience = new AbortController();
let answer = Promise.withResolvers();

export const connection = { isLost: false };

/** Fires when the device is next found to be silent. */
export const untilSilent = () => patience.signal;

/** Resolves when the device next gives its status. */
export const nextAnswer = () => answer.promise;

export function noteFailure({ code }) {
  connection.isLost = true;
  if (code !== "silent") return;
  patience.abort();
  patience = new AbortController();
}

export function noteAnswer() {
  if (connection.isLost) {
    connection.isLost = false;
    dispatchEvent(new Event("reconnected"));
  }
  answer.resolve();
  answer = Promise.withResolvers();
}

/** Like `attempt`, for work that changes nothing, and so can be done again when a silent device is back. */
export async function keepTrying(outcome, work, signal, meanwhile = "") {
  for (let tries = 1; !signal.aborted; tries++) {
    tell(outcome, meanwhile, "busy");
    try {
      const told = await work();
      return signal.aborted || tell(outcome, told ?? "", "done");
    } catch (error) {
      if (signal.aborted) return;
      if (error.code !== "silent" || tries === MOST_TRIES) return tell(outcome, error.message, "failed");
      tell(outcome, "The device does not answer. This will go on when it does.", "failed");
      await nextAnswer();
    }
  }
}
