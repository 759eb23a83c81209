// The reports of `khabot eval`.
import { badge, block, card, empty, h, heading, link, problems, route, row, show, stack, table } from "./dom.js";
import { ask } from "./hub.js";
import { count, moment } from "./words.js";

/** @typedef {import("./hub.js").Json} Json */

const LISTED = 100;

/** @param {string[]} path @returns {import("./dom.js").Page} */
export function evalsPage([wanted]) {
  const [latest, earlier] = [stack(), stack()];
  let loaded = "";
  async function refresh() {
    const names = /** @type {string[]} */ (await ask("evals")).slice(0, LISTED);
    const name = wanted ?? names[0];
    const choice = (/** @type {string} */ each) => h("a", { href: route("evals", each), ariaCurrent: each === name ? "true" : null }, title(each));
    show(earlier, names, () => names.length > 1 && card("Reports", h("div", "stack choices", names.map(choice))));
    if (!name) show(latest, null, () => card(null, empty("No evals yet", "Draft a case from a session that went well, and run it.", "khabot eval --from SESSION case.yaml\nkhabot eval case.yaml --repeats 5")));
    else if (name !== loaded) show(latest, await ask("eval", { name }), report);
    loaded = name;
  }
  return { node: stack(heading("Evals", "Whether a new prompt, model or tool has made an agent worse."), latest, earlier), refresh };
}

/** @param {string} name */
function title(name) {
  const time = name.replace(/^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d).*/, "$1-$2-$3T$4:$5:$6Z");
  return `${name.slice(name.indexOf("-") + 1)} · ${moment(time)}`;
}

/** @param {Json} result */
function rate({ passed, runs, errors, interval: [low, high] }) {
  const range = runs > 1 && h("span", "quiet", `${Math.round(low * 100)}–${Math.round(high * 100)}%`);
  return row(badge(errors ? "error" : passed === runs ? "ok" : "failed"), `${passed} of ${runs}`, range, errors > 0 && count(errors, "error"));
}

/** @param {Json} report */
function report({ suite, at, ok, isReplay, variants, gate, chanceOfDifference }) {
  const rows = variants[0].cases.map((/** @type {Json} */ { name }, /** @type {number} */ place) => [name, ...variants.map((/** @type {Json} */ variant) => rate(variant.cases[place]))]);
  const all = /** @type {Json[]} */ (variants).flatMap((variant) => variant.cases.map((/** @type {Json} */ each) => details(each, variants.length > 1 && variant.name)));
  return [
    problems([...(gate?.regressions ?? []).map((/** @type {string} */ text) => `Regression: ${text}`), ...(gate?.notes ?? [])]),
    card(
      h("div", "row spread", row(h("h2", {}, suite.split("/").pop()), badge(ok ? "ok" : "failed")), h("span", "quiet", isReplay && "replayed ", moment(at))),
      table(["Case", ...variants.map((/** @type {Json} */ { name }) => (variants.length > 1 ? name : "Passed"))], rows),
      chanceOfDifference !== null && h("p", "quiet", `Luck alone gives such a difference with a chance of ${chanceOfDifference.toFixed(3)}.`),
    ),
    card("Checks", all),
  ];
}

/** Of its worst run. @param {Json} result @param {string | false} variant */
function details({ name, results }, variant) {
  const run = results.find((/** @type {Json} */ { verdict }) => verdict !== "passed") ?? results[0];
  const findings = run.checks.flatMap((/** @type {Json} */ { check, verdict, detail }) => [row(badge(verdict === "passed" ? "ok" : verdict), h("code", {}, check)), block(detail)]);
  const body = h("div", "stack tight", findings, run.taskId && link("Its task", "agents", "task", run.taskId));
  return h("details", { open: run.verdict !== "passed" }, h("summary", {}, name, variant && ` with ${variant}`), body);
}
