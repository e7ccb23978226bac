// The fields that choose a range of time: a recent one, or any between two times.

import { now } from "./device.js";
import { h } from "./dom.js";
import { HOUR, fromField, iso, toField } from "./time.js";

const RANGES = { "": "All footage", "15m": "Last 15 minutes", "1h": "Last hour", "24h": "Last 24 hours", "7d": "Last 7 days", between: "Between…" };

/** `onchange` is told of another kind of range, and `onedit` of each keystroke in one of its times. */
export function rangePicker(container, { onchange, onedit } = {}) {
  const select = h("select", { "aria-label": "Range" }, Object.entries(RANGES).map(([value, label]) => new Option(label, value)));
  const [since, until] = ["From", "To"].map((label) =>
    h("input", { type: "datetime-local", step: 1, max: "9999-01-01T00:00", "aria-label": label, onchange: onedit }));
  const between = h("span.row", { hidden: true }, since, until);
  /** A field holds no part of a second, nor which of two like hours is meant, so a time that was set stands until it is edited. */
  let given = [];
  const timeIn = (field, time) => (Number.isFinite(time) && fromField(toField(time)) === fromField(field.value) ? time : fromField(field.value));
  const bound = (field, time) => (field.value ? iso(timeIn(field, time)) : undefined);

  function choose(value) {
    select.value = value;
    between.hidden = value !== "between";
  }

  select.onchange = () => {
    choose(select.value);
    since.value ||= toField(now() - HOUR);
    until.value ||= toField(now());
    onchange?.();
  };
  container.append(select, between);

  return {
    /** The request's `since` and `until`. */
    fields: () => (select.value === "between" ? { since: bound(since, given[0]), until: bound(until, given[1]) } : { since: select.value || undefined }),
    /** Takes what `fields` gives. */
    set(fields) {
      const isRecent = !fields.until && Object.hasOwn(RANGES, fields.since ?? "");
      choose(isRecent ? (fields.since ?? "") : "between");
      if (isRecent) return;
      given = [fields.since, fields.until].map(Date.parse);
      [since.value, until.value] = given.map((time) => (Number.isNaN(time) ? "" : toField(time)));
    },
  };
}
