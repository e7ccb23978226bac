// Times on the device's clock. They are milliseconds since 1970, and a span is `{start, end}`.

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;
/** The time between two stored frames. */
export const TICK = 500;

const CLOCK = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
const STEPS = [
  ...[1, 2, 5, 10, 15, 30].flatMap((count) => [count * SECOND, count * MINUTE]),
  ...[1, 2, 3, 6, 12].map((count) => count * HOUR),
  ...[1, 2, 7, 14, 30, 90, 365].map((count) => count * DAY),
].sort((a, b) => a - b);

let formats;

/** Falls back to UTC if the device's zone has no name that this browser knows. Returns the zone used. */
export function useTimeZone(timeZone) {
  const format = (options, locale) => new Intl.DateTimeFormat(locale, { ...options, timeZone });
  try {
    formats = {
      day: format({ weekday: "short", day: "numeric", month: "short", year: "numeric" }),
      date: format({ day: "numeric", month: "short", year: "numeric" }),
      tick: format({ weekday: "short", day: "numeric", month: "short" }),
      weekday: format({ weekday: "short" }, "en-GB"),
      clock: format(CLOCK, "en-GB"),
      fields: format({ ...CLOCK, year: "numeric", month: "numeric", day: "numeric" }, "en-GB"),
    };
    return timeZone;
  } catch {
    return useTimeZone("UTC");
  }
}

// An error may name a time before the device has named its zone.
useTimeZone("UTC");

export const iso = (time) => new Date(time).toISOString();
export const spanOf = ({ start, end }) => ({ start: Date.parse(start), end: Date.parse(end) });
export const isoSpan = ({ start, end }) => ({ start: iso(start), end: iso(end) });
export const lengthOf = ({ start, end }) => end - start;
export const middleOf = ({ start, end }) => (start + end) / 2;
export const timeAt = (span, share) => span.start + share * lengthOf(span);
export const shareOf = (span, time) => (time - span.start) / lengthOf(span);
export const sameSpan = (a, b) => a?.start === b?.start && a?.end === b?.end;
export const hull = (...spans) =>
  spans.reduce((a, b) => ({ start: Math.min(a.start, b.start), end: Math.max(a.end, b.end) }));
export const overlap = (a, b) => a.start < b.end && b.start < a.end;
/** Intersection over union. It is negative for spans that lie apart. */
export const agreement = (a, b) => (Math.min(a.end, b.end) - Math.max(a.start, b.start)) / lengthOf(hull(a, b));

/** The style that lays `part` along an element which stands for `whole`. */
export function placed(whole, part) {
  const [from, to] = [Math.max(shareOf(whole, part.start), 0), Math.min(shareOf(whole, part.end), 1)];
  return { left: `${100 * from}%`, width: `${100 * (to - from)}%` };
}

export const day = (time) => formats.day.format(time);
export const date = (time) => formats.date.format(time);
/** As a schedule names it. */
export const weekday = (time) => formats.weekday.format(time).toLowerCase();
export const clock = (time) => formats.clock.format(time);
export const preciseClock = (time) => `${clock(time)}.${Math.floor((time % SECOND) / 100)}`;
export const dayAndClock = (time) => `${day(time)}, ${clock(time)}`;

export const range = ({ start, end }) =>
  `${dayAndClock(start)} – ${day(start) === day(end) && end - start < DAY ? clock(end) : dayAndClock(end)}`;

export function duration(length) {
  if (length < MINUTE - 50) return `${Number((length / SECOND).toFixed(1))} s`;
  const [[large, largeName], [small, smallName]] =
    length < HOUR ? [[MINUTE, "min"], [SECOND, "s"]] : length < DAY ? [[HOUR, "h"], [MINUTE, "min"]] : [[DAY, "d"], [HOUR, "h"]];
  const rounded = Math.round(length / small) * small;
  const rest = (rounded % large) / small;
  return `${Math.floor(rounded / large)} ${largeName}${rest ? ` ${rest} ${smallName}` : ""}`;
}

/** How far the device's clock is ahead of UTC at a time. */
function offsetAt(time) {
  const parts = Object.fromEntries(formats.fields.formatToParts(time).map(({ type, value }) => [type, Number(value)]));
  const shown = Date.UTC(parts.year, parts.month - 1, parts.day, parts.hour, parts.minute, parts.second);
  return shown - Math.floor(time / SECOND) * SECOND;
}

/** The value of a `datetime-local` input. */
export const toField = (time) => iso(time + offsetAt(time)).slice(0, 19);

/** The device's time for a file's name, such as `2026-03-01T093015+0100`. */
export function fileStamp(time) {
  const offset = offsetAt(time);
  return `${toField(time)}${offset < 0 ? "-" : "+"}${iso(Math.abs(offset)).slice(11, 16)}`.replaceAll(":", "");
}

/** The time at which the device's clock reads as a UTC clock does at `shown`. */
const whenClockReads = (shown) => shown - offsetAt(shown - offsetAt(shown));

export const fromField = (value) => whenClockReads(Date.parse(`${value}Z`));

/** At most `most` round times within a span, each with a label. */
export function ticks(span, most) {
  const step = STEPS.find((step) => lengthOf(span) / step <= most) ?? lengthOf(span) / most;
  // Steps of hours follow the clock across a change of its offset, to stay round.
  const offset = offsetAt(span.start);
  const timeOf = (shown) => (step > HOUR ? whenClockReads(shown) : shown - offset);
  const found = [];
  for (let shown = Math.ceil((span.start + offset) / step) * step; timeOf(shown) <= span.end; shown += step) {
    const time = timeOf(shown);
    const label = step < MINUTE ? clock(time) : clock(time).slice(0, 5);
    found.push({ time, label: step >= 7 * DAY ? date(time) : step >= DAY || label === "00:00" ? formats.tick.format(time) : label });
  }
  return found;
}
