// One side of a review: a label with its footage, which can be accepted as it is or changed.

import { createClip } from "./clip.js";
import { badge, button, dotted, h, render, tell } from "./dom.js";
import { keyed } from "./shortcuts.js";
import { duration, lengthOf, range, sameSpan } from "./time.js";
import { place, quoted } from "./words.js";

const DENIALS = { wrong: "Does not happen in this span:", absent: "Does not happen anywhere here:" };

const isDenial = (label) => label.verdict in DENIALS;

/**
 * `label` has `camera`, `zone`, `span` and `text`. `accept` is the words, the key and the action of the button that
 * takes it as it is. `shift` comes before the keys that change it. `onedit` is told when a change begins or ends.
 */
export function createLabel(label, { title, author, beside, playKey, shift, accept, onedit, onsave, signal }) {
  const clip = createClip(label, { beside, onchange: () => sameSpan(clip.trimmer.span(), label.span) || edit(true), onload, signal });
  const field = h("input", { value: label.text, required: true, maxlength: 512, autocomplete: "off", dir: "auto", "aria-label": "Query", hidden: true });
  const statement = h("p.statement", isDenial(label) && `${DENIALS[label.verdict]} `, h("strong", h("bdi", quoted(label.text))));
  const [heading, outcome, choices] = [h("h2", { tabindex: -1 }, title), h("p.outcome", { role: "status" }), h("div.stack")];
  const tools = h("div.row.small", keyed("Play", playKey, clip.play), button("More context", clip.widen));
  let [isEditing, isLocked, hasPictures] = [false, false, true];

  function edit(wanted) {
    if (wanted === isEditing) return;
    isEditing = wanted;
    draw();
    onedit();
  }

  function changeQuery() {
    edit(true);
    field.focus();
    field.select();
  }

  async function changeSpan() {
    await clip.loaded;
    if (!hasPictures || isLocked) return;
    edit(true);
    clip.trimmer.focus();
  }

  function discard() {
    field.value = label.text;
    clip.trimmer.set(label.span);
    edit(false);
    heading.focus({ preventScroll: true });
  }

  function save() {
    field.value = field.value.trim();
    if (field.reportValidity()) onsave({ text: field.value, span: clip.trimmer.span() });
  }

  function draw() {
    const [words, key, onaccept] = accept;
    const changes = [
      keyed("Change query", `${shift}Q`, changeQuery, { "aria-disabled": isLocked }),
      keyed("Change span", `${shift}S`, changeSpan, { "aria-disabled": isLocked || !hasPictures }),
    ];
    [field.hidden, statement.hidden] = [!isEditing, isEditing];
    clip.trimmer.element.inert = isLocked;
    render(choices,
      isEditing && isDenial(label) && h("p.notice", "Saving turns the label round: it will say that this query does happen in this span."),
      h("div.row.choices", isEditing
        ? [keyed("Save change", "Enter", save, { class: "primary" }), keyed("Discard", "Escape", discard)]
        : [keyed(words, key, onaccept, { class: key === "K" && "primary", "aria-disabled": isLocked }), changes]));
  }

  function onload(found) {
    hasPictures = found;
    clip.trimmer.element.hidden = tools.hidden = !hasPictures;
    draw();
    tell(outcome, hasPictures ? "" : "Its footage has expired, or has no pictures. You can still keep the sample, change its query or delete it.", "hint");
  }

  draw();
  return {
    element: h("section.panel.viewer", { "aria-label": title },
      h("div.heading", heading, badge("idle", author)),
      h("div.claim", statement, field, dotted(place(label), range(label.span), duration(lengthOf(label.span)))),
      clip.screen, clip.trimmer.element, tools, clip.outcome, outcome, choices),
    isEditing: () => isEditing,
    play: () => clip.loaded.then(() => hasPictures && clip.play()),
    /** While the other side is being changed, this one decides nothing. */
    lock(wanted) {
      isLocked = wanted;
      draw();
    },
  };
}
