// Lists, sets and releases holds.

import { change, get } from "./api.js";
import { confirmed } from "./dialogs.js";
import { attempt, button, byId, dotted, h, render, tell } from "./dom.js";
import { placePicker } from "./places.js";
import { SECOND, fromField, isoSpan, range, spanOf, toField } from "./time.js";
import { bytes, cameraList } from "./words.js";

const dialog = byId("hold-dialog");
const form = dialog.querySelector("form");
const fields = form.elements;
const places = placePicker(form.querySelector(".places"), { kinds: ["cameras"] });

async function release(name) {
  if (!(await confirmed(`Release ${name}?`, "Footage that is older than the device keeps will expire at once.", "Release"))) return;
  await attempt(byId("holds-outcome"), async () => {
    draw(await change(`hold/${name}/set`));
    byId("new-hold").focus();
    return `Released ${name}.`;
  });
}

const row = (hold) =>
  h("li.panel.heading", { "data-key": hold.name },
    h("div",
      h("h2", hold.name),
      hold.note && h("p", hold.note),
      dotted(cameraList(hold.cameras), range(spanOf(hold)), bytes(hold.bytes))),
    h("div.row.small", button("Release", () => release(hold.name), { "aria-label": `Release ${hold.name}` })));

function draw({ holds }) {
  render(byId("holds"), holds.length ? holds.map(row) : h("li.empty", "Nothing is held. A hold keeps footage from expiring or being erased."));
}

export const refreshHolds = () => get("holds").then(draw);

/** Opens the dialog for a new hold, and tells `outcome` once it is set. */
export function editHold(cameras, { start, end }, outcome) {
  form.reset();
  fields.start.value = toField(start);
  fields.end.value = toField(Math.ceil(end / SECOND) * SECOND);
  places.set({ cameras });
  tell(form.querySelector(".outcome"));
  form.onsubmit = (event) => {
    event.preventDefault();
    attempt(form.querySelector(".outcome"), async () => {
      const name = fields.name.value;
      // The daemon would replace it, and so release what it held.
      if ((await get("holds")).holds.some((hold) => hold.name === name)) throw new Error(`There is a hold named ${name} already.`);
      const span = isoSpan({ start: fromField(fields.start.value), end: fromField(fields.end.value) });
      draw(await change(`hold/${name}/set`, { ...places.fields(), ...span, note: fields.note.value || undefined }));
      dialog.close();
      attempt(outcome, () => `Held as ${name}.`);
    });
  };
  dialog.showModal();
}

form.oninput = () => tell(form.querySelector(".outcome"));
