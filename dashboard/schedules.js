// The schedules, with their next ticks and their history.
import { badge, button, card, empty, h, heading, link, problems, row, show, stack, table } from "./dom.js";
import { ask } from "./hub.js";
import { moment } from "./words.js";

/** @typedef {import("./hub.js").Json} Json */

const BRIEF = 5;
const EXAMPLE = '"schedules": {\n  "morning": { "cron": "0 9 * * 1-5", "input": "What changed yesterday?" }\n}';

/** @param {string[]} path @returns {import("./dom.js").Page} */
export function schedulesPage([name]) {
  const list = stack();
  async function refresh() {
    const schedules = name ? [await ask("schedule", { name })] : await ask("schedules");
    const advice = () => card(null, empty("No schedules yet", "A schedule gives an agent a task at set times. Add one to settings.json:", EXAMPLE));
    show(list, schedules, () => (schedules.length ? schedules.map((/** @type {Json} */ each) => scheduleCard(each, name ? Infinity : BRIEF)) : advice()));
  }
  return { node: stack(heading("Schedules", name ? link("← All schedules", "schedules") : "They tick while khabot runs."), list), refresh };
}

/** @param {Json} tick */
function cells({ at, result, taskId, message, alert }) {
  return [taskId ? link(moment(at), "agents", "task", taskId) : moment(at), badge(result), message ?? "", [alert?.state, alert?.error].filter(Boolean).join(": ")];
}

/** @param {Json} schedule @param {number} most */
function scheduleCard({ name, agent, cron, timezone, isActive, error, nextTicks, history }, most) {
  const actions = row(button("Run now", () => ask("triggerSchedule", { name })), button(isActive ? "Stop" : "Start", () => ask("switchSchedule", { name, on: !isActive })));
  return card(
    h("div", "row spread", row(h("h2", {}, name), badge(isActive ? "active" : "stopped")), cron && actions),
    cron && h("p", "quiet", `${agent} · `, h("code", {}, cron), timezone && ` · ${timezone}`),
    problems(error ? [error] : []),
    nextTicks.length > 0 && h("p", {}, h("span", "quiet", "Next: "), nextTicks.map(moment).join("  ·  ")),
    history.length ? table(["Tick", "Result", "Message", "Alert+"], history.slice(0, most).map(cells)) : h("p", "quiet", "It has not ticked yet."),
    history.length > most && link(`The last ${history.length} ticks`, "schedules", name),
  );
}
