// The verdicts page: all that operators have told the device, each of which can be played or withdrawn.

import { confirmed } from "./dialogs.js";
import { action, badge, button, byId, dotted, h, render } from "./dom.js";
import { dayAndClock, duration, lengthOf, range } from "./time.js";
import { VERDICT_TONES, refreshVerdicts, stored, withdraw } from "./verdicts.js";
import { openViewer } from "./viewer.js";
import { count, place, quoted } from "./words.js";

const PAGE = 50;

let listed = PAGE;

export function verdictRow(saved, outcome, onplay) {
  const { sample_id, text, verdict, span, judged, created } = saved;
  const what = `${verdict}: ${text}, ${dayAndClock(span.start)}`;
  // Its footage may be gone, and it could then not be given again.
  async function remove() {
    const warning = `${quoted(text)} on ${place(saved)}, ${range(span)}, will no longer count as ${verdict}. The next model will not learn from it.`;
    if (await confirmed("Withdraw this verdict?", warning, "Withdraw")) await withdraw(saved, outcome);
  }
  return h("li.heading", { "data-key": sample_id },
    h("div",
      h("p", badge(VERDICT_TONES[verdict] ?? "idle", verdict), " ", h("bdi", quoted(text))),
      dotted(place(saved), range(span),
        duration(lengthOf(span)) + (verdict === "corrected" && judged ? `, found as ${duration(lengthOf(judged))}` : ""),
        `given ${dayAndClock(Date.parse(created))}`)),
    h("div.row.small", button("Play", onplay, { "aria-label": `Play ${what}` }), action("Withdraw", remove, { "aria-label": `Withdraw ${what}` })));
}

export function draw() {
  const sought = byId("verdict-filter").value.trim().toLowerCase();
  const fitting = stored.filter((saved) => `${saved.verdict} ${saved.text} ${place(saved)}`.toLowerCase().includes(sought));
  const row = (saved) => verdictRow(saved, byId("verdicts-outcome"), () => openViewer({ camera: saved.camera, zone: saved.zone, span: saved.span }));
  const none = stored.length ? "No verdict has those words." : "None yet. Press Right or Wrong on a moment or an event, and the next model learns from it.";
  render(byId("verdict-count"), stored.length > 0 && count(stored.length, "verdict"));
  render(byId("verdicts"), fitting.length ? fitting.slice(0, listed).map(row) : h("li.hint", none));
  byId("more-verdicts").hidden = fitting.length <= listed;
}

export const open = () => void refreshVerdicts().catch(() => {});
export const refresh = () => refreshVerdicts({ ifOld: true }).then(draw);

byId("verdict-filter").oninput = draw;
byId("more-verdicts").onclick = () => {
  listed += PAGE;
  draw();
};
addEventListener("verdicts", () => byId("verdicts-page").hidden || draw());
