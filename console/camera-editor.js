// The dialog that adds or edits a camera, finds its streams by ONVIF, and tests it.

import { change, post } from "./api.js";
import { advice, jpegOf, paint } from "./camera-picture.js";
import { attempt, button, byId, h, newestOnly, render, tell } from "./dom.js";
import { hyphenate } from "./names.js";

/** A test speaks only for these as they were. */
const CONNECTING = ["source", "video_source", "username", "password", "certificate_sha256", "decoder"];
const RETENTIONS = ["video", "pictures", "index"];

const dialog = byId("camera-dialog");
const form = dialog.querySelector("form");
const fields = form.elements;
const outcome = form.querySelector(".outcome");
const canvas = byId("camera-picture");
const nextSignal = newestOnly();

/** The camera as it was listed when the dialog opened. A new one has no name. */
let edited;
/** The fingerprints that the admin has trusted: the stream's, and the ONVIF service's. */
let trusted;
let channels;
/** The connection that is known to work, or that was saved before. */
let proven;

const given = (name) => fields[name].value.trim() || undefined;
const connectionOf = (settings) => JSON.stringify(settings, CONNECTING);
const reveal = () => (canvas.hidden ? byId("camera-remedy") : canvas).scrollIntoView({ block: "nearest" });

/** What the form has no field for stays as it was. Zones are left out, which keeps them. */
function settings() {
  const old = edited.settings ?? {};
  const lengths = Object.entries({ ...old.retention, ...Object.fromEntries(RETENTIONS.map((key) => [key, given(`keep_${key}`)])) }).filter(([, length]) => length);
  const always = {
    gate: old.gate,
    video: fields.video.value,
    sound: fields.sound.checked,
    subjects: fields.subjects.checked,
    retention: lengths.length ? Object.fromEntries(lengths) : undefined,
  };
  if (fields.kind.value === "imports") return always;
  const isEncrypted = [given("source"), given("video_source")].some((url) => /^(rtsps|https):/i.test(url));
  return {
    ...old, ...always,
    zones: undefined,
    source: given("source"),
    video_source: given("video_source"),
    username: given("username"),
    password: fields.password.value || undefined,
    certificate_sha256: isEncrypted ? trusted.stream : undefined,
    decoder: given("decoder"),
  };
}

function showKind() {
  for (const part of form.querySelectorAll("[data-kinds]")) {
    const kind = fields.kind.value === "onvif" && channels.length ? "found" : fields.kind.value;
    part.hidden = !part.dataset.kinds.split(" ").includes(kind);
    part.querySelectorAll("input").forEach((input) => (input.disabled = part.hidden));
  }
  byId("camera-channel").hidden = fields.kind.value !== "onvif" || channels.length < 2;
}

function dropTest() {
  tell(outcome);
  render(byId("camera-remedy"));
  canvas.hidden = true;
  return nextSignal();
}

/** Does one thing that the admin has asked for, in place of whatever was under way. */
function run(work, meanwhile) {
  const signal = dropTest();
  attempt(outcome, () => work(signal), meanwhile).then(() => signal.aborted || reveal());
  outcome.scrollIntoView({ block: "nearest" });
}

/** The error for a trouble. If a certificate was refused, trusting it as `which` does `again`. */
function failure(trouble, which, again) {
  const { certificate_sha256: fingerprint } = trouble;
  if (!fingerprint) return new Error(advice(trouble));
  const trust = () => {
    trusted[which] = fingerprint;
    again();
  };
  render(byId("camera-remedy"),
    h("p.hint", "Its SHA-256 fingerprint is ", h("code", fingerprint.toUpperCase().match(/../g).join(":"))),
    button("Trust this certificate", trust));
  return new Error(trusted[which]
    ? "The camera's certificate is not the one that was trusted. Trust the new one only if you know why it has changed."
    : "The camera's certificate is not one that this device knows, as is usual when a camera makes its own. Trust it if its fingerprint is the one in the camera's own settings, or if you trust this network.");
}

const streamWords = ({ name, encoding, width, height }) => `${name}: ${encoding.replace(/^H(?=\d)/, "H.")}, ${width} × ${height}`;

function chooseChannel() {
  const { source, video_source = "", streams } = channels[fields.channel.selectedIndex];
  [fields.source.value, fields.video_source.value] = [source, video_source];
  render(byId("camera-streams"), streams.map((stream) => h("option", { value: stream.url }, streamWords(stream))));
  describeStreams();
}

function describeStreams() {
  for (const name of ["source", "video_source"]) {
    const stream = channels.flatMap((channel) => channel.streams).find((one) => one.url === given(name));
    render(byId(`camera-${name}-stream`), stream && streamWords(stream));
  }
}

async function findStreams(signal, again) {
  if (edited.has_password && given("username") && !fields.password.value) throw new Error("Type the password again, as the stored one goes only to the camera's stream.");
  const login = { username: given("username"), password: fields.password.value || undefined };
  const { trouble, channels: found } = await post("onvif", { address: given("address"), ...login, certificate_sha256: trusted.onvif }, signal);
  if (trouble) throw failure(trouble, "onvif", again);
  channels = found;
  render(fields.channel, channels.map(({ streams }, index) => h("option", `${index + 1}. ${streamWords(streams[0])}`)));
  fields.channel.selectedIndex = 0;
  chooseChannel();
  showKind();
}

const needsStreams = () => fields.kind.value === "onvif" && !channels.length;

async function test(signal, again) {
  if (needsStreams()) await findStreams(signal, again);
  const tested = settings();
  const { picture, trouble, video_trouble } = await post("camera/test", { camera: edited.name, settings: tested }, signal);
  if (picture) {
    await paint(canvas, jpegOf(picture), signal);
    canvas.hidden = false;
  }
  if (trouble) throw failure(trouble, "stream", again);
  if (video_trouble) throw failure({ ...video_trouble, cause: `The stream to record does not work: ${video_trouble.cause}` }, "stream", again);
  proven = connectionOf(tested);
  return "The camera works.";
}

async function save() {
  const [name, saved] = [fields.name.value, settings()];
  tell(outcome, "Saving…", "busy");
  await change(`camera/${name}/save`, { settings: saved, new: edited.origin === "footage" ? undefined : !edited.name });
  dialog.close();
  dispatchEvent(new CustomEvent("camerasaved", { detail: `${edited.settings ? "Saved" : "Added"} ${name}.` }));
}

/** A camera that is switched off can still be saved, but not without the admin seeing that it failed. */
async function testAndSave(signal) {
  if (needsStreams() || (fields.kind.value !== "imports" && connectionOf(settings()) !== proven)) {
    try {
      await test(signal, () => form.requestSubmit());
    } catch (error) {
      if (!signal.aborted && !error.code && !needsStreams()) byId("camera-remedy").append(button("Save it anyway", () => form.reportValidity() && run(save)));
      throw error;
    }
    // A recorder has many cameras, and the first may not be the one that is meant.
    if (channels.length > 1 && !edited.hasChosen) {
      edited.hasChosen = true;
      return `This device has ${channels.length} cameras. Choose one, and save again.`;
    }
  }
  await save();
}

function tryOut() {
  if (![fields.address, fields.source].every((field) => field.reportValidity())) return;
  run((signal) => test(signal, tryOut).finally(() => (edited.hasChosen = channels.length > 0)), "Connecting to the camera…");
}

export function editCamera(camera = {}) {
  const { name, settings: old = {}, has_password } = camera;
  [edited, trusted, channels] = [{ ...camera }, { stream: old.certificate_sha256 }, []];
  form.reset();
  byId("camera-title").textContent = name ? `Edit ${name}` : "Add a camera";
  fields.name.value = name ?? "";
  fields.name.readOnly = Boolean(name);
  fields.kind.value = name && !old.source ? "imports" : "url";
  for (const key of ["source", "video_source", "username", "decoder"]) fields[key].value = old[key] ?? "";
  for (const key of RETENTIONS) fields[`keep_${key}`].value = old.retention?.[key] ?? "";
  fields.password.placeholder = has_password ? "Unchanged" : "";
  fields.video.value = old.video ?? "activity";
  fields.sound.checked = old.sound ?? false;
  fields.subjects.checked = old.subjects ?? true;
  form.querySelector("details").open = Boolean(old.retention || old.decoder);
  proven = connectionOf(old);
  render(byId("camera-streams"));
  describeStreams();
  showKind();
  dropTest();
  dialog.showModal();
}

form.oninput = ({ target }) => {
  if (target === fields.name) hyphenate(target);
  if (target === fields.address) [channels, trusted.onvif, edited.hasChosen] = [[], undefined, false];
  if (target === fields.channel) chooseChannel();
  if ([...CONNECTING, "kind", "address", "channel"].includes(target.name)) dropTest();
  describeStreams();
  showKind();
  if (target === fields.channel) tryOut();
};
form.onsubmit = (event) => {
  event.preventDefault();
  run(testAndSave, "Connecting to the camera…");
};
byId("test-camera").onclick = tryOut;
dialog.onclose = () => {
  if (dialog.open) return;
  nextSignal();
  fields.password.value = "";
};
