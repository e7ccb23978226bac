// Shows the page that the address names, and keeps it and the header current.

import * as describe from "./describe.js";
import { CAMERA_TONES, device, refreshStatus } from "./device.js";
import { byId, render, tell } from "./dom.js";
import * as health from "./health.js";
import * as privacy from "./privacy.js";
import * as review from "./review.js";
import * as search from "./search.js";
import * as watches from "./watches.js";
import { count } from "./words.js";

const REFRESH_MS = 3000;
const PAGES = new Map(Object.entries({ search, describe, watches, review, health, privacy }));

const pageName = () => (PAGES.has(location.hash.slice(1)) ? location.hash.slice(1) : "search");

function overallState({ cameras, config_error }) {
  const states = Object.values(cameras).map((camera) => camera.state);
  const failing = states.filter((state) => CAMERA_TONES[state] === "bad").length;
  if (failing) return ["bad", `${count(failing, "camera")} down`];
  if (config_error) return ["bad", "Settings refused"];
  for (const state of ["paused", "connecting", "streaming"]) {
    const number = states.filter((other) => other === state).length;
    if (number) return [CAMERA_TONES[state], `${count(number, "camera")} ${state}`];
  }
  return ["idle", "Not recording"];
}

function showState([tone, text]) {
  byId("device-state").className = `badge ${tone}`;
  render(byId("device-state"), text);
}

function showPage() {
  for (const name of PAGES.keys()) {
    const link = document.querySelector(`nav [href="#${name}"]`);
    const current = name === pageName();
    byId(`${name}-page`).hidden = !current;
    link.ariaCurrent = current ? "page" : null;
    if (current) document.title = `${link.firstChild.data.trim()} · ${device.status.device} · momentd`;
  }
}

async function refresh() {
  try {
    await refreshStatus();
    render(byId("device-name"), device.status.device);
    render(byId("time-zone"), `Times in ${device.timeZone}`);
    showState(overallState(device.status));
    showPage();
    await Promise.all([PAGES.get(pageName()).refresh(), review.refreshCount()]);
    tell(byId("connection"));
  } catch (error) {
    showState(["bad", "No connection"]);
    tell(byId("connection"), `${error.message} What is shown may be out of date.`, "failed");
  }
}

addEventListener("hashchange", () => {
  if (!device.status) return;
  document.querySelectorAll("video").forEach((video) => video.pause());
  showPage();
  byId(`${pageName()}-page`).querySelector("h1").focus();
  refresh();
});

for (;;) {
  if (!document.hidden || !device.status) await refresh();
  await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
}
