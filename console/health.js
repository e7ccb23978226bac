// The health page: cameras, which can be paused, and models.

import { get, post } from "./api.js";
import { CAMERA_TONES, device, refreshStatus } from "./device.js";
import { attempt, badge, button, byId, facts, h, render } from "./dom.js";
import { forgetToken, token } from "./token.js";
import { count, percent, plain } from "./words.js";

const PHASE_TONES = { active: "good", failed: "bad", rolled_back: "bad" };

const tile = (title, state, ...content) =>
  h("li.panel.stack", { "data-key": title }, h("div.heading", h("h2", title), state), content);

function setPaused(name, paused) {
  return attempt(byId("health-outcome"), async () => {
    await post(`camera/${name}/set`, { paused });
    await refreshStatus();
    await refresh();
    return paused ? `Paused ${name}. It records nothing until it is resumed.` : `Resumed ${name}.`;
  });
}

function cameraTile([name, camera]) {
  const { state, frames, error } = camera;
  const share = (part) => frames > 0 && `${part.toLocaleString()} (${percent(part / frames)})`;
  const action = state === "paused" ? "Resume" : "Pause";
  return tile(name, badge(CAMERA_TONES[state] ?? "idle", plain(state)),
    error && h("p.notice.bad", error),
    facts({
      Examining: state === "streaming" && `${camera.fps.toFixed(1)} of 2 frames a second`,
      Encoded: share(camera.encoded),
      Unchanged: share(camera.held),
      "Not examined": share(camera.unexamined),
      Zones: Object.keys(camera.zones ?? {}).join(", "),
      Reconnects: camera.reconnects,
      Decoder: camera.decoder,
    }),
    h("div.row.small", button(action, () => setPaused(name, state !== "paused"), { "aria-label": `${action} ${name}` })));
}

function slotTile(title, { active, previous, phase, error, refused }) {
  const bundle = (one) => one && one.name + (one.built_in ? " (built in)" : "");
  const isUnused = !active && phase === "active";
  return tile(title, isUnused ? badge("idle", "none") : badge(PHASE_TONES[phase] ?? "warn", plain(phase)),
    [error, refused && `An order was refused: ${refused.error}`].map((text) => text && h("p.notice.bad", text)),
    isUnused && h("p.hint", "A workstation trains one from the feedback given here."),
    facts({ Active: bundle(active), Id: active?.id.slice(0, 12), Previous: bundle(previous) }));
}

function deviceTile({ version, inference }, { keys }) {
  const runs = ({ provider, precision }) => `${provider}, ${precision}`;
  const rejected = new Set(Object.values(inference).flatMap((encoder) => encoder.rejected.map((one) => `${runs(one)}: ${one.reason}`)));
  return tile("Device", null,
    [keys.error, keys.refused?.error].map((text) => text && h("p.notice.bad", `A change of keys failed: ${text}`)),
    facts({
      Version: version,
      "Time zone": device.timeZone,
      "Image encoder": runs(inference.vision),
      "Text encoder": runs(inference.text),
      "Trusted keys": keys.trusted.map((key) => `${key.name} (${key.scope})`).join(", ") || "none",
    }),
    [...rejected].map((text) => h("p.hint", `Not on ${text}`)));
}

export async function refresh() {
  const [models, { status }] = [await get("model/state"), device];
  const cameras = Object.entries(status.cameras);
  render(byId("warnings"),
    status.config_error && h("p.notice.bad", `The new settings were refused, and the old ones still apply: ${status.config_error}`),
    !status.clock_synced && h("p.notice", "No time service has set the device's clock, so times are provisional."),
    models.reindexing > 0 && h("p.notice", `Waiting for the new encoder: ${count(models.reindexing, "stored part")}.`));
  render(byId("cameras"), cameras.length ? cameras.map(cameraTile) : h("li.empty", "The settings name no cameras."));
  render(byId("models"), slotTile("Base model", models.base), slotTile("Site adapter", models.site), deviceTile(status, models));
  byId("forget-token").hidden = !token;
}

byId("forget-token").onclick = forgetToken;
