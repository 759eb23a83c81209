// Finds tools as a model would, and tries one.
import { badge, block, button, card, empty, fill, h, heading, route, row, show, stack, toast } from "./dom.js";
import { form } from "./form.js";
import { Refusal, ask } from "./hub.js";
import { count, duration, number } from "./words.js";

/** @typedef {import("./hub.js").Json} Json */

const [SHOWN, LISTING_MS] = [200, 10_000];
const NEEDS_CONFIRMATION = 2;
/** It stays while one tool after another is opened. */
let query = "";

/** @param {string[]} path @param {AbortSignal} left @returns {import("./dom.js").Page} */
export function toolsPage([name], left) {
  const [list, tally, trial] = [h("div", "stack choices"), h("p", "quiet"), stack()];
  const box = h("input", { type: "search", value: query, placeholder: "What should the tool do?", ariaLabel: "Search tools" });
  let all = /** @type {Json[] | null} */ (null);
  let listedAt = 0;

  async function search() {
    const asked = (query = box.value);
    const found = asked.trim() ? (await ask("search", { request: { query: asked, limit: 20 } })).tools : (all ?? []);
    if (asked !== query) return;
    fill(tally, found.length > SHOWN ? `The first ${SHOWN} of ${number(found.length)}. Search for the rest.` : count(found.length, "tool"));
    const choice = (/** @type {Json} */ tool) =>
      h("a", { href: route("tools", tool.name), ariaCurrent: tool.name === name ? "true" : null }, h("p", {}, h("code", {}, tool.name)), h("p", "quiet", tool.description));
    show(list, found.slice(0, SHOWN), (tools) => (tools.length ? tools.map(choice) : empty("No tool fits", "Try other words, or a part of its name.")));
  }
  box.oninput = () => search().catch(toast);

  async function refresh() {
    if (Date.now() - listedAt < LISTING_MS) return;
    const isFirst = !all;
    [all, listedAt] = [(await ask("tools")).tools, Date.now()];
    const tool = all?.find((tool) => tool.name === name);
    show(trial, tool ?? null, () => (tool ? trialOf(tool, left) : card(null, empty(name ? "There is no such tool" : "Pick a tool", "It gets a form made from its schema, and runs as yours."))));
    await search();
    if (!isFirst) return;
    list.scrollTop = (/** @type {HTMLElement | null} */ (list.querySelector("[aria-current]"))?.offsetTop ?? 0) - list.offsetTop - 60;
    if (document.activeElement?.matches("main")) /** @type {HTMLElement | null} */ (trial.querySelector("input, select, textarea, button"))?.focus();
  }
  return { node: stack(heading("Tools", "Search them as a model does, and try one."), h("div", "pair", card(null, box, tally, list), trial)), refresh };
}

/** Leaving the page cancels its call. @param {Json} tool @param {AbortSignal} left */
function trialOf(tool, left) {
  const outcome = h("div", { className: "stack result", ariaLive: "polite" });
  /** @param {Json} values */
  async function run(values, confirmed = false) {
    const [began, call] = [performance.now(), new AbortController()];
    fill(outcome, row(h("p", "quiet", "Running…"), button("Cancel", async () => call.abort(new Error("It was canceled.")))));
    try {
      const result = await ask("call", { tool: tool.name, arguments: values, confirmed }, AbortSignal.any([left, call.signal]));
      const parts = result.content?.length ? result.content.map(part) : block(JSON.stringify(result.structuredContent ?? result, null, 2));
      fill(outcome, row(badge(result.isError ? "error" : "ok"), h("span", "quiet", duration(performance.now() - began))), parts);
    } catch (error) {
      const isAsked = error instanceof Refusal && error.code === NEEDS_CONFIRMATION;
      fill(outcome, h("p", `prose ${isAsked ? "warn" : "bad"}`, /** @type {Error} */ (error).message), isAsked && row(button("Approve and run", () => run(values, true))));
    }
  }
  const title = row(h("h2", {}, tool.name), tool.readOnly && badge("read-only"));
  return card(title, h("p", "quiet prose", tool.description), form(tool.inputSchema, "Run", run), outcome);
}

/** @param {Json} content */
function part(content) {
  if (/^image\/(png|jpeg|gif|webp)$/.test(content.mimeType) && content.data) {
    return h("img", { src: `data:${content.mimeType};base64,${content.data}`, alt: "The tool's image" });
  }
  return block(String(content.text ?? content.resource?.text ?? JSON.stringify(content, null, 2)));
}
