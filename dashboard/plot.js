// Two plots over time, in SVG.
import { duration, moment } from "./words.js";

/** @typedef {{at: number, ms: number, isBad: boolean, label: string}} Point */

const [WIDTH, HEIGHT, LEFT, TOP, BOTTOM] = [520, 170, 52, 10, 146];
const BARS = 40;

/** @param {string} tag @param {Record<string, string | number>} attributes @param {(Node | string)[]} content */
function shape(tag, attributes, ...content) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, String(value));
  node.append(...content);
  return node;
}

/** At least ten seconds, up to the last point. @param {Point[]} points */
function span(points) {
  const end = Math.max(...points.map(({ at }) => at));
  const start = Math.min(end - 10_000, ...points.map(({ at }) => at));
  return { start, end, share: (/** @type {number} */ at) => (at - start) / (end - start) };
}

/** @param {number} share */
const y = (share) => BOTTOM - share * (BOTTOM - TOP);

/** @param {string} name @param {{start: number, end: number}} times @param {string[]} levels @param {Node[]} marks */
function frame(name, { start, end }, levels, marks) {
  const grid = levels.flatMap((label, at) => {
    const level = y(at / (levels.length - 1));
    return [shape("line", { x1: LEFT, x2: WIDTH, y1: level, y2: level }), shape("text", { x: LEFT - 6, y: level + 4, "text-anchor": "end" }, label)];
  });
  const times = [shape("text", { x: LEFT, y: HEIGHT - 4 }, moment(start)), shape("text", { x: WIDTH, y: HEIGHT - 4, "text-anchor": "end" }, moment(end))];
  return shape("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": name }, ...grid, ...times, ...marks);
}

/** On a scale of powers of ten, from 0.1 ms. @param {Point[]} points */
export function latencyPlot(points) {
  const height = (/** @type {number} */ ms) => Math.log10(Math.max(ms, 0.1)) + 1;
  const [times, powers] = [span(points), Math.max(2, ...points.map(({ ms }) => Math.ceil(height(ms))))];
  const dots = points.map(({ at, ms, isBad, label }) => {
    const place = { cx: LEFT + 4 + times.share(at) * (WIDTH - LEFT - 8), cy: y(height(ms) / powers) };
    return shape("circle", { ...place, r: 2.5, opacity: 0.75, class: isBad ? "bad" : "accent" }, shape("title", {}, `${label}: ${duration(ms)}`));
  });
  return frame("The latency of each call", times, Array.from({ length: powers + 1 }, (_, power) => duration(10 ** (power - 1))), dots);
}

/** @param {Point[]} points */
export function countPlot(points) {
  const [times, bars] = [span(points), Array.from({ length: BARS }, () => ({ all: 0, bad: 0 }))];
  for (const { at, isBad } of points) {
    const bar = bars[Math.min(BARS - 1, Math.floor(times.share(at) * BARS))];
    bar.all += 1;
    bar.bad += Number(isBad);
  }
  const [most, width] = [2 * Math.ceil(Math.max(...bars.map(({ all }) => all)) / 2), (WIDTH - LEFT) / BARS];
  const marks = bars.flatMap(({ all, bad }, at) =>
    Object.entries({ accent: all, bad }).map(([kind, count]) => {
      const place = { x: LEFT + at * width + 1, width: width - 2, y: y(count / most), height: BOTTOM - y(count / most) };
      return shape("rect", { ...place, rx: 1.5, class: kind }, shape("title", {}, `${all} calls, ${bad} errors`));
    }),
  );
  return frame("Calls and errors over time", times, ["0", String(most / 2), String(most)], marks);
}
