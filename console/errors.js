// The daemon's refusals, which name the API's fields, in the words that are on the screen.

import { dayAndClock } from "./time.js";

const TIMESTAMP = /\d{4}-\d\d-\d\dT[\d:.]+Z/g;

const BY_CODE = {
  busy: "The device is busy with other requests. Try again in a moment.",
  empty_query: "Say what to look for, such as “a red car”. To list events with no question, open “What happened?”.",
  query_too_long: "That description is too long. Keep it to about 40 words.",
  unknown_answer: "The device no longer remembers this answer or event.",
};

const UNKNOWN_PLACE = [/^unknown (camera|zone) (".*"); this device has: (.*)/s, (_, kind, name, known) => `There is no ${kind} ${name}. Choose from: ${known}.`];

/** These codes have several causes, which only their messages tell apart. */
const BY_MESSAGE = {
  invalid_time: [
    [/^(since|start) must be before/, "“From” must be earlier than “To”."],
    [/^(since|until|start|end): /, "That time cannot be read. Check its date and its year."],
    [/outside since and until/, "The time in the question lies outside the chosen range. Choose “All footage”, or take the time out of the question."],
    [/^the range lies outside the years/, "No footage can be of that year. Check “From” and “To”."],
    [/date that does not exist/, "The question names a date that does not exist."],
    [/may not name a time/, "A watch looks ahead, so “Look for” cannot name a time. Put the hours under Schedule, or tick “Exact words” if they are not a time."],
  ],
  invalid_request: [
    [/^(?:schedule: )?(".*") is not a period/s, (_, period) => `Schedule: ${period} cannot be read. Write days, hours or both, such as “sat,sun”, “08:00-18:00” or “mon-fri 22:00-06:00”.`],
    [/^(?:schedule: )?a schedule has 1 to (\d+)/, (_, most) => `Schedule: at most ${most} lines fit.`],
    [/^cooldown: /, "Cool-down must be a length of time, such as “30s”, “5m” or “2h”, or “None”."],
    [/^min_confidence /, "Least confidence must be from 5 to 100%."],
    [/^(like|limit|cameras|zones)\b.*(: | must be)/, "This link is damaged. Type the search again."],
    [/^the answer has no moment/, "Footage has been erased since this search. Search again."],
  ],
  full: [
    [/^holds may take only half/, "Holds may fill only half of the space for footage. Hold a shorter time, or release another hold."],
    [/^the (device has \d+ samples|samples would pass)/, "There is no room for more verdicts. Withdraw some on the Verdicts page."],
  ],
  failed: [
    [/^no caption from (\S+): (?:timeout|.*timed out)/, (_, server) => `The caption server at ${server} did not answer in time.`],
    [/^no caption from (\S+): (?:io: |host not found|connection failed)/, (_, server) => `The caption server at ${server} cannot be reached, or hung up.`],
    [/^no caption from (\S+): it (.*)/s, (_, server, what) => `The caption server at ${server} ${what}`],
    [/^internal error/, "Something went wrong on the device. Try again, and if it lasts, tell whoever looks after it."],
  ],
  forbidden: [[/link.* expired/, "The link to these pictures has expired."]],
  unknown_camera: [UNKNOWN_PLACE],
  unknown_zone: [UNKNOWN_PLACE],
};

/** A message may begin with a camera's name, which keeps its case, so only the daemon's own openings get a capital. */
export function sentence(text) {
  const opened = text.replace(/ \(os error \d+\)/g, "").replace(/^(the|an?|there|that|this|it|its|no|some|cannot|give|only) /, (word) => word[0].toUpperCase() + word.slice(1));
  return /[.?!]$/.test(opened) ? opened : `${opened}.`;
}

export function inWords({ code, message }) {
  if (Object.hasOwn(BY_CODE, code)) return BY_CODE[code];
  for (const [pattern, words] of BY_MESSAGE[code] ?? []) {
    const found = message.match(pattern);
    if (found) return typeof words === "string" ? words : words(...found);
  }
  return sentence(message.replace(TIMESTAMP, (time) => (Date.parse(time) ? dayAndClock(Date.parse(time)) : time)));
}

export const refusal = (error) => Object.assign(new Error(inWords(error)), { code: error.code });
