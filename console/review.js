// The review page: what curation disputes or proposes, one at a time.

import { change as send, list as fetchList } from "./api.js";
import { device } from "./device.js";
import { confirmed } from "./dialogs.js";
import { attempt, byId, dotted, h, newestOnly, render, tell } from "./dom.js";
import { createLabel } from "./label.js";
import { keyed, listenForKeys } from "./shortcuts.js";
import { dayAndClock, duration, isoSpan, sameSpan, spanOf } from "./time.js";
import { percent, quoted } from "./words.js";

const MOST_LISTED = 500;

const [page, sheet, outcome] = [byId("review-page"), byId("review"), byId("review-outcome")];
const nextSignal = newestOnly();
const skipped = new Set();

/** The id of the review that shows, or of the one whose going is told. */
let current = null;
let isBusy = false;
/** Counts decisions and skips, so that a list from before one is not believed after it. */
let turn = 0;

function showCount(waiting) {
  render(byId("review-count"), waiting > 0 && waiting.toLocaleString());
  render(byId("review-waiting"), waiting > 0 && `${waiting.toLocaleString()} waiting`);
}

/** It reaches one past those that were skipped, and so holds the current one. */
async function list() {
  const { waiting, reviews } = await fetchList("reviews", { limit: Math.min(skipped.size + 1, MOST_LISTED) });
  showCount(waiting);
  return reviews;
}

function showNext(reviews, { play = false } = {}) {
  if (reviews.every(({ review_id }) => skipped.has(review_id))) skipped.clear();
  const review = reviews.find(({ review_id }) => !skipped.has(review_id));
  const signal = nextSignal();
  current = review?.review_id ?? null;
  if (review) sheet.replaceChildren(...build(review, play, signal));
  else {
    render(sheet, h("div.panel.empty.stack",
      h("p", "Nothing waits for review. To have this device's labels checked, and new ones proposed, run this on the workstation:"),
      h("p", h("code", `momentd-train curate --devices ${device.status.device} --config curator.toml`)),
      h("p.hint", "curator.toml holds the [mqtt] table with which the workstation reaches this device's broker. On the device itself, give momentd's own settings file.")));
  }
}

/** Runs `work`, and then goes on to the next review. If it fails, this one stays. */
async function advance(work) {
  if (isBusy) return;
  [isBusy, turn] = [true, turn + 1];
  await attempt(outcome, async () => {
    const told = await work();
    showNext(await list(), { play: !page.hidden });
    page.querySelector("h1").focus({ preventScroll: true });
    return told;
  }, "Saving…");
  isBusy = false;
  page.scrollIntoView({ block: "nearest" });
  outcome.scrollIntoView({ block: "nearest" });
}

const decide = (review_id, fields, told) => advance(() =>
  send("review", { review_id, ...fields }).then(() => told, (error) => {
    if (error.code !== "not_found") throw error;
    return "That one had been decided or erased elsewhere, so nothing was changed.";
  }));

const skip = () => advance(() => void skipped.add(current));

function differences(original, proposal) {
  const moved = (end, verb) => {
    const by = proposal.span[end] - original.span[end];
    return Math.abs(by) >= 50 && `${verb} ${duration(Math.abs(by))} ${by < 0 ? "earlier" : "later"}`;
  };
  const parts = [proposal.text !== original.text && "has another query", moved("start", "starts"), moved("end", "ends")];
  return parts.filter(Boolean).join(", ");
}

function build(review, play, signal) {
  const { review_id, teachers, agreement, created } = review;
  const [original, proposal] = [review.original, review.proposal].map((label) => label && { ...label, span: spanOf(label) });
  // What the device has stored, and so what Keep keeps and Delete deletes.
  const [stored, noun] = original ? [original, "original"] : [proposal, "proposal"];
  const isOperators = original?.labelled_by === "operator";

  const keep = () => decide(review_id, { decision: "keep" }, `Kept the ${noun}, ${quoted(stored.text)}.`);
  // Ends that have not moved are left out, as the device knows them more finely than it tells.
  const change = ({ text, span }, told) => decide(review_id, { decision: "change", text, ...(!sameSpan(span, stored.span) && isoSpan(span)) }, told);

  async function remove() {
    const warning = `An operator gave this feedback on ${quoted(stored.text)}. Nothing takes its place, and this cannot be undone.`;
    if (isBusy || (isOperators && !(await confirmed("Delete the original?", warning, "Delete")))) return;
    await decide(review_id, { decision: "delete" }, `Deleted the ${noun}, ${quoted(stored.text)}.`);
  }

  const tools = h("div.row");
  function drawTools() {
    const edited = sides.find((side) => side?.isEditing());
    sides.forEach((side) => side?.lock(Boolean(edited) && side !== edited));
    render(tools,
      keyed(`Delete ${noun}`, "D", remove, { class: "danger", "aria-disabled": Boolean(edited) }),
      keyed("Skip", "N", skip, { "aria-disabled": Boolean(edited) }));
  }

  const shared = { onedit: drawTools, onsave: (label) => change(label, `Saved the change, ${quoted(label.text)}.`), signal };
  const kept = { accept: [`Keep ${noun}`, "K", keep], shift: "" };
  const taken = { accept: ["Take proposal", "P", () => change(proposal, `Took the proposal, ${quoted(proposal.text)}.`)], shift: "Shift+" };
  const sides = [
    original && createLabel(original, {
      ...shared, ...kept, title: "Original", playKey: "1", beside: proposal?.span,
      author: isOperators ? `operator: ${original.verdict}` : "model-labelled",
    }),
    proposal && createLabel(proposal, {
      ...shared, ...(original ? taken : kept), title: "Proposal", playKey: "2", beside: original?.span,
      author: "model-labelled",
    }),
  ];
  const lacking = (title, text) => h("section.lacking", { "aria-label": title }, h("h2", title), h("p.hint", text));
  const question = !original ? "The teachers found this event. Is its label right?"
    : proposal ? "The teachers dispute this label. Which is right?" : "The teachers doubt this label. Is it right?";
  const difference = original && proposal && differences(original, proposal);

  drawTools();
  if (play) sides.find(Boolean).play();
  return [
    h("div.heading.question-bar",
      h("div", h("p", h("strong", question), difference && ` The proposal ${difference}.`),
        dotted(h("span", "Teachers: ", h("bdi", teachers.join(", "))),
          `${percent(agreement)} agreement with ${original ? "the original" : "each other"}`, `raised ${dayAndClock(Date.parse(created))}`)),
      tools),
    h("div.sides",
      sides[0]?.element ?? lacking("Original", "None: nobody had labelled this."),
      sides[1]?.element ?? lacking("Proposal", "None: the teachers agree on nothing better.")),
  ];
}

export const refreshCount = () => (page.hidden ? list() : null);

/** The review that shows is never swapped for another, which a key would then decide unseen. */
export async function refresh() {
  const [asked, wasBusy] = [turn, isBusy];
  const reviews = await list();
  if (wasBusy || turn !== asked) return;
  if (!current) return showNext(reviews);
  if (reviews.some(({ review_id }) => review_id === current)) return;
  nextSignal();
  tell(outcome);
  const gone = h("div.panel.heading", { "data-key": "gone" }, h("p", "This one has been decided or erased elsewhere."), keyed("Next", "N", () => advance(() => {})));
  render(sheet, gone);
}

listenForKeys(page);
