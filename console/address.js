// What a page shows is in the address, as `#search?text=a+van&camera=gate`, so that a reload, Back and a link keep it.
// The part after `#` is never sent, so no proxy logs a question.

export function readAddress() {
  const [, page, fields] = location.hash.match(/^#?([^?]*)\??(.*)$/s);
  return { page, fields: new URLSearchParams(fields) };
}

/** From an object, in which a list repeats its name, and what is empty is left out. */
export const toFields = (values) =>
  new URLSearchParams(Object.entries(values).flatMap(([name, value]) => [value].flat().filter(Boolean).map((one) => [name, one])));

export const addressOf = (page, fields) => `#${page}${fields.size ? `?${fields}` : ""}`.replaceAll("%3A", ":");

/** Makes a page's tab lead back to what it shows. */
export function leadTo(page, fields) {
  document.querySelector(`nav [data-page="${page}"]`).href = addressOf(page, fields);
}

/** Notes what `page` now shows. It is a step for Back to undo, unless it only `amends` the last. */
export function remember(page, fields, { amends = false } = {}) {
  const address = addressOf(page, fields);
  leadTo(page, fields);
  if (document.getElementById(`${page}-page`).hidden) return;
  history[amends || address === location.hash ? "replaceState" : "pushState"](null, "", address);
}

/** The request's `cameras`, `zones`, `since` and `until`. */
export function readScope(fields) {
  const some = (name) => (fields.has(name) ? fields.getAll(name) : undefined);
  return { cameras: some("camera"), zones: some("zone"), since: fields.get("since") ?? undefined, until: fields.get("until") ?? undefined };
}

export const scopeFields = ({ cameras, zones, since, until }) => ({ camera: cameras, zone: zones, since, until });
