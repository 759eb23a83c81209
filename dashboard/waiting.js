// What tasks wait for, and the means to answer.
import { button, h, link, row } from "./dom.js";
import { form } from "./form.js";
import { ask } from "./hub.js";
import { moment } from "./words.js";

/** @typedef {import("./hub.js").Json} Json */

const QUESTION = { properties: { answer: { type: "string", title: "Answer" } }, required: ["answer"] };
/** @type {Record<string, string>} */
const TITLES = { ask: "needs your approval", question: "has a question", form: "has a form for you", setup: "cannot start" };

/** Of all tasks, or of one and its descendants. A parent only repeats what its child waits for. @param {string} [rootId] @returns {Promise<Json[]>} */
export async function needs(rootId) {
  const all = /** @type {Json[]} */ (await ask("waiting"));
  /** @param {Json} task @returns {boolean} */
  const descends = (task) => Boolean(task) && ([task.taskId, task.parentTaskId].includes(rootId) || descends(all.find(({ taskId }) => taskId === task.parentTaskId)));
  const repeats = (/** @type {Json} */ task) => all.some((child) => child.parentTaskId === task.taskId && child.waiting.message === task.waiting.message);
  return all.filter((task) => !repeats(task) && (!rootId || descends(task)));
}

/** A card stays while its need does, so nothing that is being typed is lost. @param {HTMLElement} node @param {Json[]} tasks */
export function showWaiting(node, tasks) {
  const ids = tasks.map((task) => `need-${task.waiting.id}`);
  [...node.children].filter((card) => !ids.includes(card.id)).forEach((card) => card.remove());
  node.append(...tasks.flatMap((task, at) => (document.getElementById(ids[at]) ? [] : [Object.assign(need(task), { id: ids[at] })])));
}

/** @param {Json} task */
function need({ agent, taskId, waiting }) {
  const give = (/** @type {Json} */ answer) => ask("answer", { need: waiting.id, answer });
  const decline = button(waiting.kind === "setup" ? "Give up" : "Deny", () => give("no"));
  /** @type {Record<string, () => Node>} */
  const controls = {
    ask: () => row(button("Approve", () => give("once"), "primary"), decline),
    question: () => form(QUESTION, "Send answer", ({ answer }) => give({ text: answer }), decline),
    form: () => form(waiting.schema, "Send answer", (form) => give({ form }), decline),
    setup: () => row(decline),
  };
  const title = h("div", "row spread", h("h2", {}, link(agent, "agents", "task", taskId), ` ${TITLES[waiting.kind]}`), h("span", "quiet", `until ${moment(waiting.expiresAt)}`));
  return h("section", "card stack attention", title, h("p", "prose", waiting.message), controls[waiting.kind]());
}
