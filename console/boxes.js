// Boxes over a video that follow a moment's subjects.

import { TICK } from "./time.js";

function element(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

/** The box at `time`. Unless it `glides` between a path's points, it is that of the picture which shows then. */
function boxAt(path, time, glides) {
  const times = path.map((point) => Date.parse(point.time));
  if (time < times[0] - TICK / 2 || time >= times.at(-1) + TICK / 2) return null;
  const reach = glides ? 0 : TICK / 2;
  const next = times.findIndex((own) => time < own + reach);
  if (next <= 0 || time >= times[next] - reach) return path.at(next).box;
  const share = (time - times[next - 1]) / (times[next] - times[next - 1]);
  return path[next - 1].box.map((side, index) => side + share * (path[next].box[index] - side));
}

/** Where there are several subjects, each box has its subject's number. */
export function createBoxes(video, subjects) {
  const svg = element("svg", { class: "boxes", "aria-hidden": true });
  return {
    element: svg,
    show(time, glides) {
      // With the video's own shape, it is fitted into the player just as the video is.
      const [width, height] = [video.videoWidth, video.videoHeight];
      svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
      svg.replaceChildren(...subjects.flatMap(({ path }, index) => {
        const [left, top, right, bottom] = boxAt(path, time, glides) ?? [];
        if (left === undefined) return [];
        const corner = { x: left * width, y: top * height };
        const number = element("text", { ...corner, dy: "1em", dx: 2, "font-size": height / 24 });
        number.append(subjects.length > 1 ? index + 1 : "");
        return [element("rect", { ...corner, width: (right - left) * width, height: (bottom - top) * height }), number];
      }));
    },
  };
}
