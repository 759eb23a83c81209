// The agents, what waits for their user, and their recent tasks and sessions.
import { chatPage } from "./chat.js";
import { badge, card, empty, h, heading, link, problems, show, stack, table } from "./dom.js";
import { ask } from "./hub.js";
import { taskPage } from "./task.js";
import { needs, showWaiting } from "./waiting.js";
import { moment, tokens } from "./words.js";

/** @typedef {import("./hub.js").Json} Json */

const PAGE = 15;

/** @param {string[]} path @param {AbortSignal} left @returns {import("./dom.js").Page} */
export function agentsPage([kind, ...path], left) {
  if (kind === "chat") return chatPage(path, left);
  if (kind === "task") return taskPage(path);
  const [waiting, roster] = [stack(), stack()];
  const lists = [
    listing("task", "Tasks", empty("No tasks yet", "Start a chat above, or give an agent a job.", 'khabot run --detach "Summarise this project"'), (task) => ["task", task.taskId]),
    listing("session", "Sessions", empty("No sessions yet", "Each conversation is kept here, to read and to go on with."), (session) => ["chat", session.agent, session.sessionId]),
  ];
  async function refresh() {
    const [open, agents] = await Promise.all([needs(), ask("agents"), ...lists.map((list) => list.refresh())]);
    showWaiting(waiting, open);
    show(roster, agents, ({ agents, problems: faults }) => [problems(faults), h("div", "pair", agents.map(agentCard))]);
  }
  return { node: stack(heading("Agents", "Each is a Markdown file, and a tool for your editors."), waiting, roster, lists.map(({ node }) => node)), refresh };
}

/** @param {Json} agent */
function agentCard({ name, description, model, activeTasks, scheduledBy }) {
  const chat = Object.assign(link("Chat", "agents", "chat", name), { className: "button", ariaLabel: `Chat with ${name}` });
  const facts = [model ?? "no model: set one in settings.json", activeTasks > 0 && `${activeTasks} at work`, scheduledBy.length > 0 && `scheduled by ${scheduledBy.join(", ")}`];
  return h("section", "card stack tight", h("div", "row spread", h("h2", {}, name), chat), h("p", {}, description), h("p", "quiet", facts.filter(Boolean).join(" · ")));
}

/** @param {string} subject @param {string} title @param {Node} advice @param {(item: Json) => string[]} pathOf */
function listing(subject, title, advice, pathOf) {
  const [rows, more] = [stack(), h("button", { hidden: true }, `More ${subject}s`)];
  let limit = PAGE;
  const cells = (/** @type {Json} */ item) => [link(item.title || "(no input)", "agents", ...pathOf(item)), item.agent, badge(item.status), tokens(item.usage), moment(item.createdAt)];
  async function refresh() {
    const { items, nextCursor } = await ask("list", { subject, query: { limit } });
    show(rows, items, () => (items.length ? table(["Input", "Agent", "Status", "Tokens+", "Begun+"], items.map(cells)) : advice));
    more.hidden = !nextCursor;
  }
  more.onclick = () => ((limit = Math.min(limit * 3, 10_000)), refresh());
  return { node: card(title, rows, more), refresh };
}
