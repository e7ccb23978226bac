// A film strip with a handle at each end of a span, for pointer, touch and keyboard.

import { thumbnail } from "./cards.js";
import { clamp, h, render, shareAcross } from "./dom.js";
import { SECOND, TICK, duration, lengthOf, placed, preciseClock, shareOf, timeAt } from "./time.js";

const PICTURES = 7;
const KEY_STEPS = {
  ArrowLeft: -TICK, ArrowDown: -TICK, ArrowRight: TICK, ArrowUp: TICK,
  PageDown: -5 * SECOND, PageUp: 5 * SECOND, Home: -Infinity, End: Infinity,
};

export function createTrimmer(original, marked, { onseek, onchange }) {
  let [span, context] = [marked, marked];
  const [film, frame, playhead] = [h("div.film"), h("span.frame"), h("span.playhead", { hidden: true })];
  const handles = { start: createHandle("start", "Start"), end: createHandle("end", "End") };
  const labels = h("p.ends.hint", { "aria-hidden": true });
  const strip = h("div.strip", h("div.window", film, frame), playhead, handles.start, handles.end);
  const element = h("div.trimmer.waiting", strip, labels);

  const limits = (end) => (end === "start" ? [context.start, span.end - TICK] : [span.start + TICK, context.end]);

  function draw() {
    Object.assign(frame.style, placed(context, span));
    for (const [end, handle] of Object.entries(handles)) {
      const seconds = (time) => (time - context.start) / SECOND;
      handle.style.left = `${100 * clamp(shareOf(context, span[end]), 0, 1)}%`;
      [handle.ariaValueMin, handle.ariaValueMax] = limits(end).map(seconds);
      handle.ariaValueNow = seconds(span[end]);
      handle.ariaValueText = preciseClock(span[end]);
    }
    render(labels, h("span", `${preciseClock(span.start)} – ${preciseClock(span.end)} · ${duration(lengthOf(span))}`), h("span", "Drag the ends"));
  }

  function set(wanted) {
    span = wanted;
    draw();
    onchange();
  }

  function move(end, time) {
    set({ ...span, [end]: clamp(clamp(time, ...limits(end)), context.start, context.end) });
    // An end is the edge of a frame, so show the frame on its inner side.
    onseek(span[end] + (end === "start" ? TICK : -TICK) / 2);
  }

  function createHandle(end, label) {
    const handle = h(`span.handle.${end}`, { role: "slider", tabindex: 0, "aria-label": label });
    const pointed = (event) => context.start + ((event.clientX - strip.getBoundingClientRect().left) / strip.clientWidth) * lengthOf(context);
    let grip;
    handle.onpointerdown = (event) => {
      handle.setPointerCapture(event.pointerId);
      grip = pointed(event) - span[end];
    };
    handle.onpointermove = (event) => {
      if (!handle.hasPointerCapture(event.pointerId)) return;
      // Whole frames from where it was, so that a drag can come back to just that.
      move(end, original[end] + Math.round((pointed(event) - grip - original[end]) / TICK) * TICK);
    };
    handle.onkeydown = (event) => {
      if (!KEY_STEPS[event.key]) return;
      event.preventDefault();
      move(end, span[end] + KEY_STEPS[event.key]);
    };
    return handle;
  }

  film.onclick = (event) => onseek(timeAt(context, shareAcross(strip, event)));

  return {
    element,
    set,
    span: () => span,
    focus: () => handles.start.focus(),
    setContext(wanted) {
      context = wanted;
      element.classList.remove("waiting");
      draw();
    },
    /** `linkFor` gives the link to a span's picture. A part with none stays blank. */
    async showPictures(linkFor) {
      const asked = context;
      const part = (index) => ({ start: timeAt(asked, index / PICTURES), end: timeAt(asked, (index + 1) / PICTURES) });
      const links = [];
      // One at a time: a browser has six connections to a host, and the status must not wait for one.
      while (links.length < PICTURES && asked === context) links.push(await linkFor(part(links.length)).catch(() => null));
      if (asked === context) render(film, links.map(thumbnail));
    },
    showPlayhead(time) {
      playhead.hidden = false;
      playhead.style.left = `${100 * clamp(shareOf(context, time), 0, 1)}%`;
    },
  };
}
