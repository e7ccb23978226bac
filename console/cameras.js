// The page on which cameras are added, edited and removed.

import { showStatus } from "./alerts.js";
import { change, get } from "./api.js";
import { editCamera } from "./camera-editor.js";
import { thumbnail } from "./cards.js";
import { connection } from "./connection.js";
import { cameraState, device, refreshStatus, refreshZones } from "./device.js";
import { confirmed } from "./dialogs.js";
import { action, attempt, badge, button, byId, facts, h, render, tell } from "./dom.js";
import { sentence } from "./errors.js";
import { editZones } from "./zone-editor.js";

/** A new link loads a new picture, which blinks. */
const PICTURE_MS = 30000;
const SOURCES = { file: "A video file", pipeline: "A GStreamer pipeline" };

const outcome = byId("cameras-outcome");
/** By camera, the link that is shown and since when. */
const pictures = new Map();
let cameras = null;

function picture({ name, picture_url }) {
  const shown = pictures.get(name);
  if (!picture_url || !shown?.link || performance.now() - shown.since > PICTURE_MS) {
    pictures.set(name, { link: picture_url, since: performance.now() });
  }
  return thumbnail(pictures.get(name).link);
}

async function changed(told) {
  await Promise.all([refreshStatus(), refreshZones(), refresh()]).then(showStatus, () => {});
  return told;
}

async function remove({ name, origin, settings }) {
  const kept = settings.retention ? "until the device's own retention ends, which then applies to it" : "until it expires";
  const [title, text] = origin === "config"
    ? [`Forget the earlier settings of ${name}?`, "The camera in the settings file goes on as it is."]
    : [`Remove ${name}?`, `Nothing more is recorded from it, and its login and zones are forgotten. Its footage can be searched ${kept}.`];
  if (!(await confirmed(title, text, origin === "config" ? "Forget" : "Remove"))) return;
  await change(`camera/${name}/remove`, {});
  return changed(origin === "config" ? `Forgot the earlier settings of ${name}.` : `Removed ${name}.`);
}

function stateOf({ name, origin, address, error }) {
  if (Object.hasOwn(device.status.cameras, name)) return cameraState(device.status.cameras[name]);
  if (error) return ["bad", "not in use"];
  if (address) return ["warn", "connecting"];
  return ["idle", origin === "footage" ? "not recording" : "imports only"];
}

function tile(camera) {
  const { name, origin, address, settings, zones, config_zones, error } = camera;
  const fault = !connection.isLost && device.status.problems.find((problem) => problem.part === "camera" && problem.name === name);
  const press = (label, onpress, more) => action(label, onpress, { "aria-label": `${label} ${name}`, "data-key": label, "aria-disabled": connection.isLost, ...more });
  const removal = (label) => press(label, () => attempt(outcome, () => remove(camera)), { class: "danger" });
  return h("li.panel.stack", { "data-key": name },
    h("div.heading", h("h2", name), badge(...stateOf(camera))),
    picture(camera),
    error && h("p.notice.bad", sentence(error)),
    fault && h("p.notice.bad", h("bdi", fault.message), " ", h("bdi", fault.next_step)),
    facts({ Source: SOURCES[address] ?? address, Zones: Object.keys({ ...config_zones, ...zones }).join(", ") || "none" }),
    origin === "config" && h("p.hint", "It is in the settings file, which wins, so change it there. You can add zones here."),
    origin === "config" && settings && h("p.notice", "It was also added here. Those settings apply again if it leaves the file, unless you forget them."),
    origin === "footage" && h("p.hint", "It was imported or has been removed. Its footage can be searched until it expires."),
    origin !== "footage" && !address && !error && h("p.hint", "Its footage comes from ", h("code", `momentd import FILES --camera ${name}`), "."),
    h("div.row.small",
      origin !== "config" && press(settings ? "Edit" : "Set up", () => editCamera(camera)),
      press("Zones", () => editZones(camera), { "aria-label": `Zones of ${name}` }),
      origin === "api" && removal("Remove"),
      origin === "config" && settings && removal("Forget")));
}

const welcome = () =>
  h("li.empty.stack.welcome",
    h("h2", "This device has no camera yet"),
    h("p", "Give a camera's address and login, and see its picture before you save it. Recording starts at once."),
    button("Add your first camera", () => editCamera(), { class: "primary" }));

export function draw() {
  if (cameras) render(byId("camera-list"), cameras.length ? cameras.map(tile) : welcome());
}

export async function refresh() {
  ({ cameras } = await get("cameras"));
  draw();
}

/** Whether the device has neither a camera nor footage. */
export const isFirstStart = () => !Object.keys({ ...device.status.cameras, ...device.status.stored }).length;

byId("add-camera").onclick = () => editCamera();
addEventListener("camerasaved", async ({ detail }) => tell(outcome, await changed(detail), "done"));
