// Makes a watch of a search. A search looks back over one range, and a watch looks ahead, so the range becomes a schedule.

import { searchedRange } from "./summary.js";
import { DAY, MINUTE, clock, weekday } from "./time.js";

/** The languages in which the device reads times. */
const LANGUAGES = ["en", "de", "fr", "es"];
const DAY_WORDS = LANGUAGES
  .flatMap((language) => Array.from({ length: 7 }, (_, day) => new Date(day * DAY).toLocaleDateString(language, { weekday: "long" }).toLowerCase()))
  .concat("weekend", "week-end", "wochenende", "fin de semana");

/** "Last night" is about the hours, and "Friday evening" about the day too. "The last hour" is about neither. */
function scheduleOf({ text, searched }) {
  const [start, end] = [searched.since, searched.until].map(Date.parse);
  if (start % MINUTE !== 0 || end % MINUTE !== 0) return undefined;
  const namesDay = DAY_WORDS.some((word) => text.toLowerCase().includes(word) && !searched.text.toLowerCase().includes(word));
  const [from, to] = [start, end].map((time) => clock(time).slice(0, 5));
  if (from !== to) return end - start < DAY ? `${namesDay ? `${weekday(start)} ` : ""}${from}-${to}` : undefined;
  const days = [...new Set([weekday(start), weekday(end - MINUTE)])];
  return namesDay && from === "00:00" && end - start < 6.5 * DAY ? days.join("-") : undefined;
}

/** The draft's `notes` tell the operator what became of the range. */
export function draftFrom(answer, { cameras, zones, verbatim }) {
  const { searched } = answer;
  const schedule = scheduleOf(answer);
  const became = schedule ? "The schedule repeats that time: change it, or empty it to watch always." : "A watch looks ahead instead, at all hours unless you give it a schedule.";
  const notes = searched.since || searched.until ? [`You searched ${searchedRange(searched)}. ${became}`] : [];
  return { text: searched.text, verbatim, cameras, zones, schedule, notes };
}
