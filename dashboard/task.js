// One task: a timeline of it and its children, and its session's transcript.
import { badge, button, card, h, heading, link, problems, show, stack, tiles } from "./dom.js";
import { ask } from "./hub.js";
import { extend } from "./transcript.js";
import { needs, showWaiting } from "./waiting.js";
import { duration, moment, tokens, tone } from "./words.js";

/** @typedef {import("./hub.js").Json} Json */

const MAX_LANES = 100;

/** @param {Json} task */
const isOver = ({ status }) => ["finished", "failed", "canceled"].includes(status);

/** Parents come before their children. @param {Json} task @param {Json[]} lanes @returns {Promise<Json[]>} */
async function family(task, depth = 0, lanes = []) {
  lanes.push({ ...task, depth, start: Date.parse(task.createdAt), end: isOver(task) ? Date.parse(task.updatedAt) : Date.now() });
  const ids = Object.keys(task.children).slice(0, Math.max(0, MAX_LANES - lanes.length));
  const children = await Promise.all(ids.map((id) => ask("task", { id }).catch(() => ({ taskId: id, usage: task.children[id] }))));
  for (const child of children.sort((a, b) => Date.parse(a.createdAt) - Date.parse(b.createdAt))) {
    if (child.agent) await family(child, depth + 1, lanes);
    else lanes.push({ ...child, depth: depth + 1 });
  }
  return lanes;
}

/** @param {Json[]} lanes */
function timeline(lanes) {
  const [{ start }] = lanes;
  const length = Math.max(1, ...lanes.map(({ end }) => (end ?? start) - start));
  return lanes.map((lane) => {
    const name = h("span", {}, lane.depth > 0 && "↳ ", lane.agent ? link(lane.agent, "agents", "task", lane.taskId) : h("code", {}, lane.taskId));
    name.style.paddingLeft = `${Math.max(0, lane.depth - 1)}rem`;
    if (!lane.agent) return h("div", "lane", name, h("span", "quiet", `On another hub, or pruned. ${tokens(lane.usage)} tokens.`));
    const bar = h("div", { className: tone(lane.status), role: "img", ariaLabel: lane.status, title: `${lane.status}, ${tokens(lane.usage)} tokens` });
    Object.assign(bar.style, { marginLeft: `${(100 * (lane.start - start)) / length}%`, width: `${(100 * (lane.end - lane.start)) / length}%` });
    return h("div", "lane", name, h("div", "track", bar), h("span", "quiet", duration(lane.end - lane.start)));
  });
}

/** @param {Json} task */
function overview(task) {
  const about = [link("← All agents", "agents"), ` · begun ${moment(task.createdAt)}`, task.parentTaskId && [" · ", link("its parent", "agents", "task", task.parentTaskId)]];
  const action = isOver(task)
    ? Object.assign(link("Go on in a chat", "agents", "chat", task.agent, task.sessionId), { className: "button" })
    : button("Cancel", () => ask("cancelTask", { id: task.taskId }));
  return [
    heading(task.title || task.taskId, about, action),
    problems([task.error ?? [], task.refused.map((/** @type {Json} */ { question }) => `Refused: ${question}`)].flat()),
    tiles({ Status: badge(task.status), Agent: task.agent, Steps: task.iterations, Tokens: tokens(task.usage) }),
  ];
}

/** @param {string[]} path @returns {import("./dom.js").Page} */
export function taskPage([id]) {
  const [head, waiting, lanes, messages] = [stack(), stack(), h("div", "stack tight"), stack()];
  const none = h("p", "quiet", "Its session has not begun, or has been pruned.");
  async function refresh() {
    const task = await ask("task", { id });
    show(head, task, overview);
    showWaiting(waiting, await needs(task.taskId));
    show(lanes, await family(task), timeline);
    extend(messages, await ask("messages", { id: task.sessionId, limit: 500 }).catch(() => []));
    none.hidden = messages.hasChildNodes();
  }
  return { node: stack(head, waiting, card("Timeline", lanes), card("Transcript", none, messages)), refresh };
}
