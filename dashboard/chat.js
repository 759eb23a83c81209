// A conversation with an agent. Each turn is a task, which goes on if the page is left.
import { act, button, card, empty, h, heading, link, route, row, stack, toast } from "./dom.js";
import { ask, follow } from "./hub.js";
import { call, extend, result, speech } from "./transcript.js";
import { showWaiting } from "./waiting.js";

/** @typedef {import("./hub.js").Json} Json */

/** @param {string[]} path @param {AbortSignal} left @returns {import("./dom.js").Page} */
export function chatPage([agent, known], left) {
  let [sessionId, taskId] = [known, ""];
  const [messages, turn, waiting, blank] = [stack(), h("div", { className: "stack", role: "log" }), stack(), empty(`Talk to ${agent}`, "It works in the project where you ran khabot ui.")];
  const box = h("textarea", { rows: 2, required: true, placeholder: "Enter sends, and Shift+Enter breaks the line", ariaLabel: "Message" });
  const stop = Object.assign(button("Stop", () => ask("cancelTask", { id: taskId })), { hidden: true });
  const composer = h("form", "stack", box, row(h("button", "primary", "Send"), stop));
  blank.hidden = Boolean(known);

  async function send() {
    const input = box.value;
    ({ sessionId, taskId } = await ask("submit", { job: { agent, sessionId, input, mode: "chat", canAsk: true } }));
    history.replaceState(null, "", route("agents", "chat", agent, sessionId));
    [box.value, blank.hidden, stop.hidden] = ["", true, false];
    turn.append(speech("user", input));
    try {
      for await (const event of follow("followTask", { id: taskId }, left)) tell(event);
    } catch (error) {
      if (!left.aborted) throw error;
    } finally {
      [taskId, stop.hidden] = ["", true];
      turn.replaceChildren();
      extend(messages, await ask("messages", { id: sessionId, limit: 500 }).catch(() => []));
      messages.append(...failures.splice(0));
    }
  }

  const failures = /** @type {Node[]} */ ([]);
  /** @param {Json} event */
  function tell(event) {
    const said = turn.lastElementChild?.matches(".assistant") ? turn.lastElementChild : null;
    if (event.type === "text") (said ?? turn.appendChild(speech("assistant", ""))).append(event.text);
    if (event.type === "retry") said?.remove();
    if (event.type === "call") turn.append(call(event.tool, event.arguments));
    if (event.type === "result") turn.append(result(event));
    if (event.type === "warning") toast(event.text);
    if (event.type === "done" && event.error) failures.push(h("p", "bad prose", event.error));
    composer.scrollIntoView({ block: "nearest" });
  }

  composer.onsubmit = (event) => {
    event.preventDefault();
    void act(composer, send);
  };
  box.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    composer.requestSubmit();
  };

  async function refresh() {
    if (!sessionId) return;
    showWaiting(waiting, (await ask("waiting")).filter((/** @type {Json} */ task) => task.sessionId === sessionId));
    const stored = taskId ? [] : await ask("messages", { id: sessionId, limit: 500 });
    if (!taskId) extend(messages, stored);
  }
  return { node: stack(heading(agent, link("← All agents", "agents")), card(null, blank, messages, turn, waiting, composer)), refresh };
}
