// What is in sight on every page: the device's state, and what is wrong with it.

import { connection } from "./connection.js";
import { cameraState, device } from "./device.js";
import { byId, h, render, tell } from "./dom.js";
import { sentence } from "./errors.js";
import { dayAndClock } from "./time.js";
import { count } from "./words.js";

const folder = byId("problems");

/** The parts that had a problem when last drawn. */
let known = new Set();

function overallState({ cameras, problems = [] }) {
  const states = Object.values(cameras).map(cameraState);
  const having = (word) => {
    const some = states.filter(([, other]) => other === word);
    return some.length > 0 && [some[0][0], `${count(some.length, "camera")} ${word}`];
  };
  const failing = ["down", "stalled", "obscured"].map(having).filter(Boolean);
  if (failing.length === 1 && problems.every(({ part }) => part === "camera")) return failing[0];
  if (failing.length || problems.length) return ["bad", count(Math.max(problems.length, failing.length), "problem")];
  return ["paused", "connecting", "streaming"].map(having).find(Boolean) ?? ["idle", "Not recording"];
}

function showState([tone, text]) {
  byId("device-state").className = `badge ${tone}`;
  render(byId("device-state"), text);
}

function showProblems(problems) {
  const parts = problems.map(({ part, name }) => `${part}/${name}`);
  // Folding the list puts away those that have been read, and not the next.
  if (parts.some((part) => !known.has(part))) folder.open = true;
  known = new Set(parts);
  folder.hidden = !problems.length;
  render(folder.querySelector("summary"), `${count(problems.length, "problem")} with this device`);
  render(folder.querySelector("ul"), problems.map(({ message, next_step }) =>
    h("li", h("strong", h("bdi", sentence(message))), " ", h("bdi", sentence(next_step)))));
}

export function showStatus() {
  const { status } = device;
  render(byId("device-name"), status.device);
  render(byId("time-zone"), `Times in ${device.timeZone}`);
  showState(overallState(status));
  showProblems(status.problems ?? []);
  tell(byId("connection"));
}

/** The problems go too, as nothing says that they still hold. */
export function showLoss(error) {
  const since = device.status ? ` since ${dayAndClock(Date.parse(device.status.updated_at))}` : "";
  const what = error.code === "silent" ? `The device has not answered${since}. It may not be recording.` : error.message;
  showState(["bad", "No connection"]);
  folder.hidden = true;
  tell(byId("connection"), `${what} What is shown may be out of date. This page keeps trying.`, "failed");
}

/** For a device that gives its status, and not what the page lists. With no `error`, it has. */
export function showPageFault(error) {
  tell(byId("page-fault"), error && !connection.isLost ? `This page may be out of date. ${error.message}` : "", "failed");
}

// What is scrolled into sight, or sticks, must clear them.
new ResizeObserver(([{ target }]) => document.documentElement.style.setProperty("--alerts", `${target.offsetHeight}px`)).observe(byId("alerts"));
