// The health page: cameras, which can be paused, and models.

import { get, post, problems } from "./api.js";
import { CAMERA_TONES, device, refreshStatus } from "./device.js";
import { attempt, badge, button, byId, facts, h, render } from "./dom.js";
import { SECOND, duration } from "./time.js";
import { forgetToken, token } from "./token.js";
import { count, percent, plain } from "./words.js";

const PROVIDERS = { cpu: "CPU", cuda: "CUDA", tensorrt: "TensorRT" };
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
    state === "finished" && h("p.hint", "Its file has ended. What it showed can be searched."),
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

function slotTile(title, { active, previous, phase, error, refused }, purpose) {
  const bundle = (one) => one && one.name + (one.built_in ? " (built in)" : "");
  const isUnused = !active && phase === "active";
  return tile(title, isUnused ? badge("idle", "none") : badge(PHASE_TONES[phase] ?? "warn", plain(phase)),
    [error, refused && `An order was refused: ${refused.error}`].map((text) => text && h("p.notice.bad", text)),
    isUnused && h("p.hint", "A workstation trains one from the feedback given here."),
    purpose && h("p.hint", purpose),
    facts({ Active: bundle(active), Id: active?.id.slice(0, 12), Previous: bundle(previous) }));
}

function encodersTile({ vision, text }) {
  const runs = ({ provider, precision }) => `${PROVIDERS[provider] ?? provider} in ${precision}`;
  const encoders = Object.entries({ Image: vision, Text: text });
  const builds = encoders.filter(([, encoder]) => encoder.building).map(([name, { building }]) =>
    h("p.notice", `Building the ${name.toLowerCase()} encoder for ${runs(building)}: ${duration(building.elapsed_s * SECOND)} so far.`));
  const rejected = Map.groupBy([...vision.rejected, ...text.rejected], (one) => one.reason);
  return tile("Encoders", builds.length > 0 && badge("warn", "building"),
    builds,
    facts(Object.fromEntries(encoders.map(([name, encoder]) => [name, runs(encoder)]))),
    [...rejected].map(([why, some]) => h("p.hint", `Not on ${[...new Set(some.map(runs))].join(", ")}: ${why}`)));
}

function deviceTile({ version }, { keys }) {
  return tile("Device", null,
    [keys.error, keys.refused?.error].map((text) => text && h("p.notice.bad", `A change of keys failed: ${text}`)),
    facts({
      Version: version,
      "Time zone": device.timeZone,
      "Trusted keys": keys.trusted.map((key) => `${key.name} (${key.scope})`).join(", ") || "none",
    }));
}

export async function refresh() {
  const [models, faults] = await Promise.all([get("model/state"), problems()]);
  const { status } = device;
  const cameras = Object.entries(status.cameras);
  render(byId("warnings"),
    faults?.length > 0 && h("p.notice.bad", `The device is degraded: ${faults.join(", and ")}.`),
    status.config_error && h("p.notice.bad", `The new settings were refused, and the old ones still apply: ${status.config_error}`),
    !status.clock_synced && h("p.notice", "No time service has set the device's clock, so times are provisional."),
    models.reindexing > 0 && h("p.notice", `Waiting for the new encoder: ${count(models.reindexing, "stored part")}.`));
  render(byId("cameras"), cameras.length ? cameras.map(cameraTile) : h("li.empty", "The settings name no cameras."));
  render(byId("models"),
    slotTile("Base model", models.base), slotTile("Site adapter", models.site),
    slotTile("Captioner", models.captioner, "It finds the events of “What happened?”, and writes their captions unless a server is set."),
    encodersTile(status.inference), deviceTile(status, models));
  byId("forget-token").hidden = !token;
}

byId("forget-token").onclick = forgetToken;
