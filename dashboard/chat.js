// A conversation with an agent. Each turn is a task, which goes on if the page is left.
import { act, button, card, empty, fill, h, heading, link, route, row, stack, toast } from "./dom.js";
import { ask, follow } from "./hub.js";
import { call, extend, result, speech } from "./transcript.js";
import { needs, showWaiting } from "./waiting.js";

/** @typedef {import("./hub.js").Json} Json */

/** @param {string[]} path @param {AbortSignal} left @returns {import("./dom.js").Page} */
export function chatPage([agent, known], left) {
  /** `shown` is the last task that has been followed, and `running` is that until it ends. */
  let [sessionId, shown, running] = [known, "", ""];
  const [messages, turn, failure, waiting] = [stack(), h("div", { className: "stack", role: "log" }), stack(), stack()];
  const blank = Object.assign(empty(`Talk to ${agent}`, "It works in the project where you ran khabot ui."), { hidden: Boolean(known) });
  const box = h("textarea", { rows: 2, required: true, placeholder: "Enter sends, and Shift+Enter breaks the line", ariaLabel: "Message" });
  const stop = Object.assign(button("Stop", () => ask("cancelTask", { id: running })), { hidden: true });
  const composer = h("form", "stack", box, row(h("button", "primary", "Send"), stop));
  const stored = () => ask("messages", { id: sessionId, limit: 500 }).catch(() => []);

  /** Keeps the end in view, unless the reader has scrolled away from it. @param {() => void} change */
  function atEnd(change) {
    const wasInView = composer.getBoundingClientRect().top < document.documentElement.clientHeight;
    change();
    if (wasInView) composer.scrollIntoView({ block: "nearest" });
  }

  /** Its events start at its beginning, so what it has stored so far is left to them. @param {Json} task @param {string} [input] */
  async function attend({ taskId, status }, input) {
    [shown, running, stop.hidden] = [taskId, taskId, false];
    const before = /** @type {Json[]} */ (await stored());
    const isUnderWay = !input && ["processing", "waiting"].includes(status);
    atEnd(() => {
      extend(messages, input ? [] : isUnderWay ? before.slice(0, before.findLastIndex(({ role }) => role === "user") + 1) : before);
      fill(turn, input && speech("user", input));
      fill(failure);
    });
    try {
      for await (const event of follow("followTask", { id: taskId }, left)) atEnd(() => tell(event));
    } catch (error) {
      if (!left.aborted) toast(error);
    }
    const after = await stored();
    atEnd(() => {
      fill(turn);
      extend(messages, after);
    });
    [running, stop.hidden] = ["", true];
  }

  /** @param {Json} event */
  function tell(event) {
    const said = turn.lastElementChild?.matches(".assistant") ? turn.lastElementChild : null;
    if (event.type === "text") (said ?? turn.appendChild(speech("assistant", ""))).append(event.text);
    if (event.type === "retry") said?.remove();
    if (event.type === "call") turn.append(call(event.tool, event.arguments));
    if (event.type === "result") turn.append(result(event));
    if (event.type === "warning") toast(event.text);
    if (event.type === "done" && event.error) fill(failure, h("p", "bad prose", event.error));
  }

  async function send() {
    if (running) throw new Error("The agent is still at work. Wait for it, or stop it.");
    const input = box.value;
    const task = await ask("submit", { job: { agent, sessionId, input, mode: "chat", canAsk: true } });
    [sessionId, box.value, blank.hidden] = [task.sessionId, "", true];
    history.replaceState(null, "", route("agents", "chat", agent, sessionId));
    void attend(task, input);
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
    if (!running) {
      const { items } = await ask("list", { subject: "task", query: { agent } });
      const last = items.find((/** @type {Json} */ task) => task.sessionId === sessionId);
      if (last && last.taskId !== shown && !running && composer.ariaBusy !== "true") void attend(last);
      else if (!last) await ask("messages", { id: sessionId, limit: 500 }).then((all) => atEnd(() => extend(messages, running ? [] : all)));
    }
    const open = running ? await needs(running) : [];
    atEnd(() => showWaiting(waiting, open));
  }
  return { node: stack(heading(agent, link("← All agents", "agents")), card(null, blank, messages, turn, failure, waiting, composer)), refresh };
}
