// The audit log, as it is written.
import { badge, card, empty, h, heading, show, stack, table, tiles } from "./dom.js";
import { countPlot, latencyPlot } from "./plot.js";
import { duration, moment, number, tone } from "./words.js";

/** @typedef {import("./hub.js").Json} Json */

const [KEPT, SHOWN] = [1000, 100];
let calls = /** @type {Json[]} */ ([]);

/** @param {Json[]} more @param {boolean} isStart */
export function noteCalls(more, isStart) {
  calls = [...(isStart ? [] : calls), ...more].slice(-KEPT);
}

/** @param {Json} call */
const subject = (call) => String(call.tool ?? call.name ?? call.method);

/** @returns {import("./dom.js").Page} */
export function callsPage() {
  const [feed, pause] = [stack(), h("button", {}, "Pause")];
  const filter = h("input", { type: "search", placeholder: "Filter by tool, client or outcome", ariaLabel: "Filter calls" });
  let held = /** @type {Json[] | null} */ (null);

  async function refresh() {
    const wanted = filter.value.trim().toLowerCase();
    const found = (held ?? calls).filter((call) => [subject(call), call.client, call.principal, call.outcome].join(" ").toLowerCase().includes(wanted));
    const advice = wanted ? empty("No call fits", "Try a shorter filter.") : empty("No calls yet", "Each call from an editor, an agent or you shows here as it ends.", "khabot call hello");
    show(feed, [found, wanted], () => (found.length ? overview(found) : card(null, advice)));
  }
  filter.oninput = refresh;
  pause.onclick = () => {
    held = held ? null : calls;
    pause.textContent = held ? "Resume" : "Pause";
    return refresh();
  };
  return { node: stack(heading("Calls", `The last ${number(KEPT)}, live.`, pause), filter, feed), refresh };
}

/** @param {Json[]} calls */
function overview(calls) {
  const points = calls.map((call) => ({ at: Date.parse(call.time), ms: call.durationMs, isBad: ["bad", "warn"].includes(tone(call.outcome)), label: subject(call) }));
  const sorted = points.map(({ ms }) => ms).sort((a, b) => a - b);
  const percentile = (/** @type {number} */ share) => duration(sorted[Math.ceil(share * sorted.length) - 1]);
  const rows = calls.slice(-SHOWN).reverse().map((call) => [
    moment(call.time), h("code", {}, subject(call)), badge(call.outcome), duration(call.durationMs), String(call.client ?? ""), call.principal,
  ]);
  return [
    tiles({ Calls: number(calls.length), Errors: number(points.filter(({ isBad }) => isBad).length), Median: percentile(0.5), "95th percentile": percentile(0.95) }),
    h("div", "pair", card("Latency", latencyPlot(points)), card("Calls and errors", countPlot(points))),
    card(null, table(["Time+", "Tool", "Outcome", "Took", "Client+", "Token+"], rows)),
  ];
}
