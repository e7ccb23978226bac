// The dialog in which a camera's zones are drawn and named.

import { change, fetchMedia, get, post } from "./api.js";
import { advice, jpegOf, paint } from "./camera-picture.js";
import { attempt, button, byId, h, newestOnly, render, tell } from "./dom.js";
import { NAME_RULES, hyphenate } from "./names.js";
import { percent } from "./words.js";
import { zoneBoxes } from "./zone-boxes.js";

const MOST_ZONES = 8;

const dialog = byId("zone-dialog");
const form = dialog.querySelector("form");
const outcome = byId("zone-outcome");
const canvas = dialog.querySelector("canvas");
const list = byId("zone-list");
const nextSignal = newestOnly();

let camera;
let zones = [];
let made = 0;

const boxes = zoneBoxes(byId("zone-layer"), { zones: () => zones, ondraw: add, onmove: announce, ondelete: remove });

const whereabouts = ([left, top, right, bottom]) => `${percent(left)} to ${percent(right)} across, ${percent(top)} to ${percent(bottom)} down`;

function announce({ name, edges }) {
  render(byId("zone-position"), `${name}: ${whereabouts(edges)}`);
}

function row(zone) {
  if (zone.isFixed) return h("li.hint", h("strong", zone.name), " is in the settings file, so change it there.");
  const rename = ({ target }) => {
    hyphenate(target);
    zone.name = target.value;
    deletion.ariaLabel = `Delete ${zone.name}`;
    tell(outcome);
    boxes.draw();
  };
  const deletion = button("Delete", () => remove(zone), { "aria-label": `Delete ${zone.name}` });
  return h("li.row", h("input", { ...NAME_RULES, value: zone.name, "aria-label": "Zone name", oninput: rename }), deletion);
}

function draw() {
  tell(outcome);
  list.replaceChildren(...zones.map(row));
  boxes.draw();
}

function add(edges, pointer) {
  if (zones.length >= MOST_ZONES) return tell(outcome, `A camera has at most ${MOST_ZONES} zones.`, "failed");
  let number = 1;
  while (zones.some((zone) => zone.name === `zone-${number}`)) number++;
  zones.push({ key: `${made++}`, name: `zone-${number}`, edges });
  draw();
  // A phone's keyboard would cover the picture.
  if (pointer !== "touch") list.lastChild.firstChild.select();
}

function remove(zone) {
  zones = zones.filter((other) => other !== zone);
  draw();
  byId("add-zone").focus({ preventScroll: true });
}

/** Its latest stored picture, or else one that the camera is asked for. */
async function showPicture(signal) {
  let jpeg = camera.picture_url && (await fetchMedia(camera.picture_url, signal).catch(() => signal.throwIfAborted()));
  if (!jpeg && !camera.address) throw new Error("There is no picture to draw on yet. Import one recording of this camera first.");
  if (!jpeg) {
    const { picture, trouble } = await post("camera/test", { camera: camera.name }, signal);
    if (trouble) throw new Error(`There is no picture to draw on. ${advice(trouble)}`);
    jpeg = jpegOf(picture);
  }
  await paint(canvas, jpeg, signal);
  fit();
}

/** A tall picture must still fit on the screen. */
const fit = () => canvas.parentNode.style.setProperty("--shape", canvas.width / canvas.height);

async function save() {
  const names = zones.map((zone) => zone.name.toLowerCase());
  const twice = names.find((name, index) => names.indexOf(name) !== index);
  if (twice) throw new Error(`Two zones are named ${twice}.`);
  const { cameras } = await get("cameras");
  const shared = cameras.find(({ name }) => zones.some((zone) => !zone.isFixed && zone.name.toLowerCase() === name.toLowerCase()));
  if (shared) throw new Error(`A camera is named ${shared.name}, and a question could not tell it from the zone. Choose another name.`);
  if (JSON.stringify(cameras.find(({ name }) => name === camera.name)?.zones) !== JSON.stringify(camera.zones)) {
    throw new Error(`${camera.name} was changed while you were drawing, so nothing was saved. Cancel, and open its zones again.`);
  }
  const own = zones.filter((zone) => !zone.isFixed).map(({ name, edges }) => [name, edges.map((edge) => Number(edge.toFixed(4)))]);
  await change(`camera/${camera.name}/zones`, { zones: Object.fromEntries(own) });
  dialog.close();
  dispatchEvent(new CustomEvent("camerasaved", { detail: `Saved the zones of ${camera.name}.` }));
}

export function editZones(listed) {
  const some = (named, isFixed) => Object.entries(named).map(([name, edges]) => ({ key: `${made++}`, name, edges, isFixed }));
  [camera, zones] = [listed, [...some(listed.config_zones, true), ...some(listed.zones, false)]];
  byId("zone-title").textContent = `Zones of ${camera.name}`;
  byId("zone-reach").textContent = camera.address
    ? "A zone has footage from when you save it under its name, and moving it does not change that footage. Saving reconnects the camera."
    : "Recordings that are imported from now on get these zones. Import the earlier ones again to give them the zones too.";
  [canvas.width, canvas.height] = [640, 360];
  fit();
  draw();
  dialog.showModal();
  const signal = nextSignal();
  attempt(byId("zone-picture-outcome"), () => showPicture(signal), "Getting its picture…");
}

byId("add-zone").onclick = () => {
  // Each lies a little beside the last, so that none is hidden.
  const start = 0.2 + 0.04 * zones.length;
  add([start, start, start + 0.3, start + 0.4]);
};
form.onsubmit = (event) => {
  event.preventDefault();
  attempt(outcome, save);
};
// Enter ends a name, and more zones may follow.
list.onkeydown = (event) => {
  if (event.key !== "Enter" || !event.target.matches("input")) return;
  event.preventDefault();
  const index = [...list.children].indexOf(event.target.parentNode);
  byId("zone-layer").children[index].focus();
};
dialog.onclose = () => dialog.open || nextSignal();
